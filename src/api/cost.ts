// What maintenance cost over a period, from the record alone.

import { setImmediate } from 'node:timers/promises';
import { CostSum, type CostQuestion } from '../core/record/cost.js';
import { Refusal } from '../core/refusal.js';
import type { SiteNode } from '../core/site/node.js';
import { count } from '../core/text.js';
import { siteTime } from '../drivers/clock.js';
import type { CostReport, GetCostReportRequest } from '../gen/mnme/v1/maintenance.js';
import type { Cursor } from '../store/lists.js';
import type { Backend } from './backend.js';
import { sinceFrom } from './from-wire.js';
import { FRESH_MS, readCoverage } from './lists.js';
import { orUnavailable } from './service.js';

/** Other calls are answered between two pages. */
const PAGE = 500;

export async function reportCost(backend: Backend, request: GetCostReportRequest): Promise<CostReport> {
  const { store, follower, gpusPerTray } = backend;
  const since = sinceFrom(request) ?? 0;
  const until = Math.min(siteTime(), Number(request.until ?? Infinity));
  if (!(since <= until)) throw new Refusal('INVALID_ARGUMENT', 'since: must not be later than until, or than now');
  const groupOf = request.by ? await grouping(backend, request.by) : undefined;

  const filter = { subject: 'operation', since, until } as const;
  const countUnread = (): Promise<number> => store.count({ ...filter, isUnread: true });
  if (follower.whyBehind() || (await countUnread()) > 0) await follower.catchUp(FRESH_MS);
  const [coverage, unread] = [await readCoverage(backend), await countUnread()];
  if (unread > 0) coverage.behind ||= `it has yet to read ${count(unread, 'ended operation')}`;

  const sum = new CostSum({ since, until, gpusPerTray, groupOf });
  let after: Cursor | undefined;
  do {
    const operations = await store.listStays(filter, { limit: PAGE, after });
    for (const operation of operations) sum.add(operation);
    after = operations[PAGE - 1]?.cursor;
    await setImmediate();
  } while (after);
  const { states, total, groups } = sum.result();
  return {
    since: new Date(since),
    until: new Date(until),
    states: Object.fromEntries(states),
    total,
    groups,
    coverage,
  };
}

/** By the inventory as it is today. */
async function grouping({ inventory }: Backend, name: string): Promise<CostQuestion['groupOf']> {
  const { nodes } = await orUnavailable(inventory.topology());
  const labelsOf = ({ rack = '', domain = '', labels }: SiteNode): Map<string, string> =>
    new Map(Object.entries({ ...labels, rack, nvlink_domain: domain }));
  const [groups, known] = [new Map<string, string>(), new Set<string>()];
  for (const node of nodes.values()) {
    const labels = labelsOf(node);
    for (const label of labels.keys()) known.add(label);
    groups.set(node.id, labels.get(name) ?? '');
  }
  if (!known.has(name))
    throw new Refusal(
      'INVALID_ARGUMENT',
      `by: the inventory has no label ${name.slice(0, 128)}; it has ${[...known].join(', ')}`,
    );
  return (id) => groups.get(id) ?? '';
}
