import { WorkflowExecutionAlreadyStartedError } from '@temporalio/client';
import { STATE_KEY } from '../app/messages/listing.js';
import { requireCaughtUp } from '../app/record/follower.js';
import { endedAbruptly, findRun, isRunning, type Run } from '../app/runs.js';
import { idFromToken, startOperation } from '../app/start-operation.js';
import { isFinal } from '../core/operation/record.js';
import { asAccepted } from '../core/record/sights.js';
import { Refusal } from '../core/refusal.js';
import { planWork } from '../core/request/plan-work.js';
import { namesIn, type ActivityRequest, type Request } from '../core/request/request.js';
import { activitiesOf } from '../core/request/work.js';
import { someOf } from '../core/text.js';
import { log } from '../drivers/log.js';
import { ScheduleMultiNodeMaintenanceRequest } from '../gen/mnme/v1/maintenance.js';
import { ForgeService, RackMaintenanceScope, type RackMaintenanceOnDemandRequest } from '../gen/nico/forge.js';
import type { Backend } from './backend.js';
import { requestFrom } from './from-wire.js';
import { FRESH_MS } from './lists.js';
import { prepare } from './schedule.js';
import { orUnavailable, type Rpcs } from './service.js';

export const LEGACY_SERVICE: Pick<ForgeService, 'onDemandRackMaintenance'> = {
  onDemandRackMaintenance: ForgeService.onDemandRackMaintenance,
};

/** NICo's rack-scoped call, with NICo's rules, turned into an ordinary operation. */
export function legacyRpcs(backend: Backend): Rpcs<typeof LEGACY_SERVICE> {
  return {
    onDemandRackMaintenance: {
      role: 'admin',
      async answer(wire, { caller }) {
        const rack = wire.rackId?.id ?? '';
        const request = await requestFor(backend, rack, wire);
        const origin = `rack ${rack}`;
        const id = await nextId(backend, origin);
        const input = await prepare(backend, id, request, caller);
        await startOperation(backend.temporal, input, { origin }).catch((error: unknown) => {
          throw error instanceof WorkflowExecutionAlreadyStartedError ? stillOpen(id) : error;
        });
        await backend.follower.noteAccepted(asAccepted(input, { origin }));
        log.info({ operationId: id, caller: caller.name }, 'accepted');
        return {};
      },
    },
  };
}

async function requestFor(
  backend: Backend,
  rack: string,
  { scope = RackMaintenanceScope.create() }: RackMaintenanceOnDemandRequest,
): Promise<Request> {
  if (rack === '') throw new Refusal('INVALID_ARGUMENT', 'rack_id: is required');
  const members = (await orUnavailable(backend.inventory.topology())).racks.get(rack);
  if (!members) throw new Refusal('NOT_FOUND', `rack_id: ${rack.slice(0, 128)} is not in the inventory`);
  const named = namesIn({ ...scope, racks: [] });
  const strangers = named.filter((id) => !members.some((node) => node.id === id));
  if (strangers.length > 0)
    throw new Refusal('INVALID_ARGUMENT', `scope: not in rack ${rack}: ${someOf(strangers, 50)}`);

  const request = requestFrom(
    ScheduleMultiNodeMaintenanceRequest.create({
      scope: { ...scope, racks: named.length > 0 ? [] : [{ id: rack }] },
      activities: scope.activities,
      reason: 'OnDemandRackMaintenance',
    }),
  );
  if (request.activities.length > 0) return request;

  // Here, no activities means all that can run, except power.
  const targets = members.filter(({ id }) => named.length === 0 || named.includes(id));
  const kinds = activitiesOf(planWork([], targets, backend.workDefaults)).filter((kind) => kind !== 'power');
  if (kinds.length === 0)
    throw new Refusal(
      'INVALID_ARGUMENT',
      'scope.activities: the site has no default manifest for these nodes, and power must be named',
    );
  return {
    ...request,
    activities: kinds.map((kind): ActivityRequest => ({ kind, manifest: '', components: [], force: false })),
  };
}

/**
 * A rack's calls form a chain, each id derived from the one before. Two calls that race derive the same id, and
 * Temporal starts one. The record, which can lag, only says where to join the chain.
 */
async function nextId({ store, follower, temporal }: Backend, origin: string): Promise<string> {
  const after = (previous: string): string => idFromToken('legacy', `${origin} ${previous}`);
  // A new record does not know yet where the chain is.
  if (follower.whyBehind()) await follower.catchUp(FRESH_MS);
  requireCaughtUp(follower);
  const [last] = await store.list({ origin }, { limit: 1 });
  for (let id = last?.id ?? after(''); ; id = after(id)) {
    // In this order, an id that another call takes meanwhile is found open.
    const [isUsed, run] = [await follower.isUsed(id), await findRun(temporal, id)];
    if (run && isOpen(run)) throw stillOpen(id);
    if (!run && !isUsed) return id;
  }
}

function isOpen(run: Run): boolean {
  const state = run.typedSearchAttributes.get(STATE_KEY);
  return isRunning(run) ? !isFinal(state) : endedAbruptly(run) && state !== 'Scheduled';
}

function stillOpen(id: string): Refusal {
  return new Refusal('INVALID_ARGUMENT', `rack_id: the rack's earlier request is still open, as operation ${id}`);
}
