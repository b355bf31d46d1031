import { checkWindows } from '../../app/calendar.js';
import type { SiteFile } from '../../config/site-file.js';
import { describeOpeningOf, nextOpeningOf } from '../../core/calendar/calendar.js';
import { describeMisfit, groupLimitsOf } from '../../core/site/group-budgets.js';
import { describeWhere } from '../../core/site/labels.js';
import type { Topology } from '../../core/site/topology.js';
import { count, messageOf, someOf } from '../../core/text.js';
import { failure, ok, warning, type Finding } from './finding.js';

export function checkCalendar(file: SiteFile, topology: Topology): Finding[] {
  try {
    checkWindows(file, topology);
  } catch (error) {
    return [{ check: 'windows', ...failure(messageOf(error), 'correct it; "mnme nodes --json" shows the labels') }];
  }
  const now = Date.now();
  const windows = file.windows.map((window) => {
    const next = nextOpeningOf(window, now);
    const when =
      next.from <= now
        ? `work may begin until ${new Date(next.until).toISOString()}`
        : `the ${describeOpeningOf(next)}`;
    return { check: 'window', ...ok(`${window.where ? describeWhere(window.where) : 'all nodes'}: ${when}`) };
  });
  const freezes = file.freezes
    .filter(({ to }) => to > now)
    .map(({ from, to, reason }) => ({
      check: 'freeze',
      ...ok(`${new Date(from).toISOString()} to ${new Date(to).toISOString()}: ${reason}`),
    }));
  return [...windows, ...freezes];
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
