// The two ways to drain, as a rehearsal plays them.
import { reconsider } from '../core/drain/decide.js';
import { planRound } from '../core/drain/round.js';
import type { DrainCommitment, DrainTerms } from '../core/drain/terms.js';
import type { Strategy, Unit } from './rollout.js';

/** Drains the next unit by name whenever the budget has room for it. */
export const drainNow: Strategy = (rollout, now) => {
  for (const unit of rollout.waiting) {
    if (unit.trays.length > rollout.room) return;
    if (rollout.mayTake(unit, now)) rollout.hold(unit);
  }
};

/** Does what the production rules say. The result serves one rollout. */
export function drainPatiently(options: { finishWithinMs?: number; canBook?: boolean } = {}): Strategy {
  const { finishWithinMs, canBook = true } = options;
  const taken = new Map<string, { unit: Unit; hold: DrainCommitment; terms: DrainTerms }>();
  return (rollout, now) => {
    for (const [id, operation] of taken) {
      const thought = rollout.emptying.has(operation.unit)
        ? reconsider(operation.unit.trays, operation.hold, operation.terms, now)
        : undefined;
      if (!thought || thought.action === 'give-back') {
        rollout.giveBack(operation.unit);
        taken.delete(id);
      } else {
        operation.hold = thought.hold;
        rollout.hold(operation.unit, thought.hold.bookedFrom);
      }
    }

    if (rollout.room === 0 && now % 3600e3 !== 0) return;
    const { startedAt, budget, room, workMs } = rollout;
    const waiting = [...rollout.waiting].filter((unit) => rollout.mayTake(unit, now));
    const { take, giveBack } = planRound(
      {
        waiting,
        going: [...rollout.emptying.keys(), ...rollout.inWork.keys()],
        room: { trays: room, units: room },
        atOnce: { trays: budget, units: budget },
      },
      { waitingSince: startedAt, finishBy: finishWithinMs && startedAt + finishWithinMs, canBook, workMs },
      now,
    );
    for (const id of giveBack) {
      const operation = taken.get(id);
      if (operation) rollout.giveBack(operation.unit);
    }
    for (const { id, hold, terms } of take) {
      const unit = waiting.find((candidate) => candidate.id === id);
      if (!unit || !rollout.mayTake(unit, now)) continue;
      taken.set(id, { unit, hold, terms });
      rollout.hold(unit, hold.bookedFrom);
    }
  };
}
