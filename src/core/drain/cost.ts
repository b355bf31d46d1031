// What it costs to take trays now: the GPUs that stand idle, and the budget that is held meanwhile.
import { forecastOf, leavesAt, type Forecast, type Stay, type TrayUse } from './forecast.js';
import type { NodesCalendar } from '../calendar/aim.js';
import { HOUR } from '../time.js';
import { opensAt } from './opening.js';

/** An hour for which a GPU holds budget costs this share of an hour for which it stands idle. */
const HELD_SHARE = 0.1;
/** Short jobs fill a booking's gaps, and leave about this share of them idle. */
const BOOKED_IDLE_SHARE = 0.2;
/** Unless its limit is sooner, even a job that has just started is expected to stay this long. */
const LEAST_STAY = 4 * HOUR;
/** A job with a limit is expected to stay at most so many times its age, on top of that. */
const TIMES_AGE = 2;

export interface Cost {
  forecast: Forecast;
  /** In GPU-hours. This is what the price is compared with. */
  gpuHours: number;
  /** How long the trays will probably take to empty. Time limits are often padded, so it may be well before `freeAt`. */
  likelyWaitMs: number;
  /** The share of the idle time that short jobs should fill, if the trays are booked. */
  filledShare: number;
  /** The age of the newest of the present users. */
  quietMs: number;
}

export function costOf(trays: readonly TrayUse[], canBook: boolean, now: number, calendar?: NodesCalendar): Cost {
  const forecast = forecastOf(trays, now);
  const counted: Stay[] = [];
  let squares = 0;
  let busyGpuMs = 0;
  let limited = 0;
  let lastStart = -Infinity;
  for (const tray of trays) {
    let longest = 0;
    let usedGpuMs = 0;
    for (const user of tray.users) {
      const stayMs = likelyStayMs(user, now);
      longest = Math.max(longest, stayMs);
      usedGpuMs += (user.gpus ?? tray.gpus) * stayMs;
      // A job on several trays is one chance of a long wait, not several.
      if (isAmong(counted, user)) continue;
      counted.push(user);
      lastStart = Math.max(lastStart, user.start);
      squares += stayMs * stayMs;
      if (user.end !== undefined) limited++;
    }
    busyGpuMs += Math.min(usedGpuMs, tray.gpus * longest);
  }
  // The last of several uncertain ends comes later than any one of them is expected to.
  const likelyWaitMs = Math.min(Math.sqrt(squares), forecast.isGuess ? Infinity : forecast.freeAt - now);
  const heldGpuHours = (forecast.gpus * (opensAt(calendar, now + likelyWaitMs) - now)) / HOUR;
  // Only jobs with limits can fill a booking, and the present users tell how common those are.
  const filledShare = canBook && limited > 0 ? (limited / counted.length) * (1 - BOOKED_IDLE_SHARE) : 0;
  const likelyIdleGpuHours = Math.max(0, heldGpuHours - busyGpuMs / HOUR) * (1 - filledShare);
  return {
    forecast,
    likelyWaitMs,
    filledShare,
    quietMs: counted.length > 0 ? now - lastStart : 0,
    gpuHours: likelyIdleGpuHours + HELD_SHARE * heldGpuHours,
  };
}

function isAmong(users: readonly Stay[], { start, end }: Stay): boolean {
  for (let at = users.length - 1; at >= 0; at--) if (users[at]?.start === start && users[at]?.end === end) return true;
  return false;
}

function likelyStayMs(user: Stay, now: number): number {
  const age = Math.max(0, now - user.start);
  if (user.end === undefined) return age + LEAST_STAY;
  return Math.min(leavesAt(user, now) - now, TIMES_AGE * age + LEAST_STAY);
}
