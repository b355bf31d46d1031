// The site's calendar, read afresh, as it applies to some nodes.
import { calendarOf, closedAt, missedOpening, type NodesCalendar } from '../core/calendar/aim.js';
import { windowsFor, type Calendar } from '../core/calendar/calendar.js';
import type { Closed } from '../core/calendar/closed.js';
import { workflowIdOf } from '../core/names.js';
import type { OperationInput } from '../core/operation/input.js';
import { describeWhere, isWhere } from '../core/site/labels.js';
import type { Topology } from '../core/site/topology.js';
import { siteTime } from '../drivers/clock.js';
import type { Drivers } from './drivers.js';
import { inputOf } from './runs.js';

export function calendarFor(calendar: Calendar, topology: Topology, ids: readonly string[]): NodesCalendar {
  checkWindows(calendar, topology);
  return calendarOf(
    windowsFor(
      calendar,
      ids.flatMap((id) => topology.nodes.get(id) ?? []),
    ),
    calendar.freezes,
  );
}

/** A misspelt `where` would leave the nodes that were meant with no window at all, and so always open. */
export function checkWindows({ windows }: Calendar, { nodes }: Topology): void {
  for (const [at, { where }] of windows.entries()) {
    let isMatched = !where;
    for (const node of isMatched ? [] : nodes.values()) if ((isMatched = isWhere(node, where ?? {}))) break;
    if (!isMatched) throw new Error(`windows[${at}].where in the site file: no node has ${describeWhere(where ?? {})}`);
  }
}

/** While the inventory cannot be read only freezes count, as the first change checks it all. */
async function readCalendar(drivers: Drivers, ids: readonly string[]): Promise<NodesCalendar> {
  const calendar = drivers.calendar();
  const read = async (): Promise<NodesCalendar> => calendarFor(calendar, await drivers.inventory.topology(), ids);
  const onlyFreezes = calendarOf([], calendar.freezes);
  return calendar.windows.length > 0 ? read().catch(() => onlyFreezes) : onlyFreezes;
}

/** For a drain or a booking. */
export async function findMissedOpening(
  drivers: Drivers,
  ids: readonly string[],
  aimAt: number | undefined,
): Promise<Closed | undefined> {
  return aimAt === undefined ? undefined : missedOpening(await readCalendar(drivers, ids), aimAt, siteTime());
}

/** Returns how to read the calendar that an operation's price obeys. Its request is read once, if there is a calendar. */
export function ownCalendar(drivers: Drivers, operationId: string): () => Promise<NodesCalendar | undefined> {
  let input: OperationInput | undefined;
  return async () => {
    const { windows, freezes } = drivers.calendar();
    if (windows.length + freezes.length === 0) return undefined;
    input ??= await inputOf<OperationInput>(drivers.temporal, workflowIdOf(operationId));
    const ids = input.impact.map(({ id }) => id);
    return input.request.ignoreWindows ? undefined : readCalendar(drivers, ids);
  };
}

export function requireOpenCalendar(drivers: Drivers, topology: Topology, ids: readonly string[]): void {
  drivers.requireSiteFile();
  const closed = closedAt(calendarFor(drivers.calendar(), topology, ids), siteTime());
  if (closed) throw new Error(closed.why);
}
