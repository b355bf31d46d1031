import { NO_OPERATION } from '../app/site-reads.js';
import { parseOrRefuse } from '../core/refusal.js';
import type { RolloutOrder } from '../core/rollout/record.js';
import type { RolloutsService } from '../gen/mnme/v1/rollout.js';
import type { Backend } from './backend.js';
import { anyReason, idFrom } from './from-wire.js';
import { listRollouts } from './lists.js';
import { listChangedNodes } from './rollouts-going-back.js';
import { planRollout } from './rollouts-plan.js';
import { prepareRollout, rolloutFrom, startRollout } from './rollouts-start.js';
import { getRollout, orderRollout, watchRollout } from './rollouts-status.js';
import type { Rpcs } from './service.js';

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
