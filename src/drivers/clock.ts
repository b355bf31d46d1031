// The one clock. Whatever is compared with a calendar, a bookmark or a workflow's time takes its time from `siteTime`.

/** Temporal's time less this process's steady one, which no change of the host's clock moves. */
let offsetMs: number | undefined;

/** Temporal's time or, in a process that has not read it, the host's. */
export function siteTime(): number {
  return offsetMs === undefined ? Date.now() : Math.round(performance.now() + offsetMs);
}

/** Temporal's clock showed `at` at some moment between these two values of `performance.now()`. */
export interface ClockReading {
  at: number;
  from: number;
  to: number;
}

/** Of what the reading allows, it takes the nearest to what was believed. So a slow answer does not move a right clock. */
export function setClock({ at, from, to }: ClockReading): void {
  offsetMs = Math.min(Math.max(offsetMs ?? Date.now() - performance.now(), at - to), at - from);
}

/** Goes back to the host's clock. */
export function forgetClock(): void {
  offsetMs = undefined;
}

/** How far the host's clock is ahead of Temporal's. */
export function hostAheadMs(): number {
  return Date.now() - siteTime();
}
