// For one patient operation: whether to take its trays now, and whether to keep them.
import { costOf, type Cost } from './cost.js';
import type { TrayUse } from './forecast.js';
import { HOUR, MINUTE } from '../time.js';
import { opensAt } from './opening.js';
import { priceOf, timeAllowedMs } from './price.js';
import type { DrainCommitment, DrainTerms } from './terms.js';

/** A booking starts at most this far ahead. Any further, and the jobs that fill it would be the last to leave. */
const LONGEST_LEAD = 72 * HOUR;
/** Trays are drained for an opening at most this much sooner than their users call for. */
const EARLY_DRAIN = 4 * HOUR;
/** A booking is moved later once its lead has shrunk to this share of what it should be. */
const MOVE_LATER_AT = 0.8;
/** Trays are given back once their cost is this many times the price. */
const GIVE_BACK_AT = 4;
/** Trays to which no new user has come for this long are emptying by themselves, so taking them counts as dearer. */
const QUIET_HOURS = 2;
const QUIET_TIMES = 3;
/** Forecasts are rough, so work hurries once the time left is only so many times the likely wait. */
const HURRY = 2;

/** The price is in GPU-hours, as the cost is. */
export type Decision = { cost: Cost; price: number } & (
  { action: 'wait' } | { action: 'book' | 'drain'; hold: DrainCommitment }
);

export type RevisedDecision =
  { action: 'keep' | 'move' | 'drain'; hold: DrainCommitment } | { action: 'give-back'; why: 'cost' | 'grace' };

/** For work that holds nothing yet. */
export function decideDrain(trays: readonly TrayUse[], terms: DrainTerms, now: number): Decision {
  return decideAtCost(costOf(trays, terms.canBook, now, terms.calendar), terms, now);
}

export function decideAtCost(cost: Cost, terms: DrainTerms, now: number): Decision {
  const price = priceOf(cost.forecast.gpus, terms, now);
  const counted = cost.gpuHours * (cost.quietMs > QUIET_HOURS * HOUR ? QUIET_TIMES : 1);
  if ((counted > price && !mustHurry(cost, terms, now)) || isTooEarly(cost, terms, now))
    return { action: 'wait', cost, price };
  const bookedFrom = bookingStart(cost, terms, now);
  const hold = { bookedFrom, dueAt: dueAtOf(cost, terms) };
  return { action: bookedFrom === undefined ? 'drain' : 'book', hold, cost, price };
}

/** For work that has just been granted its trays. They may have become dear while it was in the queue. */
export function confirmDrain(trays: readonly TrayUse[], terms: DrainTerms, now: number): RevisedDecision {
  const cost = costOf(trays, terms.canBook, now, terms.calendar);
  if (isTooDear(cost, terms, now) || isTooEarly(cost, terms, now)) return { action: 'give-back', why: 'cost' };
  const bookedFrom = bookingStart(cost, terms, now);
  return { action: bookedFrom === undefined ? 'drain' : 'move', hold: { bookedFrom, dueAt: dueAtOf(cost, terms) } };
}

/** For work that has booked or drained its trays, and has not yet touched hardware. */
export function reconsider(
  trays: readonly TrayUse[],
  hold: DrainCommitment,
  terms: DrainTerms,
  now: number,
): RevisedDecision {
  const cost = costOf(trays, terms.canBook, now, terms.calendar);
  const { freeAt, isEmpty, isGuess } = cost.forecast;
  const { bookedFrom } = hold;
  // Booked trays are in service, so a limit that was raised on them is a new forecast and not an overstay.
  const isRaised = bookedFrom !== undefined && bookedFrom > now && !isGuess && freeAt > hold.dueAt;
  const dueAt = isRaised ? dueAtOf(cost, terms) : hold.dueAt;

  if (!isEmpty && now >= dueAt + (terms.graceMs ?? Infinity)) return { action: 'give-back', why: 'grace' };
  if (isTooDear(cost, terms, now)) return { action: 'give-back', why: 'cost' };
  if (bookedFrom === undefined) return { action: 'keep', hold };

  // A booking that has begun lets no job in, and Slurm will not move it later.
  const start = bookedFrom > now ? bookingStart(cost, terms, now) : undefined;
  if (start === undefined) return { action: 'drain', hold: { dueAt } };
  const isOff = start < bookedFrom - MINUTE || bookedFrom - now < MOVE_LATER_AT * (start - now);
  return { action: isOff ? 'move' : 'keep', hold: { bookedFrom: isOff ? start : bookedFrom, dueAt } };
}

function dueAtOf({ forecast }: Cost, { calendar }: DrainTerms): number {
  return opensAt(calendar, forecast.freeAt);
}

/** Whether taking the trays before the calendar opens is needless, whatever the price. */
function isTooEarly({ forecast, likelyWaitMs }: Cost, terms: DrainTerms, now: number): boolean {
  const { calendar, canBook, waitingSince, finishBy } = terms;
  const open = calendar?.openTimeFrom(now + likelyWaitMs);
  if (!open || open.from === now + likelyWaitMs) return false;
  // A freeze may be there to keep nodes in service.
  if (open.isAfterFreeze) return true;
  if (!forecast.isEmpty) return open.from - now > HURRY * likelyWaitMs + (canBook ? LONGEST_LEAD : EARLY_DRAIN);
  // Until an opening has gone by, nothing says that anybody will come for trays that are empty.
  const isWanted = finishBy !== undefined || opensAt(calendar, waitingSince) <= now;
  return !canBook || !isWanted || open.from - now > LONGEST_LEAD;
}

function isTooDear(cost: Cost, terms: DrainTerms, now: number): boolean {
  return cost.gpuHours > GIVE_BACK_AT * priceOf(cost.forecast.gpus, terms, now) && !mustHurry(cost, terms, now);
}

/** Whether emptying the trays would take so much of the time left that the price no longer matters. */
function mustHurry({ likelyWaitMs }: Cost, terms: DrainTerms, now: number): boolean {
  return HURRY * likelyWaitMs >= timeAllowedMs(terms, now);
}

/** Nothing, if the trays should be drained. */
function bookingStart({ forecast }: Cost, terms: DrainTerms, now: number): number | undefined {
  if (!terms.canBook) return undefined;
  const allowedMs = timeAllowedMs(terms, now);
  const leadMs = allowedMs < HOUR ? 0 : Math.min(forecast.freeAt - now, LONGEST_LEAD, allowedMs);
  const start = opensAt(terms.calendar, now + Math.round(leadMs));
  // An opening is waited for to the second, as the work cannot begin any sooner.
  return start - now < MINUTE && opensAt(terms.calendar, now) === now ? undefined : start;
}
