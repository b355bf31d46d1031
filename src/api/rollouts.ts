import { STATE_KEY } from '../app/messages/listing.js';
import { NO_OPERATION } from '../app/site-reads.js';
import { isFinal } from '../core/operation/record.js';
import { parseOrRefuse } from '../core/refusal.js';
import type { RolloutOrder } from '../core/rollout/record.js';
import type { ListRolloutsRequest, ListRolloutsResponse, RolloutsService } from '../gen/mnme/v1/rollout.js';
import type { Backend } from './backend.js';
import { anyReason, idFrom, stateFrom } from './from-wire.js';
import { summaryOf } from './lists.js';
import { listChangedNodes } from './rollouts-going-back.js';
import { planRollout } from './rollouts-plan.js';
import { prepareRollout, rolloutFrom, startRollout } from './rollouts-start.js';
import { getRollout, orderRollout, watchRollout } from './rollouts-status.js';
import type { Rpcs } from './service.js';
import { listRuns, quote } from './visibility.js';

const ID = 'rollout_id';

/** Each RPC with the role that it needs. */
export function rolloutRpcs(backend: Backend): Rpcs<RolloutsService> {
  const ordering = (action: RolloutOrder['action']): Rpcs<RolloutsService>['abortRollout'] => ({
    role: 'admin',
    answer: (wire, { caller }) =>
      orderRollout(backend, idFrom(wire.rolloutId, ID), { action, ...parseOrRefuse(anyReason, wire) }, caller),
  });

  return {
    startRollout: {
      role: 'admin',
      answer: async (rollout, visitor) => ({
        rolloutId: {
          value: await startRollout(backend, { rollout, drain: undefined, unit: '', options: undefined }, visitor),
        },
      }),
    },
    startRolloutWithOptions: {
      role: 'admin',
      answer: async (wire, visitor) => ({ rolloutId: { value: await startRollout(backend, wire, visitor) } }),
    },
    planRollout: {
      role: 'viewer',
      async answer(wire, { caller }) {
        return planRollout(backend, await prepareRollout(backend, NO_OPERATION, rolloutFrom(wire), caller));
      },
    },
    getRollout: { role: 'viewer', answer: ({ rolloutId }) => getRollout(backend, idFrom(rolloutId, ID)) },
    listRollouts: { role: 'viewer', answer: (filter) => listRollouts(backend, filter) },
    watchRollout: {
      role: 'viewer',
      stream: ({ rolloutId }, signal) => watchRollout(backend, idFrom(rolloutId, ID), signal),
    },
    pauseRollout: {
      role: 'admin',
      answer(wire, { caller }) {
        const order = { ...parseOrRefuse(anyReason, wire), givesBack: wire.giveBack || undefined };
        return orderRollout(backend, idFrom(wire.rolloutId, ID), { action: 'pause', ...order }, caller);
      },
    },
    resumeRollout: ordering('resume'),
    abortRollout: ordering('abort'),
    listChangedNodes: { role: 'viewer', answer: (wire) => listChangedNodes(backend, wire) },
  };
}

async function listRollouts(backend: Backend, filter: ListRolloutsRequest): Promise<ListRolloutsResponse> {
  const state = stateFrom(filter);
  const conditions = ["WorkflowType = 'rollout'", "ExecutionStatus != 'ContinuedAsNew'"];
  // A terminated run keeps its last state, and is listed as Failed.
  if (state === 'Failed') conditions.push("ExecutionStatus IN ('Failed', 'Terminated')");
  else if (state) conditions.push(`${STATE_KEY.name} = ${quote(state)}`);
  if (state && !isFinal(state)) conditions.push("ExecutionStatus = 'Running'");

  const { runs, nextPageToken } = await listRuns(backend, conditions.join(' AND '), filter);
  // The latest run began later than the rollout did.
  const rollouts = runs.map((run) =>
    summaryOf({ ...run, startTime: new Date(run.memo.audit?.[0]?.at ?? run.startTime) }),
  );
  return { rollouts, nextPageToken };
}
