// How a request's choices become the terms on which its work waits.
import { HOUR } from '../time.js';
import type { DrainTerms } from './terms.js';

/** Nothing tells how long an update will take, so estimates and times to finish by allow this much. */
const ASSUMED_WORK_MS = HOUR;

/** Waiting work reads the guards once in so many of their poll intervals. */
export const POLLS_PER_LOOK = 10;
/** Work that has given its nodes back leaves them to others for so many, or it would take them again at once. */
export const POLLS_OF_REST = 20;

/** Present in the input of patient work, and fixed when it is accepted. */
export interface Patience {
  /** The price rises from then. */
  since: number;
  finishBy?: number;
  gpusPerTray: number;
  /** For a unit of a rollout, which does the waiting for it. See `DrainTerms`. */
  turns?: number;
}

export function termsFor(
  { since, finishBy, turns }: Patience,
  { canBook, calendar }: Pick<DrainTerms, 'canBook' | 'calendar'>,
  graceMs?: number,
): DrainTerms {
  return { waitingSince: since, finishBy, turns, canBook, calendar, graceMs, workMs: ASSUMED_WORK_MS };
}
