import type { NodesCalendar } from '../calendar/aim.js';

/** What patient work has to go by, besides the trays. Times are in epoch milliseconds. */
export interface DrainTerms {
  /** When the wait began. The price rises from then, and giving nodes back does not reset it. */
  waitingSince: number;
  finishBy?: number;
  /** Whether the trays can be booked in place of a drain. */
  canBook: boolean;
  /** Without it, work may always begin. */
  calendar?: NodesCalendar;
  /** How long the work is expected to take once the trays are empty. */
  workMs: number;
  /** How long users may stay past the forecast end. Without it, as long as they like. */
  graceMs?: number;
  /** Set by a rollout: how many units, this one included, must still go one after another before `finishBy`. */
  turns?: number;
}

/** Trays that have been booked or drained. Keep it as it is, and pass it back for second thoughts. */
export interface DrainCommitment {
  /** The booking's start. Without it, the trays are drained. */
  bookedFrom?: number;
  /** The forecast end or the opening after it, from which the grace runs. */
  dueAt: number;
}
