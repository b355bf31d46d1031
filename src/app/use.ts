// From the guards' answers to who is on some trays, for plans, operations and rollouts.
import { forecastOf } from '../core/drain/forecast.js';
import { trayUseOf } from '../core/drain/tray-use.js';
import type { Use } from '../core/drain/weigh.js';
import { LIMITS } from '../core/limits.js';
import type { GuardReport } from '../core/site/guard-report.js';
import { reportsOn, withKnownGpus, type GuardAnswer, type SiteHealth } from '../core/site/guarding.js';
import { blockingAlerts } from '../core/site/health.js';
import type { NodeRef } from '../core/site/node.js';
import { clip } from '../core/text.js';
import type { Guard } from '../drivers/guards/guard.js';
import { traysAmong } from '../drivers/guards/names.js';

/** When this process first saw each tray's present users. It stands in for a start that the guard does not give. */
const sightings = new WeakMap<readonly Guard[], Map<string, { users: string; since: number }>>();

/** `answers` has one for each of the site's `guards`, in their order. */
export function useOf(
  guards: readonly Guard[],
  answers: readonly GuardAnswer[],
  nodes: readonly NodeRef[],
  gpusPerTray: number,
  now: number,
): Use {
  const seen = sightings.get(guards) ?? new Map<string, { users: string; since: number }>();
  sightings.set(guards, seen);
  const trays = withKnownGpus(traysAmong(nodes), answers);
  let last: { freeAt: number; user?: string } = { freeAt: -Infinity };

  const uses = trays.map(({ id, gpus = gpusPerTray }) => {
    const reports = reportsOn(id, answers);
    const users = reports.flatMap(({ guard, blocker }) => (blocker ? `${guard}: ${blocker}` : [])).join('; ');
    const earlier = seen.get(id);
    const since = earlier?.users === users ? earlier.since : now;
    const use = trayUseOf(reports, gpus, since);
    if (use.users.length === 0) return (seen.delete(id), use);
    seen.set(id, { users, since });
    const { freeAt } = forecastOf([use], now);
    if (freeAt > last.freeAt) last = { freeAt, user: clip(users, LIMITS.detailLength) || undefined };
    return use;
  });

  const reportsOf = (answer?: GuardAnswer): GuardReport[] =>
    answer && 'reports' in answer ? trays.flatMap(({ id }) => answer.reports.get(id) ?? []) : [];
  const books = guards.map((guard, at) => ({ can: guard.book !== undefined, reports: reportsOf(answers[at]) }));
  const canBook =
    books.some(({ can, reports }) => can && reports.length > 0) &&
    books.every(({ can, reports }) => can || trayUseOf(reports, gpusPerTray, now).users.length === 0);
  return { trays: uses, canBook, lastUser: last.user };
}

/** Trays with an alert or another operation's mark may look cheap, and would only stand in the queue. */
export function isBlocked(
  nodes: readonly NodeRef[],
  { alerts, answers }: SiteHealth,
  ignored: readonly string[],
): boolean {
  return nodes.some(
    ({ id }) =>
      blockingAlerts(alerts.get(id) ?? [], ignored).length > 0 ||
      reportsOn(id, answers).some(({ operations }) => operations?.length),
  );
}
