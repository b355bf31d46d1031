// When some windows let work begin. Openings that touch or overlap are one, so `needs` counts from the end of the last.
import { DateTime } from 'luxon';
import type { Where } from '../site/labels.js';
import { DAY } from '../time.js';

export const DAYS = ['mon', 'tue', 'wed', 'thu', 'fri', 'sat', 'sun'] as const;

export interface Window {
  /** Those on which it opens. */
  days: readonly (typeof DAYS)[number][];
  /** In minutes after midnight. It closes on the next day unless `to` is the later. */
  from: number;
  to: number;
  zone: string;
  /** Work is not begun with less of it left. */
  needsMs: number;
  where?: Where;
}

export interface Opening {
  from: number;
  /** From then on, too little of it is left. */
  until: number;
  zone: string;
}

/** One window on one day. */
interface Span {
  opens: number;
  closes: number;
  window: Window;
}

/** Windows that stay open for a week never close, so they are followed no further than this. */
const FOLLOW_MS = 9 * DAY;
/** Windows repeat each week, but in the week of a clock change one may be shorter than `needs`. */
const SEARCH_MS = 15 * DAY;

/** The opening that can still be used at this time, or else the next. Nothing if all are shorter than they need. */
export function nextOpeningOf(windows: readonly Window[], time: number): Opening | undefined {
  for (const [first, ...later] of usableParts(windows, time)) {
    if (!first) continue;
    const until = later.reduce((end, part) => (part.from <= end ? Math.max(end, part.until) : end), first.until);
    return { ...first, until };
  }
  return undefined;
}

/** Whether this window, with those that touch it, is ever open for as long as it needs. */
export function isEverUsable(window: Window, others: readonly Window[], time: number): boolean {
  for (const parts of usableParts([window, ...others], time))
    if (parts.some((part) => part.window === window)) return true;
  return false;
}

export function neverCloses({ until }: Opening, time: number): boolean {
  return until - time >= FOLLOW_MS - DAY;
}

export function describeOpeningOf({ from, zone }: Opening): string {
  const opens = DateTime.fromMillis(from, { zone, locale: 'en' });
  return `window opens ${opens.toFormat('ccc HH:mm')} ${zone}, on ${opens.toISODate()}`;
}

/** For each unbroken stretch from this time on, the part of each of its spans in which enough is left, in order. */
function* usableParts(windows: readonly Window[], time: number): Generator<(Opening & { window: Window })[]> {
  const coming = windows.map((window) => nextSpanOf(window, time));
  for (let end = time; end < time + SEARCH_MS;) {
    const start = (end = Math.max(end, Math.min(...coming.map(({ opens }) => opens))));
    const stretch: Span[] = [];
    while (end < start + FOLLOW_MS) {
      const span = coming.find(({ opens }) => opens <= end);
      if (!span) break;
      stretch.push(span);
      end = Math.max(end, span.closes);
      coming[coming.indexOf(span)] = nextSpanOf(span.window, span.closes);
    }
    yield stretch
      .map(({ opens, closes, window }) => ({
        from: opens,
        until: Math.min(closes, end - window.needsMs),
        zone: window.zone,
        window,
      }))
      .filter(({ from, until }) => until > Math.max(time, from))
      .sort((a, b) => a.from - b.from);
  }
}

/** The one that is open at this time, or else the next. */
function nextSpanOf(window: Window, time: number): Span {
  const { days, from, to, zone } = window;
  const clockAt = (day: DateTime, minutes: number): number =>
    day.set({ hour: Math.floor(minutes / 60), minute: minutes % 60 }).toMillis();
  for (
    let day = DateTime.fromMillis(time, { zone }).minus({ days: 1 }).startOf('day');
    ;
    day = day.plus({ days: 1 }).startOf('day')
  ) {
    if (!days.some((name) => DAYS.indexOf(name) + 1 === day.weekday)) continue;
    const opens = clockAt(day, from);
    const closes = clockAt(to > from ? day : day.plus({ days: 1 }), to);
    if (closes > Math.max(time, opens)) return { opens, closes, window };
  }
}
