// Which opening a drain aims at, when it may begin, and whether it has missed it.
import type { SiteNode } from '../site/node.js';
import type { Closed } from './closed.js';
import { freezeAt, nextOpenTime, windowsFor, type Calendar, type Freeze, type OpenTime } from './calendar.js';
import type { Window } from './openings.js';

/** The calendar, as it applies to one operation's nodes. */
export interface NodesCalendar {
  openTimeFrom(time: number): OpenTime | undefined;
  freezes: readonly Freeze[];
}

export interface Emptying {
  /** For each user, when it must have left, if a guard knows. */
  usersEnd: readonly (number | undefined)[];
  graceMs: number;
  /** Its grace runs from the forecast end. Any other drain is over one grace from now. */
  isPatient: boolean;
}

export const NEVER_OPEN = 'its nodes are in windows that are never open at the same time';

export function calendarOf(sets: readonly Window[][], freezes: readonly Freeze[]): NodesCalendar {
  return { openTimeFrom: (time) => nextOpenTime(sets, freezes, time), freezes };
}

/**
 * A drain aims at the first opening after its users will have left. It begins when they would leave inside it, and at
 * the latest one grace before it. Idle nodes stay in service until it opens.
 */
export function aimDrain(
  calendar: NodesCalendar,
  { usersEnd, graceMs, isPatient }: Emptying,
  now: number,
): { aimAt: number } | Closed {
  const lastEnd = usersEnd.reduce<number>((last, end) => Math.max(last, end ?? now), now);
  const emptyAt = isPatient ? lastEnd : Math.min(lastEnd, now + graceMs);
  const open = calendar.openTimeFrom(emptyAt);
  if (!open) return { why: NEVER_OPEN };
  const isDue = open.from === emptyAt || (usersEnd.length > 0 && now >= open.from - graceMs);
  // Nothing is drained in a freeze for the time after it: the freeze may be there to keep nodes in service.
  if (isDue && !(open.isAfterFreeze && freezeAt(calendar.freezes, now))) return { aimAt: open.from };
  return closedUntil(open);
}

/** Nothing if work may begin at this time. */
export function closedAt(calendar: NodesCalendar, time: number): Closed | undefined {
  const open = calendar.openTimeFrom(time);
  return !open ? { why: NEVER_OPEN } : open.from > time ? closedUntil(open) : undefined;
}

/** Says of each of many units whether it is closed at this time. Most have the same windows, which are worked out once. */
export function createClosedTest(calendar: Calendar, time: number): (nodes: readonly SiteNode[]) => boolean {
  const known = new Map<string, boolean>();
  return (nodes) => {
    const sets = windowsFor(calendar, nodes);
    const key = JSON.stringify(sets);
    const isClosed = known.get(key) ?? closedAt(calendarOf(sets, calendar.freezes), time) !== undefined;
    known.set(key, isClosed);
    return isClosed;
  };
}

/** Nothing while the opening that a drain aims at is still to come, or still open. */
export function missedOpening(calendar: NodesCalendar, aimAt: number, now: number): Closed | undefined {
  const time = Math.max(aimAt, now);
  const closed = closedAt(calendar, time);
  return closed && { ...closed, missed: freezeAt(calendar.freezes, time) ? 'freeze' : 'window' };
}

function closedUntil({ from, why = '', isAfterFreeze }: OpenTime): Closed {
  return { why, opensAt: from, isFreeze: isAfterFreeze };
}
