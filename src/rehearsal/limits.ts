// The site's calendar and budgets per group, as a rehearsal meets them.
import { aimDrain, closedAt, type NodesCalendar } from '../core/calendar/aim.js';
import { nextOpenTime, windowsFor, type Calendar, type OpenTime } from '../core/calendar/calendar.js';
import { describeMisfit, groupLimitsOf, traysPerGroup, type GroupBudget } from '../core/site/group-budgets.js';
import type { SiteNode } from '../core/site/node.js';
import type { Topology } from '../core/site/topology.js';
import type { Tray } from './pool.js';

export interface SiteLimits {
  calendar: Calendar;
  groupBudgets: readonly GroupBudget[];
  graceMs: number;
  /** The real time at which the rollout would begin. */
  beginsAt: number;
}

export interface DomainLimits {
  groups: { key: string; trays: number; limit: number }[];
  mayDrain(trays: readonly Tray[], now: number, startedAt: number): boolean;
  mayWork(sinceStartMs: number): boolean;
}

/** One for each domain. Throws if some domain could never be updated. */
export function limitsOf(topology: Topology, domains: readonly SiteNode[][], site: SiteLimits): DomainLimits[] {
  const { calendar, groupBudgets, graceMs, beginsAt } = site;
  const limits = groupLimitsOf(topology.nodes.values(), groupBudgets);
  const budgetsBy = groupBudgets.map(({ by }) => by);
  return domains.map((nodes) => {
    const own = remembering(calendar, nodes, beginsAt);
    const problem = own.openTimeFrom(beginsAt)
      ? describeMisfit(nodes, limits, budgetsBy)
      : 'is in windows that never overlap';
    if (problem) throw new Error(`the domain of ${nodes[0]?.id} ${problem}`);
    return {
      groups: [...traysPerGroup(nodes, budgetsBy)].map(([key, { trays }]) => ({
        key,
        trays,
        limit: limits.get(key)?.limit ?? Infinity,
      })),
      mayDrain(trays, now, startedAt) {
        const shift = beginsAt - startedAt;
        const usersEnd = trays.flatMap(({ users }) => users.map(({ end }) => end && end + shift));
        return 'aimAt' in aimDrain(own, { usersEnd, graceMs, isPatient: true }, now + shift);
      },
      mayWork: (sinceStartMs) => !closedAt(own, beginsAt + sinceStartMs),
    };
  });
}

/** A rehearsal asks at every tick, and time zones are slow. */
function remembering(calendar: Calendar, nodes: readonly SiteNode[], beginsAt: number): NodesCalendar {
  const sets = windowsFor(calendar, nodes);
  const known: OpenTime[] = [];
  const openTimeFrom = (time: number): OpenTime | undefined => {
    while ((known.at(-1)?.until ?? -Infinity) <= time) {
      const next = nextOpenTime(sets, calendar.freezes, known.at(-1)?.until ?? beginsAt);
      if (!next) return undefined;
      known.push(next);
    }
    const open = known[known.findLastIndex(({ until }) => until <= time) + 1];
    return open && open.from < time ? { from: time, until: open.until } : open;
  };
  return { openTimeFrom, freezes: calendar.freezes };
}
