// News of operations and rollouts.
import type { WorkflowExecutionInfo } from '@temporalio/client';
import pMap from 'p-map';
import type { Drivers } from '../../app/drivers.js';
import { progressQuery } from '../../app/messages/rollout.js';
import { ORIGIN_KEY, STATE_KEY, type Memo } from '../../app/messages/listing.js';
import {
  describeRun,
  endedAbruptly,
  findRun,
  inputOf,
  isRunning,
  listAll,
  neverRan,
  readRecord,
  type Run,
} from '../../app/runs.js';
import { askGuards } from '../../app/site-reads.js';
import { operationIdFor } from '../../app/start-operation.js';
import { operationIdOf, shortRunId } from '../../core/names.js';
import { byNeedToTell, type EndedWork } from '../../core/notices/backlog.js';
import { dueOf, noticeOfRollout, noticesOfOperation, overdueNotice } from '../../core/notices/events.js';
import type { Notice } from '../../core/notices/notice.js';
import type { OperationInput } from '../../core/operation/input.js';
import { newRecord, type OperationRecord } from '../../core/operation/record.js';
import type { RolloutInput } from '../../core/rollout/input.js';
import { isFailing, newRolloutRecord, unitsThat, type RolloutRecord } from '../../core/rollout/record.js';
import { reportsOn } from '../../core/site/guarding.js';
import { clip, messageOf } from '../../core/text.js';
import { siteTime } from '../../drivers/clock.js';
import { log } from '../../drivers/log.js';
import type { Outbox } from './outbox.js';

const WORK = "WorkflowType IN ('maintenance', 'recovery', 'rollout')";
const ENDED = 'ended';
const USERS_NAMED = 200;
const UNITS_NAMED = 10;
const NODES_NAMED = 2500;
/** Reading an ended run replays it. So a backlog is read over many rounds, and delays no news. */
const ENDED_PER_ROUND = 40;

/**
 * Looks at open work, and at what has ended since a time. Returns whether all that has ended was read. It keeps in
 * `toldToTheEnd` the short ids of the ended runs that have no more news.
 */
export function createWorkWatch(
  drivers: Drivers,
  outbox: Outbox,
  toldToTheEnd: Set<string>,
): (since: number) => Promise<boolean> {
  const { temporal } = drivers;
  /** How each open run stood when all its news was posted. One that has not moved since is not asked again. */
  let told = new Map<string, string>();
  const unreadableAt = new Map<string, number>();
  const standingOf = (run: Run): EndedWork => ({ state: stateOf(run), unreadableAt: unreadableAt.get(run.runId) });

  async function look(listed: WorkflowExecutionInfo, before: string | undefined): Promise<string | undefined> {
    const id = operationIdOf(listed.workflowId);
    const due = overdueBy(listed);
    const run = await (listed.type === 'rollout' ? describeRun(temporal, listed.workflowId) : findRun(temporal, id));
    if (!run || run.status.name === 'CONTINUED_AS_NEW') return undefined;
    // A recovery, or a reset run, is listed by itself.
    if (run.runId !== listed.runId) return stampOf(listed, due);
    if (stampOf(run, due) !== before)
      await (run.type === 'rollout' ? tellOfRollout : tellOfOperation)(drivers, outbox, run, due);
    return stampOf(run, due);
  }

  return async (since) => {
    const started = outbox.wants('overdue') || outbox.wants('booked') ? '' : ` AND ${STATE_KEY.name} != 'Scheduled'`;
    const closed = `ExecutionStatus != 'ContinuedAsNew' AND CloseTime >= '${new Date(since).toISOString()}'`;
    const lists = [`${WORK} AND ExecutionStatus = 'Running'${started}`, `${WORK} AND ${closed}`];
    const [open = [], ended = []] = await outbox.inTime(() =>
      Promise.all(lists.map((query) => listAll(temporal, query))),
    );
    const stillListed = new Set([...open, ...ended].map(({ runId }) => shortRunId(runId)));
    for (const id of toldToTheEnd) if (!stillListed.has(id)) toldToTheEnd.delete(id);
    const isUntold = ({ runId }: Run): boolean => !toldToTheEnd.has(shortRunId(runId));
    const backlog = ended.filter(isUntold).sort((a, b) => byNeedToTell(standingOf(a), standingOf(b)));
    if (backlog.length === 0) unreadableAt.clear();

    const now = new Map<string, string>();
    const attempt = async (run: WorkflowExecutionInfo): Promise<void> => {
      const stamp = await outbox
        .inTime(() => look(run, told.get(run.runId)))
        .catch((error: unknown) => void log.warn(`cannot read ${run.workflowId} for notices: ${messageOf(error)}`));
      if (stamp === ENDED) toldToTheEnd.add(shortRunId(run.runId));
      else if (stamp) now.set(run.runId, stamp);
      else if (!isRunning(run)) unreadableAt.set(run.runId, siteTime());
    };
    const hasBooked = (run: Run): unknown =>
      (run.memo as Memo | undefined)?.audit?.some(({ action }) => action === 'book');
    const moving = open.filter((run) => stateOf(run) !== 'Scheduled' || overdueBy(run) || hasBooked(run));
    await pMap([...moving, ...backlog.slice(0, ENDED_PER_ROUND)], attempt, { concurrency: 8 });
    told = now;
    return !backlog.some(isUntold);
  };
}

type Due = ReturnType<typeof dueOf>;

function stateOf(run: Run): string {
  return run.typedSearchAttributes.get(STATE_KEY) ?? '';
}

function stampOf(run: Run, due: Due): string {
  return isRunning(run) ? `${run.historyLength} ${due?.at}` : ENDED;
}

/** A rollout is late for all its units. */
function overdueBy(run: Run): Due {
  const [accepted] = (run.memo as Memo | undefined)?.audit ?? [];
  if (!accepted || !isRunning(run) || run.typedSearchAttributes.get(ORIGIN_KEY)?.startsWith('rollout '))
    return undefined;
  const due = dueOf(accepted, stateOf(run));
  return due && due.at <= siteTime() ? due : undefined;
}

async function tellOfOperation(drivers: Drivers, outbox: Outbox, run: Run, due: Due): Promise<void> {
  let record: OperationRecord | undefined = await readRecord(drivers.temporal, run);
  if (endedAbruptly(run)) {
    // One that had started has a recovery, which speaks for it.
    if (stateOf(run) !== 'Scheduled') return;
    record ??= newRecord(await inputOf<OperationInput>(drivers.temporal, run.workflowId));
    const changedAt = Number(run.closeTime);
    record = { ...record, state: 'Failed', reason: 'its workflow was terminated before it started', changedAt };
  }
  if (!record) return;
  const known = record;
  for (const notice of noticesOfOperation(known)) {
    const isForTenants = notice.type === 'booked' || notice.type === 'draining';
    await outbox.post(notice, isForTenants ? () => tenantsOf(drivers, known, notice, run) : undefined);
  }
  const { id, summary, reason } = known;
  const nodes = known.nodes.flatMap(({ id, hostname, target }) => (target ? { id, hostname } : []));
  if (due) await outbox.post(overdueNotice({ subject: 'operation', id, summary, reason, nodes }, due));
}

/** Who is on the nodes now, and how long they have. */
async function tenantsOf(
  { guards, temporal }: Drivers,
  record: OperationRecord,
  notice: Notice,
  run: Run,
): Promise<Partial<Notice>> {
  const ids = new Set(notice.nodes.map(({ id }) => id));
  const nodes = record.nodes.filter(({ id, phase }) => ids.has(id) && phase === notice.type);
  if (nodes.length === 0) return { users: [] };
  const answers = await askGuards(guards, record.id, nodes);
  const users = nodes.flatMap(({ id, note }) => {
    const found = reportsOn(id, answers).flatMap(({ users, blocker }) =>
      users?.length ? users.map(({ id, owner }) => (owner ? `${id} of ${owner}` : id)) : (blocker ?? []),
    );
    return found.length > 0 ? found : (note ?? []);
  });
  // It may still be placing its marks, and then it has not said yet when the grace ends.
  const isUnsaid = notice.type === 'draining' && notice.until === undefined && run.type === 'maintenance';
  const until = isUnsaid
    ? notice.at + (await inputOf<OperationInput>(temporal, run.workflowId)).timings.graceMs
    : notice.until;
  return { users: [...new Set(users)].slice(0, USERS_NAMED).map((user) => clip(user, 300)), until };
}

async function tellOfRollout(drivers: Drivers, outbox: Outbox, run: Run, due: Due): Promise<void> {
  const { temporal } = drivers;
  const id = operationIdOf(run.workflowId);
  const { summary = '' }: Memo = run.memo ?? {};
  const answer = await temporal.workflow
    .getHandle(run.workflowId, run.runId)
    .query(progressQuery)
    .catch((error: unknown) => (neverRan(error) ? null : Promise.reject(error)));
  const last = answer ?? newRolloutRecord(await inputOf<RolloutInput>(temporal, run.workflowId));
  const ending = { state: 'Failed', reason: 'its workflow was terminated', changedAt: Number(run.closeTime) } as const;
  const record = endedAbruptly(run) ? { ...last, ...ending } : last;
  const notice = noticeOfRollout(id, summary, record);
  if (notice) await outbox.post(notice, async () => ({ nodes: await troubledNodes(drivers, id, record) }));
  if (due) await outbox.post(overdueNotice({ subject: 'rollout', id, summary, reason: record.reason, nodes: [] }, due));
}

async function troubledNodes({ temporal }: Drivers, id: string, record: RolloutRecord): Promise<Notice['nodes']> {
  if (record.soak?.found) return record.soak.found.nodes.map(({ id, hostname }) => ({ id, hostname }));
  const reads = unitsThat(record, isFailing)
    .slice(0, UNITS_NAMED)
    .map(async (unit) => {
      const run = await findRun(temporal, operationIdFor(id, { unit, attempt: record.units[unit]?.attempt }));
      // A stopped rollout must be told of even if one of its operations is stuck.
      const read =
        run && (await temporal.withDeadline(Date.now() + 5000, () => readRecord(temporal, run)).catch(() => undefined));
      const faulty = read?.nodes.filter(({ phase, causes }) => phase === 'held' || causes.length > 0) ?? [];
      return faulty.length > 0 ? faulty : (read?.nodes.filter(({ target }) => target) ?? []);
    });
  return (await Promise.all(reads))
    .flat()
    .slice(0, NODES_NAMED)
    .map(({ id, hostname }) => ({ id, hostname }));
}
