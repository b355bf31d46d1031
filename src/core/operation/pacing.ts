/**
 * How long a wait keeps mere progress to itself. Each report adds to the workflow's history, so the time doubles with
 * every megabyte or thousand events: a small operation is always fresh, and the largest can wait for days in 20 MB.
 * A wait that is over reports at once.
 */
export function quietMs(historyBytes: number, historyEvents: number): number {
  return Math.round(100 * 2 ** Math.min(24, Math.max(historyBytes / 1_000_000, historyEvents / 1000)));
}

/** How soon to repeat a request that has not worked yet: at the poll interval at first, then ever more slowly. */
export function repeatAfterMs(pollMs: number, waitedMs: number): number {
  return Math.round(Math.max(pollMs, waitedMs / 10));
}

/** Polls start fast, as most waits are short, and back off to the site's interval. */
export function pollAfterMs(pollMs: number, waitedMs: number): number {
  return Math.min(pollMs, 25 + waitedMs / 2);
}

/** Behind thousands of claims there is no hurry, and asking often would take the workers from those that can run. */
export function askAgainAfterMs(claimsAhead: number, timesTurnedAway: number): number {
  return Math.min(Math.max(2000, 50 * claimsAhead) * 2 ** timesTurnedAway, 600_000);
}

/** Past this, another round of work could take the history to Temporal's limit, which would terminate the workflow. */
export const HISTORY_LIMIT = { bytes: 30_000_000, events: 30_000 };
