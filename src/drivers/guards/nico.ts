import pMap from 'p-map';
import type { NodeRef } from '../../core/site/node.js';
import { hasOwner, parseOwner } from '../../core/site/owners.js';
import { count, messageOf } from '../../core/text.js';
import type { HealthReportEntry } from '../../gen/nico/forge.js';
import { isUnreachable, oneLine, type GrpcTarget } from '../grpc.js';
import { NicoClient } from '../nico/client.js';
import {
  alertsOf,
  hasNicoId,
  isMark,
  MARK_ALERT,
  markSource,
  operationsOn,
  replacedBy,
  type NicoNode,
} from '../nico/nodes.js';
import type { CheckWanted, Guard, GuardReport } from './guard.js';

export interface NicoGuardOptions extends GrpcTarget {
  /** NICo's only way to force a tenant off destroys the instance and wipes the host. */
  evictionWipesHosts: boolean;
}

const NODES_AT_ONCE = 16;
/** The alert that NICo's own maintenance mode raises: a person's cordon. */
const CORDON = 'Maintenance';

export function createNicoGuard({ evictionWipesHosts, ...target }: NicoGuardOptions): Guard & { close(): void } {
  const nico = new NicoClient(target);
  return {
    name: 'NICo',
    marksWithoutDraining: true,

    guard: (owner, nodes, checkWanted) =>
      forEach(nodes, 'mark', checkWanted, (node) => nico.insertReport(node, markOf(owner))),

    async status(owner, nodes) {
      const found = await nico.read(nodes);
      const racks = await nico.rackStates(found.flatMap(({ rack }) => rack ?? []));
      const report = async (node: NicoNode): Promise<GuardReport> => {
        // Read after the mark was seen: a tray still shows `Ready` for a while after it is allocated.
        const instance = node.kind === 'compute' ? await nico.instanceOn(node.id) : undefined;
        const users =
          instance === undefined ? undefined : [{ id: `tenant instance ${instance}`, onEviction: 'lost' } as const];
        return { ...reportOf(owner, node, userOf(node, instance, racks.get(node.rack ?? ''))), users };
      };
      return pMap(found, report, { concurrency: NODES_AT_ONCE });
    },

    async evict(owner, nodes, checkWanted) {
      if (!evictionWipesHosts) {
        throw new Error('NICo evicts a tenant by wiping its host. To allow that, set evictionWipesHosts on the guard');
      }
      const trays = await nico.read(nodes.filter(({ kind }) => kind === 'compute'));
      // On an open tray the next tenant would land, to be wiped in turn.
      const ours = trays.filter((tray) => isMarkedBy(owner, tray) && isClosed(tray));
      await forEach(ours, 'evict the tenant of', checkWanted, async ({ id }) => {
        const instance = await nico.instanceOn(id);
        // Again, since by now this may be the tenant who came after our release.
        await checkWanted?.();
        if (instance) await nico.releaseInstance(instance);
      });
    },

    release: (owner, nodes, checkWanted) =>
      forEach(nodes, 'release', checkWanted, async (node) => {
        for (const written of new Set([owner, parseOwner(owner).operationId]))
          await nico.removeReport(node, markSource(written));
      }),

    close: () => nico.close(),
  };
}

function markOf(owner: string): HealthReportEntry {
  const { operationId } = parseOwner(owner);
  const alert = {
    id: MARK_ALERT,
    target: operationId,
    message: `Maintenance operation ${operationId} needs this node. See: mnme status ${operationId}`,
    tenantMessage: 'This host is due for maintenance. Please release it.',
    // Not PreventHostStateChanges, which would keep a tenant's instance from being torn down.
    classifications: [
      'PreventAllocations',
      'SuppressExternalAlerting',
      'ExcludeFromStateMachineSla',
      'StopRebootForAutomaticRecoveryFromStateMachine',
    ],
  };
  return { mode: 'Merge', report: { source: markSource(owner), alerts: [alert] } };
}

function reportOf(owner: string, node: NicoNode, user?: string): GuardReport {
  const alerts = alertsOf(node);
  const blocker = [blindSpotOf(node), user].filter(Boolean).join('; ');
  return {
    id: node.id,
    state: !isClosed(node) ? 'serving' : user ? 'draining' : 'guarded',
    marked: isMarkedBy(owner, node),
    operations: operationsOn(node),
    blocker: oneLine(blocker) || undefined,
    otherMark: alerts.some(({ id }) => id === CORDON) ? 'put into maintenance in NICo by someone else' : undefined,
    alerts: alerts.filter(({ id }) => id !== CORDON),
  };
}

function isMarkedBy(owner: string, node: NicoNode): boolean {
  return hasOwner(operationsOn(node), owner);
}

/** Judged by the aggregate, on which NICo acts. A probe's alert does not count, as it may clear at any moment. */
function isClosed(node: NicoNode): boolean {
  const closers = (node.health?.alerts ?? []).filter((alert) => isMark(node, alert) || alert.id === CORDON);
  return !blindSpotOf(node) && closers.some(({ classifications }) => classifications.includes('PreventAllocations'));
}

function blindSpotOf(node: NicoNode): string | undefined {
  const source = replacedBy(node);
  if (source !== undefined) return `the Replace report of ${source} hides every mark in NICo`;
  return node.health ? undefined : 'NICo shows no health, so no mark can be confirmed';
}

/** NICo's own updates know nothing of our mark, so they count as users. So does any state that we do not know. */
function userOf({ kind, state, rack, health }: NicoNode, instance?: string, rackState?: string): string | undefined {
  if (instance !== undefined) return `tenant instance ${instance} (${state})`;
  if (state !== (kind === 'compute' ? 'Ready' : 'ready')) return `in state ${state}`;
  if (health?.alerts.some(({ id }) => id === 'HostUpdateInProgress')) return 'NICo is updating the host';
  if (rackState === 'unknown') return `NICo shows no state for rack ${rack}, which it may be updating`;
  return rackState === 'maintenance' ? `NICo has rack ${rack} in maintenance` : undefined;
}

/** One node's failure does not stop the others, and no write is still on its way when this throws. */
async function forEach(
  nodes: readonly NodeRef[],
  verb: string,
  checkWanted: CheckWanted | undefined,
  write: (node: NodeRef) => Promise<void>,
): Promise<void> {
  const failures: { id: string; error: unknown }[] = [];
  let outage: unknown;
  const attempt = async (node: NodeRef): Promise<void> => {
    if (outage) return;
    try {
      await checkWanted?.();
      await write(node);
    } catch (error) {
      if (isUnreachable(error)) outage = error;
      failures.push({ id: node.id, error });
    }
  };
  await pMap(nodes.filter(hasNicoId), attempt, { concurrency: NODES_AT_ONCE });
  if (outage) throw outage;
  const [first, ...more] = failures;
  if (!first) return;
  const others = more.length > 0 ? ` and ${count(more.length, 'other node')}` : '';
  throw new Error(`cannot ${verb} ${first.id}${others}: ${messageOf(first.error)}`);
}
