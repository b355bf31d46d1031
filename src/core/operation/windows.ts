// An operation that has nodes out, and meets the site's calendar.
import type { Closed } from '../calendar/closed.js';
import { stopBeforeFirstChange } from './apply.js';
import { setStatus, type Operation } from './operation.js';

/** After so many, a drain is kept for the next opening, or it might never fit one. */
const OPENINGS_TO_MISS = 2;

/** The opening to watch. Work that has begun runs to its end. */
export function aimOf({ aim, hasBegun, record, input }: Operation): number | undefined {
  return hasBegun || record.touched || input.request.ignoreWindows ? undefined : aim.at;
}

/** Returns whether it keeps its nodes. If not, it gives them back and queues again. */
export function outlastClosure(op: Operation, { why, opensAt, missed }: Closed): boolean {
  if (missed === 'window') op.aim.missed++;
  const isKept = !missed || (missed === 'window' && op.aim.missed >= OPENINGS_TO_MISS);
  if (!isKept || opensAt === undefined || op.aim.at === undefined) {
    stopBeforeFirstChange(op, `it missed its opening; ${why}`);
    return false;
  }
  op.aim.at = Math.max(op.aim.at, opensAt);
  return true;
}

/** Its nodes are empty, and the calendar is closed. Returns whether it waits. */
export function waitForOpening(op: Operation, closed: Closed): boolean {
  const waits = outlastClosure(op, closed);
  if (waits) setStatus(op, { kind: 'calendar', closed });
  return waits;
}
