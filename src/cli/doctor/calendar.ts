import { checkWindows } from '../../app/calendar.js';
import type { SiteFile } from '../../config/site-file.js';
import { describeOpeningOf, neverCloses, nextOpeningOf, type Opening } from '../../core/calendar/openings.js';
import { describeMisfit, groupLimitsOf } from '../../core/site/group-budgets.js';
import { describeWhere } from '../../core/site/labels.js';
import type { Topology } from '../../core/site/topology.js';
import { count, messageOf, someOf } from '../../core/text.js';
import { failure, ok, warning, type Finding, type Verdict } from './finding.js';

export function checkCalendar(file: SiteFile, topology: Topology): Finding[] {
  try {
    checkWindows(file, topology);
  } catch (error) {
    return [{ check: 'windows', ...failure(messageOf(error), 'correct it; "mnme nodes --json" shows the labels') }];
  }
  const now = Date.now();
  const wheres = new Map(file.windows.map(({ where = {} }) => [describeWhere(where), where]));
  const windows = [...wheres].map(([name, where]) => {
    const own = file.windows.filter((window) =>
      Object.entries(window.where ?? {}).every(([column, value]) => where[column] === value),
    );
    return { check: 'window', ...judgeOpening(name || 'all nodes', nextOpeningOf(own, now), now) };
  });
  const freezes = file.freezes
    .filter(({ to }) => to > now)
    .map(({ from, to, reason }) => ({
      check: 'freeze',
      ...ok(`${new Date(from).toISOString()} to ${new Date(to).toISOString()}: ${reason}`),
    }));
  return [...windows, ...freezes];
}

function judgeOpening(nodes: string, next: Opening | undefined, now: number): Verdict {
  if (!next) return warning(`${nodes}: no opening is as long as it needs`, 'lower needs, or lengthen the window');
  if (next.from > now) return ok(`${nodes}: the ${describeOpeningOf(next)}`);
  const when = neverCloses(next, now) ? 'at any time' : `until ${new Date(next.until).toISOString()}`;
  return ok(`${nodes}: work may begin ${when}`);
}

export function checkGroupBudgets({ budget }: SiteFile, { nodes, domains }: Topology): Finding[] {
  return budget.per.map((one) => {
    const limits = groupLimitsOf(nodes.values(), [one]);
    const misfits = [...domains].flatMap(([domain, members]) => {
      const misfit = describeMisfit(members, limits, [one.by]);
      return misfit ? `a switch of domain ${domain} ${misfit}` : [];
    });
    const verdict =
      misfits.length > 0
        ? warning(someOf(misfits, 3, '; '), 'raise its maxUnavailable, or such work is refused')
        : ok(count(limits.size, 'group'));
    return { check: `budget by ${one.by}`, ...verdict };
  });
}
