// The calendar, as a price sees it. Without one, work may always begin.
import type { NodesCalendar } from '../calendar/aim.js';
import { DAY, HOUR } from '../time.js';
import type { Forecast } from './forecast.js';

/** A time to finish by that is further off than this has openings enough before it. */
const HORIZON = 60 * DAY;

/** The first time from then on at which work may begin. If there is none, admission says so, and not the price. */
export function opensAt(calendar: NodesCalendar | undefined, time: number): number {
  return calendar?.openTimeFrom(time)?.from ?? time;
}

/** When the calendar next opens, not counting an opening that has begun by this time. */
export function nextOpeningAfter(calendar: NodesCalendar | undefined, time: number): number {
  const open = calendar?.openTimeFrom(time);
  if (!open || open.from > time) return open?.from ?? Infinity;
  return open.until < time + HORIZON ? opensAt(calendar, open.until) : Infinity;
}

/** The last time up to `latest` at which work may begin, or `now` if none is left. */
export function lastChance(calendar: NodesCalendar | undefined, now: number, latest: number): number {
  if (!calendar || latest <= now || latest > now + HORIZON) return latest;
  let last = now;
  for (let open = calendar.openTimeFrom(now); open && open.from <= latest; open = calendar.openTimeFrom(open.until)) {
    if (open.until > latest) return latest;
    last = open.until - 1;
  }
  return last;
}

/** What a drain would idle, in GPU-hours, with the wait for an opening. */
export function idleUntilOpen({ idleGpuHours, gpus, freeAt }: Forecast, calendar: NodesCalendar | undefined): number {
  return idleGpuHours + (gpus * (opensAt(calendar, freeAt) - freeAt)) / HOUR;
}
