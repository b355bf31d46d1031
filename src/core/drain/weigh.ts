// What the guards' answers mean for one patient operation, in a form that is small enough for its history.
import { decideDrain, confirmDrain, reconsider, type RevisedDecision } from './decide.js';
import { estimatePatient } from './estimate.js';
import { forecastOf, type TrayUse } from './forecast.js';
import { termsFor, type Patience } from './patience.js';
import type { DrainCommitment } from './terms.js';

/** Who is on some trays. */
export interface Use {
  trays: TrayUse[];
  /** Some guard can book them, and no other has a user there. */
  canBook: boolean;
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

export function outlookOf({ trays, canBook, lastUser }: Use, patience: Patience, now: number): Outlook {
  const { idleGpuHours, isGuess } = forecastOf(trays, now);
  const { startsAt } = estimatePatient(trays, termsFor(patience, canBook), now);
  return { idleGpuHours, startsAt, isGuess, lastUser };
}

export function isCheap({ trays, canBook }: Use, patience: Patience, now: number): boolean {
  return decideDrain(trays, termsFor(patience, canBook), now).action !== 'wait';
}

/** Without a hold, the work has only just been granted its nodes. */
export function weighHold(
  { trays, canBook }: Use,
  { patience, hold, graceMs }: { patience: Patience; hold?: DrainCommitment; graceMs?: number },
  now: number,
): RevisedDecision {
  const terms = termsFor(patience, canBook, graceMs);
  return hold ? reconsider(trays, hold, terms, now) : confirmDrain(trays, terms, now);
}

/** While the guards give no answer, a booking stands until it begins. The drain has a deadline for their silence. */
export function weighBlindly(hold: DrainCommitment | undefined, now: number): RevisedDecision {
  if (!hold) return { action: 'give-back', why: 'cost' };
  return now < (hold.bookedFrom ?? 0) ? { action: 'keep', hold } : { action: 'drain', hold: { dueAt: hold.dueAt } };
}
