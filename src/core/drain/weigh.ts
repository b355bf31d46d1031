// What the guards' answers mean for one patient operation, in a form that is small enough for its history.
import type { NodesCalendar } from '../calendar/aim.js';
import { decideDrain, confirmDrain, reconsider, type RevisedDecision } from './decide.js';
import { estimatePatient } from './estimate.js';
import { forecastOf, type TrayUse } from './forecast.js';
import { idleUntilOpen } from './opening.js';
import { termsFor, type Patience } from './patience.js';
import type { DrainCommitment } from './terms.js';

/** Who is on some trays. */
export interface Use {
  trays: readonly TrayUse[];
  /** Some guard can book them, and no other has a user there. */
  canBook: boolean;
  /** Without it, work may always begin. */
  calendar?: NodesCalendar;
  /** In words, the user that is expected to leave last. */
  lastUser?: string;
}

/** What a drain would cost now, and when patient work expects to go. */
export interface Outlook {
  idleGpuHours: number;
  startsAt: number;
  isGuess: boolean;
  lastUser?: string;
}

export function outlookOf(use: Use, patience: Patience, now: number): Outlook {
  const forecast = forecastOf(use.trays, now);
  const { startsAt } = estimatePatient(use.trays, termsFor(patience, use), now);
  return {
    idleGpuHours: idleUntilOpen(forecast, use.calendar),
    startsAt,
    isGuess: forecast.isGuess,
    lastUser: use.lastUser,
  };
}

export function isCheap(use: Use, patience: Patience, now: number): boolean {
  return decideDrain(use.trays, termsFor(patience, use), now).action !== 'wait';
}

/** Without a hold, the work has only just been granted its nodes. */
export function weighHold(
  use: Use,
  { patience, hold, graceMs }: { patience: Patience; hold?: DrainCommitment; graceMs?: number },
  now: number,
): RevisedDecision {
  const terms = termsFor(patience, use, graceMs);
  return hold ? reconsider(use.trays, hold, terms, now) : confirmDrain(use.trays, terms, now);
}

/** While the guards give no answer, a booking stands until it begins. The drain has a deadline for their silence. */
export function weighBlindly(hold: DrainCommitment | undefined, now: number): RevisedDecision {
  if (!hold) return { action: 'give-back', why: 'cost' };
  return now < (hold.bookedFrom ?? 0) ? { action: 'keep', hold } : { action: 'drain', hold: { dueAt: hold.dueAt } };
}
