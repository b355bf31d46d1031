import { expect } from 'vitest';
import { firmware, scopeOf, stateOf } from '../support/operator.js';

/** What an operator does with rollouts through the API, in few words. */
export function rolloutsOf({ api }) {
  const get = (value) => api.getRollout({ rolloutId: { value } });
  const order = (rpc) => (value) => api[rpc]({ rolloutId: { value }, reason: 'a test' });
  return {
    get,
    pause: order('pauseRollout'),
    resume: order('resumeRollout'),
    abort: order('abortRollout'),

    async start(targets, { drain, unit, ...pace }: Record<string, unknown> = {}, request = {}) {
      const sent = { request: { scope: scopeOf(targets), activities: [firmware()], ...request }, ...pace };
      const started =
        drain || unit ? api.startRolloutWithOptions({ rollout: sent, drain, unit }) : api.startRollout(sent);
      return (await started).rolloutId.value;
    },

    /** Waits for a state, or for a test of the status. It fails if the rollout ends first. */
    async until(value, wanted) {
      let last;
      for await (last of api.watchRollout({ rolloutId: { value } })) {
        if (typeof wanted === 'function' ? wanted(last) : stateOf(last) === wanted) return last;
      }
      expect.fail(`waited for ${wanted}, but it ended as ${stateOf(last)}: ${last.status.stateReason.outcomeMsg}`);
    },
  };
}

export const statesOf = ({ units }) => units.map(({ state, skipped }) => (skipped ? 'skipped' : state));

/** The operations that marked a node of this rack, by the site's record. */
export function drainsOf(sim, rack) {
  const ids = new Set(rack.nodes.map(({ id }) => id));
  const marks = sim.record.filter(({ type, node }) => type === 'mark-placed' && ids.has(node));
  return [...new Set(marks.map(({ operation }) => operation))];
}

export const versionsIn = (sim, rack) => [...new Set(rack.nodes.map(({ id }) => sim.firmwareOf(id)))];
