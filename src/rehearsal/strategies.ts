// The ways to drain, as a rehearsal plays them.
import { aimDrain } from '../core/calendar/aim.js';
import { reconsider } from '../core/drain/decide.js';
import { forecastOf } from '../core/drain/forecast.js';
import { opensAt } from '../core/drain/opening.js';
import { planRound } from '../core/drain/round.js';
import { chooseSteers, steerLimit } from '../core/drain/steer.js';
import type { DrainCommitment, DrainTerms } from '../core/drain/terms.js';
import { MINUTE } from '../core/time.js';
import type { Rollout, Strategy, Unit } from './rollout.js';

/** Pricing every unit is most of a rehearsal's time. So rounds are this far apart, unless room or an empty unit calls. */
const ROUND = 30 * MINUTE;

/** Drains the next unit by name whenever the budget has room for it. */
export const drainNow: Strategy = (rollout, now) => {
  const isDue = (unit: Unit): boolean => {
    const { calendar, graceMs = 0 } = rollout.limitsOn(unit) ?? {};
    if (!calendar) return true;
    const usersEnd = unit.trays.flatMap(({ users }) => users.map(({ end }) => end));
    return 'aimAt' in aimDrain(calendar, { usersEnd, graceMs, isPatient: false }, now);
  };
  for (const unit of rollout.waiting) {
    if (unit.trays.length > rollout.room) return;
    if (rollout.fitsGroups(unit) && isDue(unit)) rollout.hold(unit);
  }
};

/** The best that an admin does: reserves the unit that frees soonest, from then or the opening after, and leaves it so. */
export const reserveByHand: Strategy = (rollout, now) => {
  const offers = [...rollout.waiting]
    .filter(({ trays }) => trays.length <= rollout.room)
    .map((unit) => ({ unit, from: opensAt(unit.calendar, forecastOf(unit.trays, now).freeAt) }));
  for (const { unit, from } of offers.sort((a, b) => a.from - b.from)) {
    if (unit.trays.length <= rollout.room && rollout.fitsGroups(unit)) rollout.hold(unit, from);
  }
};

interface Taken {
  unit: Unit;
  hold: DrainCommitment;
  terms: DrainTerms;
}

/** Does what the production rules say. The result serves one rollout. */
export function drainPatiently(
  options: { finishWithinMs?: number; canBook?: boolean; steers?: boolean } = {},
): Strategy {
  const { finishWithinMs, canBook = true, steers = true } = options;
  const taken = new Map<string, Taken>();
  let last = { at: -Infinity, room: 0 };
  let steered = new Set<string>();
  let priceSince: number | undefined;
  return (rollout, now) => {
    thinkAgain(rollout, taken, now);
    const { startedAt, budget, room, workMs } = rollout;
    if (now < last.at + ROUND && room <= last.room && !hasUnitReady(rollout, now)) return;

    const waiting = [...rollout.waiting].filter((unit) => rollout.fitsGroups(unit));
    const { take, giveBack, hasBargain } = planRound(
      {
        waiting,
        going: [...rollout.emptying.keys(), ...rollout.inWork.keys()],
        room: { trays: room, units: room },
        atOnce: { trays: budget, units: budget },
      },
      {
        waitingSince: (priceSince ??= startedAt),
        finishBy: finishWithinMs && startedAt + finishWithinMs,
        canBook,
        workMs,
      },
      now,
    );
    for (const { id, hold, terms } of take) {
      const unit = waiting.find((candidate) => candidate.id === id);
      if (!unit || !rollout.fitsGroups(unit)) continue;
      taken.set(id, { unit, hold, terms });
      rollout.hold(unit, hold.bookedFrom);
    }
    if (hasBargain) priceSince = now;
    last = { at: now, room: rollout.room };
    for (const id of giveBack) {
      const operation = taken.get(id);
      if (operation) rollout.giveBack(operation.unit);
    }
    if (steers) steered = steerNext(rollout, steered, canBook, now);
  };
}

/** Each unit's own operation does this. */
function thinkAgain(rollout: Rollout, taken: Map<string, Taken>, now: number): void {
  for (const [id, operation] of taken) {
    const { unit, hold, terms } = operation;
    const thought = rollout.emptying.has(unit) ? reconsider(unit.trays, hold, terms, now) : undefined;
    if (!thought || thought.action === 'give-back') {
      rollout.giveBack(unit);
      taken.delete(id);
    } else {
      operation.hold = thought.hold;
      rollout.hold(unit, thought.hold.bookedFrom);
    }
  }
}

function hasUnitReady({ waiting, room }: Rollout, now: number): boolean {
  for (const { trays, calendar } of waiting) {
    if (trays.length <= room && trays.every(({ users }) => users.length === 0) && opensAt(calendar, now) === now)
      return true;
  }
  return false;
}

function steerNext(rollout: Rollout, steered: ReadonlySet<string>, canBook: boolean, now: number): Set<string> {
  const waitingSince = rollout.startedAt;
  const candidates = [...rollout.waiting].map((unit) => ({ ...unit, canBook, waitingSince }));
  const budget = rollout.budget < rollout.trays ? rollout.budget : undefined;
  const chosen = chooseSteers(candidates, steered, steerLimit(rollout.trays, budget), now);
  rollout.steer(chosen.flatMap(({ trays }) => trays));
  return new Set(chosen.flatMap(({ names }) => names));
}
