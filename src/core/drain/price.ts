// What patient work is willing to pay. It rises as the work waits, so that no work starves.
import { DAY } from '../time.js';
import type { Cost } from './cost.js';
import { lastChance } from './opening.js';
import type { DrainTerms } from './terms.js';

/** In idle hours for each GPU. */
const FIRST_PRICE = 0.25;
const DOUBLES_EVERY = DAY;
/** With a time to finish by, the price doubles at least this often on the way there. */
const DOUBLINGS_TO_FINISH = 12;
/** Far above any cost, and still a number that JSON can carry. */
const MOST_DOUBLINGS = 30;

/** In GPU-hours, for trays with so many GPUs. */
export function priceOf(gpus: number, terms: DrainTerms, now: number): number {
  const doublings = Math.max(0, now - terms.waitingSince) / doublingMs(terms);
  return gpus * FIRST_PRICE * 2 ** Math.min(doublings, MOST_DOUBLINGS);
}

/** Trays that go for this little show that waiting still pays, so a rollout's price starts again. */
export function isBargain({ gpuHours, forecast }: Cost): boolean {
  return gpuHours <= forecast.gpus * FIRST_PRICE;
}

function doublingMs({ waitingSince, finishBy = Infinity }: DrainTerms): number {
  return Math.max(1, Math.min(DOUBLES_EVERY, (finishBy - waitingSince) / DOUBLINGS_TO_FINISH));
}

/** How long this unit may take to empty, if the work is to finish in time. */
export function timeAllowedMs({ finishBy = Infinity, turns = 1, workMs, calendar }: DrainTerms, now: number): number {
  const lastEnd = lastChance(calendar, now, finishBy - workMs) + workMs;
  return lastChance(calendar, now, now + (lastEnd - now) / turns - workMs) - now;
}
