// What `plan` and `status` say lies ahead. They know the present users, and nothing of those who will follow.
import type { NodesCalendar } from '../calendar/aim.js';
import { decideDrain, type Decision } from './decide.js';
import { forecastOf, type TrayUse } from './forecast.js';
import { HOUR, MINUTE } from '../time.js';
import { nextOpeningAfter, idleUntilOpen, opensAt } from './opening.js';
import type { Room, UnitUse } from './round.js';
import type { DrainTerms } from './terms.js';

export interface Estimate {
  idleGpuHours: number;
  /** When trays are first booked or drained. */
  startsAt: number;
  /** When the last work ends. */
  endsAt: number;
}

interface UnitEstimate extends Omit<Estimate, 'endsAt'> {
  emptyAt: number;
  calendar?: NodesCalendar;
}

export interface Estimates {
  now: Estimate;
  patient: Estimate;
  /** Some user has no time limit, so there is no forecast for it and both estimates rest on its age. */
  isGuess: boolean;
  /** The longest that a drain begun now would wait for its users. If the grace is shorter, that drain fails or evicts. */
  longestWaitMs: number;
}

/** Far more than the price needs to pass any cost. An estimate must never keep a process from its other work. */
const LOOKS_MAX = 1000;

/** For one patient operation: when it expects to take its trays, what that will idle, and when it will be done. */
export function estimatePatient(trays: readonly TrayUse[], terms: DrainTerms, now: number): UnitEstimate {
  const { calendar } = terms;
  const decideAt = (at: number): Decision => decideDrain(agedTo(at, trays, now), terms, at);
  // The price passes any cost in the end. Find a time by which it has, and close in on the first such minute.
  let [tooSoon, startsAt] = [now, now];
  const { freeAt } = forecastOf(trays, now);
  for (let look = 0; look < LOOKS_MAX; look++) {
    const { action, cost } = decideAt(startsAt);
    if (action !== 'wait') break;
    const later = startsAt + (startsAt - now || HOUR);
    // Trays may be cheap only in an opening, when their users would leave just as one begins, or when the last has left.
    const inTime = Math.ceil(nextOpeningAfter(calendar, startsAt + cost.likelyWaitMs) - cost.likelyWaitMs);
    const chances = [later, nextOpeningAfter(calendar, startsAt), inTime, freeAt].filter((time) => time > startsAt);
    [tooSoon, startsAt] = [startsAt, Math.min(...chances)];
  }
  while (startsAt - tooSoon > MINUTE) {
    const between = Math.round((tooSoon + startsAt) / 2);
    if (decideAt(between).action === 'wait') tooSoon = between;
    else startsAt = between;
  }
  const { action, cost } = decideAt(startsAt);
  const idleGpuHours = idleUntilOpen(cost.forecast, calendar) * (action === 'book' ? 1 - cost.filledShare : 1);
  return { idleGpuHours, startsAt, emptyAt: cost.forecast.freeAt, calendar };
}

/** Such a drain, too, leaves its nodes in service for as long as `aimDrain` does. */
function estimateNow({ trays, calendar }: UnitUse, graceMs: number, now: number): UnitEstimate {
  const opening = opensAt(calendar, Math.min(forecastOf(trays, now).freeAt, now + graceMs));
  const due = Math.max(now, opening - graceMs);
  const startsAt = forecastOf(agedTo(due, trays, now), due).isEmpty ? opening : due;
  const forecast = forecastOf(agedTo(startsAt, trays, now), startsAt);
  return { idleGpuHours: idleUntilOpen(forecast, calendar), startsAt, emptyAt: forecast.freeAt, calendar };
}

/** Both ways to drain. An operation is one unit; a rollout's units are given in the order of their names. */
export function estimateDrains(
  units: readonly UnitUse[],
  terms: DrainTerms,
  now: number,
  atOnce: Room = { trays: Infinity, units: Infinity },
): Estimates {
  const { graceMs = Infinity, workMs } = terms;
  const forecasts = units.map(({ trays }) => forecastOf(trays, now));
  const largest = units.reduce((most, { trays }) => Math.max(most, trays.length), 1);
  const lanes = Math.max(1, Math.min(units.length, atOnce.units, Math.floor(atOnce.trays / largest)));
  const turns = Math.max(1, units.length / lanes);
  const drained = units.map((unit) => estimateNow(unit, graceMs, now));
  const patient = units.map(({ trays, calendar, canBook = terms.canBook }) =>
    estimatePatient(trays, { ...terms, turns, calendar, canBook }, now),
  );
  patient.sort((a, b) => a.startsAt - b.startsAt);
  return {
    now: inLanes(drained, lanes, workMs, now),
    patient: inLanes(patient, lanes, workMs, now),
    isGuess: forecasts.some(({ isGuess }) => isGuess),
    longestWaitMs: forecasts.reduce((longest, { freeAt }) => Math.max(longest, freeAt - now), 0),
  };
}

/** Users with a limit leave at it. Of the others nothing is known, so they are taken to be as they are today. */
function agedTo(at: number, trays: readonly TrayUse[], now: number): TrayUse[] {
  return trays.map(({ gpus, users }) => ({
    gpus,
    users: users.flatMap((user) => {
      if (user.end === undefined) return { ...user, start: user.start + at - now };
      return user.end > at || at === now ? user : [];
    }),
  }));
}

/** A unit that has to wait for its turn is taken to be as busy then as it would have been. */
function inLanes(units: readonly UnitEstimate[], lanes: number, workMs: number, now: number): Estimate {
  const freeAt = Array.from({ length: lanes }, () => now);
  for (const { startsAt, emptyAt, calendar } of units) {
    const soonest = freeAt.reduce((first, time) => Math.min(first, time));
    freeAt[freeAt.indexOf(soonest)] = opensAt(calendar, Math.max(soonest, startsAt) + emptyAt - startsAt) + workMs;
  }
  return {
    idleGpuHours: units.reduce((sum, { idleGpuHours }) => sum + idleGpuHours, 0),
    startsAt: units[0]?.startsAt ?? now,
    endsAt: freeAt.reduce((last, time) => Math.max(last, time)),
  };
}
