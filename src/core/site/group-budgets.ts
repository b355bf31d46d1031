// Budgets per group, as the inventory gives them their sizes.
import { budgetKeyOf, groupKeyOf, type BudgetGroup } from '../ledger/groups.js';
import { count } from '../text.js';
import { budgetLimit, type Budget } from './budget.js';
import { valueIn } from './labels.js';
import type { SiteNode } from './node.js';

export interface GroupBudget {
  by: string;
  maxUnavailable: Budget;
}

/** By the key of each group. */
export type GroupLimits = ReadonlyMap<string, BudgetGroup & { limit: number }>;

/** Trays without a value are one group. */
export function budgetGroupsOf(node: SiteNode, budgetsBy: readonly string[] = []): BudgetGroup[] | undefined {
  const isCounted = node.kind === 'compute' && budgetsBy.length > 0;
  return isCounted ? budgetsBy.map((by) => ({ by, value: valueIn(node, by) })) : undefined;
}

export function describeGroup({ by, value }: BudgetGroup): string {
  return value ? `${by} ${value}` : `the group with no ${by}`;
}

export function groupLimitsOf(nodes: Iterable<SiteNode>, budgets: readonly GroupBudget[]): GroupLimits {
  const all = budgets.length > 0 ? [...nodes] : [];
  return new Map(
    budgets.flatMap(({ by, maxUnavailable }) =>
      [...traysPerGroup(all, [by])].map(
        ([key, { group, trays }]) => [key, { ...group, limit: budgetLimit(maxUnavailable, trays) }] as const,
      ),
    ),
  );
}

/** As the ledger keeps them. Most groups of a budget have one limit, and only the others are named. */
export function briefLimits(limits: GroupLimits): Record<string, number> {
  const brief: Record<string, number> = {};
  for (const [key, { by, limit }] of limits) {
    if ((brief[budgetKeyOf(by)] ??= limit) !== limit) brief[key] = limit;
  }
  return brief;
}

/** Why these nodes could never be out of service together, if they could not. */
export function describeMisfit(
  nodes: readonly SiteNode[],
  limits: GroupLimits,
  budgetsBy: readonly string[] = [],
): string | undefined {
  for (const [key, { group, trays }] of traysPerGroup(nodes, budgetsBy)) {
    const { limit = Infinity } = limits.get(key) ?? {};
    if (trays > limit)
      return `takes out ${count(trays, 'tray')} of ${describeGroup(group)}, whose budget allows ${limit}`;
  }
  return undefined;
}

export function traysPerGroup(
  nodes: readonly SiteNode[],
  budgetsBy: readonly string[],
): Map<string, { group: BudgetGroup; trays: number }> {
  const groups = new Map<string, { group: BudgetGroup; trays: number }>();
  for (const group of nodes.flatMap((node) => budgetGroupsOf(node, budgetsBy) ?? [])) {
    const key = groupKeyOf(group);
    groups.set(key, { group, trays: (groups.get(key)?.trays ?? 0) + 1 });
  }
  return groups;
}
