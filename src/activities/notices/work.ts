// News of operations and rollouts, from the record.

import pMap from 'p-map';
import type { Drivers } from '../../app/drivers.js';
import { inputOf } from '../../app/runs.js';
import { askGuards } from '../../app/site-reads.js';
import { operationIdFor } from '../../core/ids.js';
import { workflowIdOf } from '../../core/names.js';
import { noticeOfRollout, noticesOfOperation, overdueNotice } from '../../core/notices/events.js';
import type { Notice } from '../../core/notices/notice.js';
import type { OperationInput } from '../../core/operation/input.js';
import { dueIn } from '../../core/record/listing.js';
import { nodesOf, type OperationStory, type RolloutStory, type Story } from '../../core/record/story.js';
import { isFailing, unitsThat } from '../../core/rollout/record.js';
import { reportsOn } from '../../core/site/guarding.js';
import { clip, messageOf } from '../../core/text.js';
import { siteTime } from '../../drivers/clock.js';
import { log } from '../../drivers/log.js';
import type { Listed } from '../../store/lists.js';
import type { Outbox } from './outbox.js';

const USERS_NAMED = 200;
const UNITS_NAMED = 10;
const NODES_NAMED = 2500;
/** A backlog is told over many rounds, so that it delays no news. */
const ENDED_PER_ROUND = 200;

/** Looks at open work, and at what has ended since a time. Returns whether all that has ended has been told of. */
export function createWorkWatch(drivers: Drivers, outbox: Outbox): (since: number) => Promise<boolean> {
  const { store } = drivers;
  /** How each story stood when all its news was posted. */
  let told = new Map<string, string>();
  const stampOf = ({ eventCount, dueAt = Infinity }: Listed): string => `${eventCount} ${dueAt <= siteTime()}`;
  const isGoodNews = ({ state }: Listed): boolean => state === 'Completed' || state === 'Cancelled';

  async function tell(work: Listed): Promise<void> {
    const { story, historyLength = 0 } = (await store.load(work.id)) ?? {};
    // Temporal's list gives a state before the workflow has given its reason.
    if (story && (historyLength > 0 || story.ending || work.state === 'Scheduled'))
      await tellOf(drivers, outbox, story);
    told.set(work.id, stampOf(work));
  }

  return async (since) => {
    const all = await store.list({ since });
    told = new Map(all.map(({ id }) => [id, told.get(id) ?? '']));
    const isUntold = (work: Listed): boolean => told.get(work.id) !== stampOf(work);
    const news = all.filter((work) => isUntold(work) && !work.isUnread);
    await pMap(
      [...news.filter((work) => !isGoodNews(work)), ...news.filter(isGoodNews).slice(-ENDED_PER_ROUND)],
      (work) => tell(work).catch((error: unknown) => log.warn(`cannot tell of ${work.id}: ${messageOf(error)}`)),
      { concurrency: 8 },
    );
    return !all.some((work) => work.isUnread || (work.endedAt !== undefined && isUntold(work)));
  };
}

async function tellOf(drivers: Drivers, outbox: Outbox, story: Story): Promise<void> {
  const { id, subject, summary, record } = story;
  if (story.subject === 'rollout') {
    const notice = noticeOfRollout(id, summary, story.record);
    if (notice) await outbox.post(notice, async () => ({ nodes: await troubledNodes(drivers, story) }));
  } else {
    for (const notice of noticesOfOperation(story.record)) {
      const isForTenants = notice.type === 'booked' || notice.type === 'draining';
      await outbox.post(notice, isForTenants ? () => tenantsOf(drivers, outbox, story, notice) : undefined);
    }
  }
  const due = dueIn(story);
  const nodes = nodesOf(story).flatMap(({ id, hostname, target }) => (target ? { id, hostname } : []));
  if (due && due.at <= siteTime())
    await outbox.post(overdueNotice({ subject, id, summary, reason: record.reason, nodes }, due));
}

/** Who is on the nodes now, and how long they have. */
async function tenantsOf(
  { guards, temporal }: Drivers,
  outbox: Outbox,
  { id, record, isRecovered }: OperationStory,
  notice: Notice,
): Promise<Partial<Notice>> {
  const ids = new Set(notice.nodes.map((node) => node.id));
  const nodes = record.nodes.filter((node) => ids.has(node.id) && node.phase === notice.type);
  if (nodes.length === 0) return { users: notice.users ?? [] };
  const answers = await askGuards(guards, id, nodes);
  const users = nodes.flatMap((node) => {
    const found = reportsOn(node.id, answers).flatMap(({ users, blocker }) =>
      users?.length ? users.map(({ id, owner }) => (owner ? `${id} of ${owner}` : id)) : (blocker ?? []),
    );
    return found.length > 0 ? found : (node.note ?? []);
  });
  // It may still be placing its marks, and then it has not said yet when the grace ends.
  const isUnsaid = notice.type === 'draining' && notice.until === undefined && !isRecovered;
  const until = isUnsaid
    ? notice.at + (await outbox.inTime(() => inputOf<OperationInput>(temporal, workflowIdOf(id)))).timings.graceMs
    : notice.until;
  return { users: [...new Set(users)].slice(0, USERS_NAMED).map((user) => clip(user, 300)), until };
}

async function troubledNodes({ temporal, follower }: Drivers, { id, record }: RolloutStory): Promise<Notice['nodes']> {
  if (record.soak?.found) return record.soak.found.nodes.map(({ id, hostname }) => ({ id, hostname }));
  const reads = unitsThat(record, isFailing)
    .slice(0, UNITS_NAMED)
    .map(async (unit) => {
      const read = (): Promise<OperationStory | undefined> =>
        follower.readOperation(operationIdFor(id, { unit, attempt: record.units[unit]?.attempt }));
      // A stopped rollout must be told of even if one of its operations is stuck.
      const nodes = (await temporal.withDeadline(Date.now() + 5000, read).catch(() => undefined))?.record.nodes ?? [];
      const faulty = nodes.filter(({ phase, causes }) => phase === 'held' || causes.length > 0);
      return faulty.length > 0 ? faulty : nodes.filter(({ target }) => target);
    });
  return (await Promise.all(reads))
    .flat()
    .slice(0, NODES_NAMED)
    .map(({ id, hostname }) => ({ id, hostname }));
}
