// When trays will be free, and what emptying them would idle. Times are in epoch milliseconds.
import { HOUR } from '../time.js';

/** One job, pod or tenant on one tray. */
export interface Stay {
  start: number;
  /** When it must have left, if it has a time limit. */
  end?: number;
  /** How many of this tray's GPUs it has. Without a number, all of them. */
  gpus?: number;
}

export interface TrayUse {
  gpus: number;
  users: readonly Stay[];
}

export interface Forecast {
  /** When the last of the present users should have left. For empty trays, now. */
  freeAt: number;
  /** What would stand idle until then, if the trays were drained now. */
  idleGpuHours: number;
  gpus: number;
  isEmpty: boolean;
  /** Some user has no time limit, so its end is guessed from its age. */
  isGuess: boolean;
}

/** A user without a limit is assumed to stay as long again, plus an hour. One past its limit, as long again over it. */
export function leavesAt({ start, end }: Stay, now: number): number {
  if (end === undefined) return now + Math.max(0, now - start) + HOUR;
  return end >= now ? end : now + (now - end);
}

export function forecastOf(trays: readonly TrayUse[], now: number): Forecast {
  let freeAt = now;
  let gpus = 0;
  let busyGpuMs = 0;
  let isEmpty = true;
  let isGuess = false;
  for (const tray of trays) {
    let trayFreeAt = now;
    let usedGpuMs = 0;
    for (const user of tray.users) {
      const end = leavesAt(user, now);
      trayFreeAt = Math.max(trayFreeAt, end);
      usedGpuMs += (user.gpus ?? tray.gpus) * (end - now);
      isEmpty = false;
      isGuess ||= user.end === undefined;
    }
    // Users that share a tray may each count as having all of it.
    busyGpuMs += Math.min(usedGpuMs, tray.gpus * (trayFreeAt - now));
    freeAt = Math.max(freeAt, trayFreeAt);
    gpus += tray.gpus;
  }
  return { freeAt, idleGpuHours: (gpus * (freeAt - now) - busyGpuMs) / HOUR, gpus, isEmpty, isGuess };
}
