// The site's calendar and budgets per group, as a rehearsal meets them.
import { createCalendars, type NodesCalendar } from '../core/calendar/aim.js';
import type { Calendar } from '../core/calendar/calendar.js';
import { describeMisfit, groupLimitsOf, traysPerGroup, type GroupBudget } from '../core/site/group-budgets.js';
import type { SiteNode } from '../core/site/node.js';
import type { Topology } from '../core/site/topology.js';

export interface SiteLimits {
  calendar: Calendar;
  groupBudgets: readonly GroupBudget[];
  graceMs: number;
  /** The real time at which the rollout would begin. */
  beginsAt: number;
}

export interface DomainLimits {
  groups: { key: string; trays: number; limit: number }[];
  calendar?: NodesCalendar;
  graceMs: number;
}

/** One for each domain. Throws if some domain could never be updated. */
export function limitsOf(topology: Topology, domains: readonly SiteNode[][], site: SiteLimits): DomainLimits[] {
  const { groupBudgets, graceMs, beginsAt } = site;
  const limits = groupLimitsOf(topology.nodes.values(), groupBudgets);
  const budgetsBy = groupBudgets.map(({ by }) => by);
  const calendarFor = createCalendars(site.calendar);
  return domains.map((nodes) => {
    const calendar = calendarFor(nodes);
    const problem =
      !calendar || calendar.openTimeFrom(beginsAt)
        ? describeMisfit(nodes, limits, budgetsBy)
        : 'is in windows that never overlap';
    if (problem) throw new Error(`the domain of ${nodes[0]?.id} ${problem}`);
    const groups = [...traysPerGroup(nodes, budgetsBy)].map(([key, { trays }]) => ({
      key,
      trays,
      limit: limits.get(key)?.limit ?? Infinity,
    }));
    return { groups, calendar, graceMs };
  });
}
