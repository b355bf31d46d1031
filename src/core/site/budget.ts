import { count } from '../text.js';
import type { Topology } from './topology.js';

export type Budget = { count: number } | { percent: number };

/** How many compute trays may be out of service. A percentage is rounded down, to at least one. */
export function budgetLimit(budget: Budget, trays: number): number {
  return 'count' in budget ? budget.count : Math.max(1, Math.floor((trays * budget.percent) / 100));
}

const trayCounts = new WeakMap<Topology, number>();

export function traysIn(topology: Topology): number {
  const trays =
    trayCounts.get(topology) ?? [...topology.nodes.values()].filter(({ kind }) => kind === 'compute').length;
  trayCounts.set(topology, trays);
  return trays;
}

export function traysLimit(budget: Budget | undefined, topology: Topology): number | undefined {
  return budget && budgetLimit(budget, traysIn(topology));
}

/** Why the site's budget could never fit this many trays, if it could not. */
export function describeOverBudget(trays: number, limit = Infinity): string | undefined {
  return trays > limit ? `takes out ${count(trays, 'tray')}, and budget.maxUnavailable allows ${limit}` : undefined;
}

/**
 * A large site takes long to read, and must not be read without rest. But no work starts after a count has failed, and
 * its time may only be that of a dead worker.
 */
export function restAfterCountMs(usualMs: number, { tookMs, failed }: { tookMs: number; failed: boolean }): number {
  return failed ? usualMs : Math.max(usualMs, Math.min(4 * tookMs, 300_000));
}
