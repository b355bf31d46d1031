// Retiring a tray is an operation that holds it, and reinstating it is a repair of that operation.
import { randomUUID } from 'node:crypto';
import { z } from 'zod';
import { readSymptoms } from '../app/faults.js';
import { claimsQuery } from '../app/messages/ledger.js';
import { isFor, wantedBy } from '../core/drift/wanted.js';
import { pack, keyOf, unpack, isRetiredNode } from '../core/ledger/claim.js';
import type { ClaimView } from '../core/ledger/views.js';
import { LEDGER_ID } from '../core/names.js';
import type { OperationInput } from '../core/operation/input.js';
import { listingOf } from '../core/record/listing.js';
import { nodesOf } from '../core/record/story.js';
import { parseOrRefuse, Refusal } from '../core/refusal.js';
import { findFault } from '../core/remediation/rules.js';
import type { ActivityRequest } from '../core/request/request.js';
import { resolveScopes, scopeOf } from '../core/request/scope.js';
import { nameSchema, reasonSchema } from '../core/request/values.js';
import { withWholeDomains } from '../core/request/wholes.js';
import type { SiteNode } from '../core/site/node.js';
import { disturbersOf } from '../core/site/retired.js';
import type { Topology } from '../core/site/topology.js';
import type * as wire from '../gen/mnme/v1/remediation.js';
import type { Filter } from '../store/lists.js';
import type { Access } from './access.js';
import type { Backend } from './backend.js';
import { requestFor, startOnce } from './remedy.js';
import { prepare } from './schedule.js';
import { orUnavailable } from './service.js';

const ORIGIN = 'retirement';
/** The retirements whose trays are away. */
export const RETIRED: Filter = { origin: ORIGIN, isOpen: true, isRetirement: true, phase: 'held' };
const requestSchema = z.object({
  machineIds: z.array(nameSchema).min(1, 'name some trays').max(200, 'at most 200 at a time'),
  reason: reasonSchema,
});

/** `holder`: the operation that holds the tray. */
type Prepare = (tray: SiteNode, holder: ClaimView | undefined, topology: Topology) => Promise<OperationInput>;

export function retire(
  backend: Backend,
  sent: wire.RetireNodesRequest,
  { caller }: Access,
): Promise<wire.RetirementResponse> {
  const { machineIds, reason } = parseOrRefuse(requestSchema, sent);
  if (!reason) throw new Refusal('INVALID_ARGUMENT', 'reason: say why they are away');
  return startForEach(backend, machineIds, async (tray, holder) => {
    if (holder && isRetirement(holder)) throw new Refusal('FAILED_PRECONDITION', `${tray.id} is retired already`);
    if (tray.groups.length > 0)
      throw new Refusal(
        'FAILED_PRECONDITION',
        `${tray.id} shares its fate with group ${tray.groups[0]}; take it out of that first`,
      );
    const request = requestFor(tray, { reason, repairs: holder ? [holder.id] : [], ignoreWindows: true });
    return prepare(backend, randomUUID(), request, caller, { retires: true });
  });
}

export function reinstate(
  backend: Backend,
  sent: wire.ReinstateNodesRequest,
  { caller }: Access,
): Promise<wire.RetirementResponse> {
  const { machineIds, reason } = parseOrRefuse(requestSchema, sent);
  return startForEach(backend, machineIds, async (tray, holder, topology) => {
    if (!holder || !isRetirement(holder)) throw new Refusal('FAILED_PRECONDITION', `${tray.id} is not retired`);
    const manifest = backend.workDefaults.manifest('firmware');
    const activities: ActivityRequest[] = [{ kind: 'firmware', manifest: '', components: [], force: false }];
    const hasFirmware = manifest && isFor(wantedBy(activities, backend.workDefaults).firmware, tray);
    const request = requestFor(tray, { reason, repairs: [holder.id], activities: hasFirmware ? activities : [] });
    const symptoms = await orUnavailable(readSymptoms(backend, [tray]));
    // Work that keeps a domain on one version has passed the tray over, too.
    const domain = backend.installers.some(({ isTogether }) => isTogether) ? withWholeDomains(topology, [tray]) : [];
    const unaware = [...disturbersOf(topology, tray), ...domain.filter(({ id }) => id !== tray.id)];
    const reinstates = {
      excludes: pack(unaware.map(({ id }) => [keyOf(id), 0])),
      drainReason: findFault(backend.remediation?.rules ?? [], symptoms.of(tray.id))?.drainReason,
    };
    return prepare(backend, randomUUID(), request, caller, { reinstates });
  });
}

function isRetirement({ nodes = '' }: ClaimView): boolean {
  return [...unpack(nodes).values()].some(isRetiredNode);
}

/** Nothing starts unless all can. */
async function startForEach(
  backend: Backend,
  machineIds: string[],
  prepareOne: Prepare,
): Promise<wire.RetirementResponse> {
  const topology = await orUnavailable(backend.inventory.topology());
  const [trays = []] = resolveScopes(topology, { scope: { ...scopeOf([]), machineIds } });
  const claims = await backend.temporal.workflow.getHandle(LEDGER_ID).query(claimsQuery, { withNodes: true });
  const held = claims.filter(({ standing }) => standing === 'held');
  const holders = new Map(held.flatMap((claim) => [...unpack(claim.nodes ?? '').keys()].map((key) => [key, claim])));
  const inputs = [];
  for (const tray of trays) inputs.push(await prepareOne(tray, holders.get(keyOf(tray.id)), topology));
  for (const input of inputs) await startOnce(backend, input, ORIGIN);
  return { maintenanceIds: inputs.map(({ id }) => ({ value: id })) };
}

export async function listRetired({ store }: Backend): Promise<wire.RetiredNode[]> {
  return (await store.listStories(RETIRED)).flatMap((story) => {
    const { id, reason, acceptedAt } = listingOf(story);
    const tray = nodesOf(story).find(({ phase }) => phase === 'held');
    return tray ? { nodeId: tray.id, maintenanceId: { value: id }, reason, since: new Date(acceptedAt) } : [];
  });
}
