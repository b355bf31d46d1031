// For one patient operation: whether to take its trays now, and whether to keep them.
import { costOf, type Cost } from './cost.js';
import { type TrayUse } from './forecast.js';
import { HOUR, MINUTE } from '../time.js';
import { priceOf, timeAllowedMs } from './price.js';
import type { DrainCommitment, DrainTerms } from './terms.js';

/** A booking starts at most this far ahead. Any further, and the jobs that fill it would be the last to leave. */
const LONGEST_LEAD = 36 * HOUR;
/** A booking is moved later once its lead has shrunk to this share of what it should be. */
const MOVE_LATER_AT = 0.8;
/** Trays are given back once their cost is this many times the price. */
const GIVE_BACK_AT = 2;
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
  return decideAtCost(costOf(trays, terms.canBook, now), terms, now);
}

export function decideAtCost(cost: Cost, terms: DrainTerms, now: number): Decision {
  const { gpus, freeAt } = cost.forecast;
  const price = priceOf(gpus, terms, now);
  if (cost.gpuHours > price && !mustHurry(cost, terms, now)) return { action: 'wait', cost, price };
  const bookedFrom = bookingStart(cost, terms, now);
  return { action: bookedFrom === undefined ? 'drain' : 'book', hold: { bookedFrom, dueAt: freeAt }, cost, price };
}

/** For work that has just been granted its trays. They may have become dear while it was in the queue. */
export function confirmDrain(trays: readonly TrayUse[], terms: DrainTerms, now: number): RevisedDecision {
  const cost = costOf(trays, terms.canBook, now);
  if (isTooDear(cost, terms, now)) return { action: 'give-back', why: 'cost' };
  const bookedFrom = bookingStart(cost, terms, now);
  return { action: bookedFrom === undefined ? 'drain' : 'move', hold: { bookedFrom, dueAt: cost.forecast.freeAt } };
}

/** For work that has booked or drained its trays, and has not yet touched hardware. */
export function reconsider(
  trays: readonly TrayUse[],
  hold: DrainCommitment,
  terms: DrainTerms,
  now: number,
): RevisedDecision {
  const cost = costOf(trays, terms.canBook, now);
  const { freeAt, isEmpty, isGuess } = cost.forecast;
  const { bookedFrom } = hold;
  // Booked trays are in service, so a limit that was raised on them is a new forecast and not an overstay.
  const isRaised = bookedFrom !== undefined && bookedFrom > now && !isGuess && freeAt > hold.dueAt;
  const dueAt = isRaised ? freeAt : hold.dueAt;

  if (!isEmpty && now >= dueAt + (terms.graceMs ?? Infinity)) return { action: 'give-back', why: 'grace' };
  if (isTooDear(cost, terms, now)) return { action: 'give-back', why: 'cost' };
  if (bookedFrom === undefined) return { action: 'keep', hold };

  // A booking that has begun lets no job in, and Slurm will not move it later.
  const start = bookedFrom > now ? bookingStart(cost, terms, now) : undefined;
  if (start === undefined) return { action: 'drain', hold: { dueAt } };
  const isOff = start < bookedFrom - MINUTE || bookedFrom - now < MOVE_LATER_AT * (start - now);
  return { action: isOff ? 'move' : 'keep', hold: { bookedFrom: isOff ? start : bookedFrom, dueAt } };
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
  const allowedMs = timeAllowedMs(terms, now);
  if (!terms.canBook || allowedMs < HOUR) return undefined;
  const leadMs = Math.min(forecast.freeAt - now, LONGEST_LEAD, allowedMs);
  return leadMs < MINUTE ? undefined : now + Math.round(leadMs);
}
