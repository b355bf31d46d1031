// What the site's calendar and its budgets per group say to a request before it is accepted.
import { calendarFor } from '../app/calendar.js';
import { NEVER_OPEN } from '../core/calendar/aim.js';
import { Refusal } from '../core/refusal.js';
import type { Request } from '../core/request/request.js';
import { describeMisfit, groupLimitsOf, type GroupLimits } from '../core/site/group-budgets.js';
import type { SiteNode } from '../core/site/node.js';
import type { Topology } from '../core/site/topology.js';
import { messageOf } from '../core/text.js';
import { siteTime } from '../drivers/clock.js';
import type { Backend } from './backend.js';

const knownLimits = new WeakMap<Topology, GroupLimits>();

function limitsOf({ groupBudgets }: Backend, topology: Topology): GroupLimits {
  const limits = knownLimits.get(topology) ?? groupLimitsOf(topology.nodes.values(), groupBudgets);
  knownLimits.set(topology, limits);
  return limits;
}

/** Refuses work that no window could ever admit. `subject` names it. */
export function checkCalendar(
  backend: Backend,
  topology: Topology,
  request: Pick<Request, 'ignoreWindows'>,
  impact: readonly { id: string }[],
  subject: string,
): void {
  let isEverOpen: boolean;
  try {
    const ids = impact.map(({ id }) => id);
    isEverOpen = Boolean(
      request.ignoreWindows ?? calendarFor(backend.calendar(), topology, ids).openTimeFrom(siteTime()),
    );
  } catch (error) {
    throw new Refusal('FAILED_PRECONDITION', messageOf(error));
  }
  if (!isEverOpen) throw new Refusal('FAILED_PRECONDITION', `scope: ${subject} could never begin, as ${NEVER_OPEN}`);
}

/** Why some group's budget could never fit these nodes, if it could not. */
export function groupMisfit(backend: Backend, topology: Topology, nodes: readonly SiteNode[]): string | undefined {
  return describeMisfit(nodes, limitsOf(backend, topology), topology.budgetsBy);
}

/** How many trays that disturb only themselves may go together, whatever their groups. */
export function smallestGroupLimit(backend: Backend, topology: Topology): number {
  return [...limitsOf(backend, topology).values()].reduce((least, { limit }) => Math.min(least, limit), Infinity);
}
