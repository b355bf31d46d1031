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
  // A price asks very often, and time zones are slow. Each answer holds from the time that was asked until it ends.
  const known: { askedAt: number; open: OpenTime | undefined }[] = [];
  const openTimeFrom = (time: number): OpenTime | undefined => {
    let answer = known.findLast(({ askedAt, open }) => askedAt <= time && time < (open?.until ?? Infinity));
    // An answer that waited for a freeze says so, which is wrong once the freeze is over.
    if (answer?.open?.isAfterFreeze && time < answer.open.from && !freezeAt(freezes, time)) answer = undefined;
    if (!answer) known.push((answer = { askedAt: time, open: nextOpenTime(sets, freezes, time) }));
    const { open } = answer;
    return open && open.from <= time ? { from: time, until: open.until } : open;
  };
  return { openTimeFrom, freezes };
}

/** Gives each of many units its calendar, or nothing if it is always open. Most have the same windows, and share one. */
export function createCalendars(calendar: Calendar): (nodes: readonly SiteNode[]) => NodesCalendar | undefined {
  const known = new Map<string, NodesCalendar>();
  return (nodes) => {
    const sets = windowsFor(calendar, nodes);
    if (sets.length + calendar.freezes.length === 0) return undefined;
    const key = JSON.stringify(sets);
    const own = known.get(key) ?? calendarOf(sets, calendar.freezes);
    known.set(key, own);
    return own;
  };
}

/**
 * A drain aims at the first opening after its users will have left. It begins when they would leave inside it, and at
 * the latest one grace before it. Idle nodes stay in service until it opens. For patient work, its price says when.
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
  const isDue = isPatient || open.from === emptyAt || (usersEnd.length > 0 && now >= open.from - graceMs);
  // Nothing is drained in a freeze for the time after it: the freeze may be there to keep nodes in service.
  if (isDue && !(open.isAfterFreeze && freezeAt(calendar.freezes, now))) return { aimAt: open.from };
  return closedUntil(open);
}

/** Nothing if work may begin at this time. */
export function closedAt(calendar: NodesCalendar, time: number): Closed | undefined {
  const open = calendar.openTimeFrom(time);
  return !open ? { why: NEVER_OPEN } : open.from > time ? closedUntil(open) : undefined;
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
