import type { Submitted } from '../../activities/hardware.js';
import type { Submission } from '../../core/hardware.js';
import { conclude, isMeantToBeOff, isUpToDate } from '../../core/operation/causes.js';
import { refsOf, resultOf, takenOut, type NodeRecord, type Result } from '../../core/operation/record.js';
import {
  activityOf,
  giveUpOn,
  short,
  type Change,
  type Finding,
  type Observed,
  type Watch,
} from '../../core/operation/watch.js';
import { count } from '../../core/text.js';
import type { Brief } from '../messages.js';
import { waitUntilGuarded } from './guard.js';
import type { Operation } from './operation.js';
import { call, failureOf, observe, read, rest } from './steps.js';

const TITLE: Record<Change, string> = {
  firmware: 'Flash firmware',
  nvos: 'Install NVOS',
  'power-off': 'Power off',
  'power-on': 'Power on',
  nmx: 'Configure the fabric',
};

/** One change on its way through a set of nodes. */
interface Task {
  op: Operation;
  change: Change;
  /** Nodes on which it has certainly not started, with the reason if it was tried. */
  todo: Map<NodeRecord, string | undefined>;
  done: NodeRecord[];
}

/**
 * Makes one change on these nodes, and returns those where it succeeded. It is sent to a node again only when it
 * certainly did not start there.
 */
export async function change(op: Operation, what: Change, nodes: readonly NodeRecord[]): Promise<NodeRecord[]> {
  const task: Task = { op, change: what, todo: new Map(nodes.map((node) => [node, undefined])), done: [] };
  // Not even an abort leaves a tray half way through its restart.
  const interrupted = (): boolean => (what === 'power-on' ? op.isForced : op.stop !== undefined);
  let graceEnd: number | undefined;

  for (let restedMs = 0; task.todo.size > 0 && !interrupted();) {
    const before = await readBefore(task);
    if (task.todo.size === 0 || interrupted()) break;
    const submitted = before && (await submit(task));
    if (submitted === 'in-use') {
      graceEnd ??= Date.now() + op.timings.graceMs;
      if (!(await waitUntilGuarded(op, graceEnd, interrupted))) break;
    } else if (submitted) await follow(task, watchesOf(task, before, submitted));
    if (task.todo.size === 0) break;

    const [setback] = task.todo.values();
    if (restedMs >= op.timings.verifyTimeoutMs) {
      for (const [node, why] of task.todo)
        settle(task, node, { outcome: 'failed', detail: short(`it could not start: ${why}`) });
      break;
    }
    // Every refused request leaves a record in RMS for a day, and 10,000 of them block all its clients.
    const restMs = Math.min(Math.max(op.timings.rmsPollMs, restedMs), 300_000);
    op.say(`${activityOf(what)} has not started yet, and will be tried again: ${setback}`);
    await rest(restMs, 'Try RMS again', interrupted);
    restedMs += restMs;
  }

  if (what !== 'power-on') return task.done;
  for (const node of task.todo.keys()) settle(task, node, { outcome: 'failed', detail: 'it was left powered off' });
  return task.done;
}

/** Reads the nodes, and takes those that need no change off the list. Returns nothing if RMS cannot be asked. */
async function readBefore(task: Task): Promise<Map<string, Observed | undefined> | undefined> {
  const { op, change, todo } = task;
  const { work } = op.input;
  const subject = { ticket: op.ticket, change, fabrics: op.fabrics, brief: { work, guarded: [] } };
  const found = await read('readNodes', 'Read the nodes beforehand', {
    ...subject,
    ids: [...todo.keys()].map(({ id }) => id),
  });
  if ('error' in found) {
    for (const node of todo.keys()) todo.set(node, found.error);
    return undefined;
  }

  const before = new Map(found.nodes.map(({ id, observed }) => [id, observed]));
  const rejections = new Map(found.nodes.map(({ id, rejection }) => [id, rejection]));
  for (const node of [...todo.keys()]) {
    // RMS would accept the same manifest for a flash, and fail it later, leaving untouched nodes held.
    const rejection = rejections.get(node.id);
    if (rejection) settle(task, node, { outcome: 'failed', detail: rejection });
    const observed = before.get(node.id);
    const result = resultOf(node, activityOf(change));
    if (result && change !== 'power-on') result.before ??= observed?.version;
    if (observed?.matches !== 'fully') continue;
    const after = observed.version;
    if (change === 'power-off' && isMeantToBeOff(node))
      settle(task, node, { outcome: 'skipped', detail: 'it was off, and is left off' });
    else if (activityOf(change) === 'power') settle(task, node, { outcome: 'succeeded', after });
    else if (change === 'firmware' && !work.firmware?.force && isUpToDate(node, after))
      settle(task, node, { outcome: 'succeeded', after, detail: 'already up to date' });
  }
  return before;
}

/** Records the intent, then calls RMS, once. If the call itself is lost, nothing is known of any node. */
async function submit(task: Task): Promise<Submitted> {
  const { op, change, todo } = task;
  const nodes = [...todo.keys()];
  const ids = nodes.map(({ id }) => id);
  const summary = `${TITLE[change]} on ${count(nodes.length, 'node')}`;
  mark(task, nodes, 'running');
  op.move('updating', nodes);
  op.say(`${activityOf(change)}: asking RMS to start on ${count(nodes.length, 'node')}`);

  // RMS changes power one node at a time.
  const options = { summary, retry: { maximumAttempts: 1 }, startToCloseTimeout: 900_000 + 60_000 * nodes.length };
  const submitted = await call('submitChange', options, {
    ticket: op.ticket,
    change,
    ids,
    fabrics: op.fabrics,
    brief: briefOf(op),
  }).catch((failure: unknown): Submitted => {
    const error = short(failureOf(failure));
    return ids.map((id) => ({ id, kind: 'unknown', error }));
  });
  if (submitted === 'in-use') {
    for (const node of nodes) todo.set(node, 'a user came back');
    mark(task, nodes, 'pending');
    op.move('guarded', nodes);
  }
  return submitted;
}

function watchesOf(
  task: Task,
  before: Map<string, Observed | undefined>,
  submitted: (Submission & { id: string })[],
): Map<NodeRecord, Watch> {
  const { op, change, todo } = task;
  const nodes = new Map([...todo.keys()].map((node) => [node.id, node]));
  const watches = new Map<NodeRecord, Watch>();
  for (const submission of submitted) {
    const { id, kind } = submission;
    const node = nodes.get(id);
    if (!node) continue;
    const observed = before.get(id);
    const watch = (stage: Watch['stage'], jobId?: string): void => {
      todo.delete(node);
      const differed = observed?.matches === 'no' || activityOf(change) === 'power';
      watches.set(node, {
        id,
        kind: node.kind,
        stage,
        jobId,
        differed,
        before: change === 'nvos' ? observed?.version : undefined,
      });
    };
    op.record.touched ||= kind === 'started' || kind === 'done' || kind === 'failed' || kind === 'unknown';

    if (kind === 'started') {
      watch('job', submission.jobId);
      Object.assign(resultOf(node, activityOf(change)) ?? {}, { jobId: submission.jobId });
    } else if (kind === 'done') watch('verify');
    else if (kind === 'unknown') watch('lost');
    else if (kind === 'busy' && submission.jobId) watch('blocked', submission.jobId);
    else if (kind === 'refused' || kind === 'failed')
      settle(task, node, { outcome: 'failed', detail: submission.error });
    else putBack(task, node, submission.error);
  }
  return watches;
}

/** Sees every job to its end, and reads the result back. Only a forced release stops this. */
async function follow(task: Task, watches: Map<NodeRecord, Watch>): Promise<void> {
  if (watches.size === 0) return;
  const { op, change } = task;
  const { jobTimeoutMs, verifyTimeoutMs, unknownTimeoutMs, rmsPollMs } = op.timings;
  const allowed = { job: jobTimeoutMs, blocked: jobTimeoutMs, verify: verifyTimeoutMs, lost: unknownTimeoutMs };
  const deadlines = new Map([...watches].map(([node, { stage }]) => [node, Date.now() + allowed[stage]]));

  const sights = observe('lookAtChange', {
    summary: `Follow ${activityOf(change)} on ${count(watches.size, 'node')}, and read it back`,
    input: () => ({
      ticket: op.ticket,
      change,
      watches: [...watches.values()],
      fabrics: op.fabrics,
      brief: { work: op.input.work, guarded: [] },
    }),
    pollMs: Math.min(rmsPollMs, [...watches.values()].some(({ stage }) => stage === 'lost') ? 30_000 : Infinity),
    deadline: () => Math.min(...deadlines.values()),
    interrupted: () => op.isForced,
  });
  for await (const { findings, problem } of sights) {
    const byId = new Map(findings.map((finding) => [finding.id, finding]));
    for (const [node, watch] of watches) {
      let finding: Finding = byId.get(node.id) ?? { id: node.id, stage: watch.stage };
      if ('stage' in finding && finding.stage !== watch.stage) {
        watch.stage = finding.stage;
        deadlines.set(node, Date.now() + allowed[finding.stage]);
      }
      if ('stage' in finding && Date.now() >= (deadlines.get(node) ?? 0)) {
        if (watch.stage === 'job' || watch.stage === 'blocked') op.record.unsettledUntil = Date.now() + jobTimeoutMs;
        finding = giveUpOn(watch, finding);
      }
      node.note = 'stage' in finding ? finding.detail : undefined;
      if ('stage' in finding) continue;
      watches.delete(node);
      deadlines.delete(node);
      const { outcome, detail, after } = finding;
      if (outcome === 'again') putBack(task, node, detail);
      else settle(task, node, { outcome, detail, after });
    }
    if (watches.size === 0) return;
    op.say(describeWatches(change, [...watches.values()], Math.max(...deadlines.values()), problem));
  }
  for (const node of watches.keys())
    settle(task, node, { outcome: 'unknown', detail: 'it was released by force before its job ended' });
}

function describeWatches(
  change: Change,
  watches: readonly Watch[],
  deadline: number,
  problem: string | undefined,
): string {
  const stages: Record<Watch['stage'], string> = {
    job: 'RMS to finish',
    blocked: "someone else's job to leave",
    verify: 'the read-back of',
    lost: "proof, as RMS's answer was lost, from",
  };
  const waits = Object.entries(stages).flatMap(([stage, what]) => {
    const nodes = watches.filter((watch) => watch.stage === stage);
    return nodes.length > 0 ? [`${what} ${count(nodes.length, 'node')}`] : [];
  });
  const trouble = problem ? ` (${problem})` : '';
  return `${activityOf(change)}: waiting for ${waits.join(' and ')}${trouble}, until ${new Date(deadline).toISOString()} at most`;
}

function settle({ op, change, todo, done }: Task, node: NodeRecord, result: Omit<Result, 'activity'>): void {
  todo.delete(node);
  if (result.outcome === 'succeeded') done.push(node);
  // Powering off is only half of the activity.
  const halfway = change === 'power-off' && result.outcome === 'succeeded';
  conclude(node, op.input.work, { activity: activityOf(change), ...(halfway ? { outcome: 'running' } : result) });
  if (!halfway && !node.results.some(({ outcome }) => outcome === 'pending')) op.move('guarded', [node]);
}

function putBack(task: Task, node: NodeRecord, why: string | undefined): void {
  task.todo.set(node, why);
  mark(task, [node], 'pending');
}

function mark({ change }: Task, nodes: readonly NodeRecord[], outcome: 'pending' | 'running'): void {
  // A tray that we have powered off is in the middle of its restart, whatever becomes of this call.
  if (change === 'power-on') return;
  for (const node of nodes) Object.assign(resultOf(node, activityOf(change)) ?? {}, { outcome });
}

export function briefOf(op: Operation): Brief {
  return { work: op.input.work, guarded: op.request.dangerSkipSafeguarding ? [] : refsOf(takenOut(op.record)) };
}
