export type Budget = { count: number } | { percent: number };

/** How many compute trays may be out of service. A percentage is rounded down, to at least one. */
export function budgetLimit(budget: Budget, trays: number): number {
  return 'count' in budget ? budget.count : Math.max(1, Math.floor((trays * budget.percent) / 100));
}
