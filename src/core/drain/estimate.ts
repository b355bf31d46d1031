// What `plan` and `status` say lies ahead. They know the present users, and nothing of those who will follow.
import { decideDrain, type Decision } from './decide.js';
import { forecastOf, type TrayUse } from './forecast.js';
import { HOUR, MINUTE } from '../time.js';
import type { Room } from './round.js';
import type { DrainTerms } from './terms.js';

export interface Estimate {
  idleGpuHours: number;
  /** When trays are first booked or drained. */
  startsAt: number;
  /** When the last work ends. */
  endsAt: number;
}

export interface Estimates {
  now: Estimate;
  patient: Estimate;
  /** Some user has no time limit, so there is no forecast for it and both estimates rest on its age. */
  isGuess: boolean;
  /** The longest that a drain begun now would wait for its users. If the grace is shorter, that drain fails or evicts. */
  longestWaitMs: number;
}

/** For one patient operation: when it expects to take its trays, what that will idle, and when it will be done. */
export function estimatePatient(trays: readonly TrayUse[], terms: DrainTerms, now: number): Estimate {
  const decideAt = (at: number): Decision => decideDrain(agedTo(at, trays, now), terms, at);
  // The price passes any cost in the end. Find a time by which it has, and close in on the first such minute.
  let [tooSoon, startsAt] = [now, now];
  while (decideAt(startsAt).action === 'wait') [tooSoon, startsAt] = [startsAt, startsAt + (startsAt - now || HOUR)];
  while (startsAt - tooSoon > MINUTE) {
    const between = Math.round((tooSoon + startsAt) / 2);
    if (decideAt(between).action === 'wait') tooSoon = between;
    else startsAt = between;
  }
  const { action, cost } = decideAt(startsAt);
  const idleGpuHours = cost.forecast.idleGpuHours * (action === 'book' ? 1 - cost.filledShare : 1);
  return { idleGpuHours, startsAt, endsAt: cost.forecast.freeAt + terms.workMs };
}

/** Both ways to drain. An operation is one unit; a rollout's units are given in the order of their names. */
export function estimateDrains(
  units: readonly (readonly TrayUse[])[],
  terms: DrainTerms,
  now: number,
  atOnce: Room = { trays: Infinity, units: Infinity },
): Estimates {
  const forecasts = units.map((trays) => forecastOf(trays, now));
  const largest = units.reduce((most, trays) => Math.max(most, trays.length), 1);
  const lanes = Math.max(1, Math.min(units.length, atOnce.units, Math.floor(atOnce.trays / largest)));
  const drained = forecasts.map(({ idleGpuHours, freeAt }) => ({
    idleGpuHours,
    startsAt: now,
    endsAt: freeAt + terms.workMs,
  }));
  const patientTerms = { ...terms, turns: Math.max(1, units.length / lanes) };
  const patient = units.map((trays) => estimatePatient(trays, patientTerms, now));
  patient.sort((a, b) => a.startsAt - b.startsAt);
  return {
    now: inLanes(drained, lanes, now),
    patient: inLanes(patient, lanes, now),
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
function inLanes(units: readonly Estimate[], lanes: number, now: number): Estimate {
  const freeAt = Array.from({ length: lanes }, () => now);
  for (const { startsAt, endsAt } of units) {
    const soonest = freeAt.reduce((first, time) => Math.min(first, time));
    freeAt[freeAt.indexOf(soonest)] = Math.max(soonest, startsAt) + endsAt - startsAt;
  }
  return {
    idleGpuHours: units.reduce((sum, { idleGpuHours }) => sum + idleGpuHours, 0),
    startsAt: units[0]?.startsAt ?? now,
    endsAt: freeAt.reduce((last, time) => Math.max(last, time)),
  };
}
