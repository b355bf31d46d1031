// One change on its way through a set of nodes. It is sent to a node again only when it certainly did not start there.
import type { Submission } from '../site/hardware.js';
import { isMeantToBeOff, isUpToDate, recordResult } from './causes.js';
import {
  activityOf,
  clipDetail,
  giveUpOn,
  type Change,
  type ChangeProgress,
  type Observed,
  type OpenChange,
} from './change-outcome.js';
import { isForced, move, report, type Operation } from './operation.js';
import { resultOf, type NodeRecord, type Result } from './record.js';

export interface ChangeTask {
  change: Change;
  /** Nodes on which it has certainly not started, with the reason if it was tried. */
  unsent: Map<NodeRecord, string | undefined>;
  /** How each node was last read, before the change was sent. */
  before: Map<string, Observed | undefined>;
  /** Nodes on which it has been sent and has not ended. */
  open: Map<NodeRecord, { change: OpenChange; deadline: number }>;
  succeeded: NodeRecord[];
  /** How long it has waited for the updater to take it. */
  waitedMs: number;
}

/** A node that cannot be read has no `observed`: a repair must be able to flash one. */
export interface NodeReading {
  id: string;
  observed?: Observed;
  /** Why no change can succeed on it. */
  rejection?: string;
  loginRefused?: boolean;
  boots?: string;
}

export type Readings = { nodes: NodeReading[] } | { error: string };

export type Submitted = 'in-use' | (Submission & { id: string })[];

export function newChangeTask(change: Change, nodes: readonly NodeRecord[]): ChangeTask {
  const unsent = new Map(nodes.map((node) => [node, undefined]));
  return { change, unsent, before: new Map(), open: new Map(), succeeded: [], waitedMs: 0 };
}

/** Not even an abort leaves a tray half way through its restart. */
export function isInterrupted(op: Operation, { change }: ChangeTask): boolean {
  return change === 'power-on' ? isForced(op) : op.stop !== undefined;
}

/** Takes the nodes that need no change off the list. */
export function takeReadings(op: Operation, task: ChangeTask, found: Readings): void {
  const { change, unsent } = task;
  if ('error' in found) {
    for (const node of unsent.keys()) unsent.set(node, found.error);
    return;
  }
  task.before = new Map(found.nodes.map(({ id, observed }) => [id, observed]));
  const readings = new Map(found.nodes.map((reading) => [reading.id, reading]));
  for (const node of [...unsent.keys()]) {
    const { observed, rejection, boots } = readings.get(node.id) ?? {};
    // RMS would accept the same manifest for a flash, and fail it later, leaving untouched nodes held.
    if (rejection) endChange(op, task, node, { outcome: 'failed', detail: rejection });
    if (change === 'power-on' && observed?.version === 'off') node.oldBoots = boots;
    const result = resultOf(node, activityOf(change));
    if (result && change !== 'power-on') result.before ??= observed?.version;
    if (observed?.newer) {
      unsent.delete(node);
      leaveAlone(op, node, observed.newer);
    }
    if (observed?.matches !== 'fully') continue;
    const after = observed.version;
    if (change === 'power-off' && isMeantToBeOff(node))
      endChange(op, task, node, { outcome: 'skipped', detail: 'it was off, and is left off' });
    else if (activityOf(change) === 'power') endChange(op, task, node, { outcome: 'succeeded', after });
    else if (change === 'firmware' && !op.input.work.firmware?.force && isUpToDate(node, after))
      endChange(op, task, node, { outcome: 'succeeded', after, detail: 'already up to date' });
  }
}

export function leaveAlone({ input }: Operation, node: NodeRecord, detail: string): void {
  for (const { activity, outcome } of node.results)
    if (outcome === 'pending') recordResult(node, input.work, { activity, outcome: 'not-run', detail });
}

/** Comes before the call, so that a run that dies in it is known to have been at work. */
export function recordIntent(op: Operation, task: ChangeTask): NodeRecord[] {
  const nodes = [...task.unsent.keys()];
  op.mayBeginUntil = 0;
  setOutcome(task, nodes, 'running');
  move(op, 'updating', nodes);
  report(op, { kind: 'submitting', activity: activityOf(task.change), nodes });
  return nodes;
}

export function takeSubmitted(op: Operation, task: ChangeTask, submitted: Submitted): void {
  const nodes = [...task.unsent.keys()];
  if (submitted === 'in-use') {
    for (const node of nodes) putBack(task, node, 'a user came back');
    return move(op, 'guarded', nodes);
  }
  const byId = new Map(submitted.map((submission) => [submission.id, submission]));
  for (const node of nodes) takeSubmission(op, task, node, byId.get(node.id) ?? { kind: 'unknown', error: '' });
}

function takeSubmission(op: Operation, task: ChangeTask, node: NodeRecord, submission: Submission): void {
  const { change } = task;
  const { kind } = submission;
  const follow = (stage: OpenChange['stage'], jobId?: string): void => {
    const observed = task.before.get(node.id);
    const differed = observed?.matches === 'no' || activityOf(change) === 'power';
    const before = change === 'nvos' ? observed?.version : undefined;
    task.unsent.delete(node);
    task.open.set(node, {
      change: { id: node.id, kind: node.kind, stage, jobId, differed, before },
      deadline: deadlineOf(op, stage),
    });
  };
  op.hasBegun ||= kind === 'started' || kind === 'done' || kind === 'failed' || kind === 'unknown';
  op.record.touched ||= op.hasBegun;

  if (kind === 'started') {
    follow('job', submission.jobId);
    Object.assign(resultOf(node, activityOf(change)) ?? {}, { jobId: submission.jobId });
  } else if (kind === 'done') follow('verify');
  else if (kind === 'unknown') follow('lost');
  else if (kind === 'busy' && submission.jobId) follow('blocked', submission.jobId);
  else if (kind === 'refused' || kind === 'failed')
    endChange(op, task, node, { outcome: 'failed', detail: submission.error });
  else putBack(task, node, submission.error);
}

function deadlineOf({ now, input: { timings } }: Operation, stage: OpenChange['stage']): number {
  if (stage === 'verify') return now + timings.verifyTimeoutMs;
  return now + (stage === 'lost' ? timings.unknownTimeoutMs : timings.jobTimeoutMs);
}

/** Takes what the jobs and the devices say. A node that is left out is as it was. */
export function takeProgress(op: Operation, task: ChangeTask, news: readonly ChangeProgress[], problem?: string): void {
  const byId = new Map(news.map((progress) => [progress.id, progress]));
  for (const [node, open] of task.open) {
    const { change } = open;
    let progress: ChangeProgress = byId.get(node.id) ?? { id: node.id, stage: change.stage };
    if ('stage' in progress && progress.stage !== change.stage) {
      change.stage = progress.stage;
      open.deadline = deadlineOf(op, change.stage);
    }
    if ('stage' in progress && op.now >= open.deadline) {
      if (change.stage === 'job' || change.stage === 'blocked') op.record.unsettledUntil = deadlineOf(op, 'job');
      progress = giveUpOn(change, progress);
    }
    node.note = 'stage' in progress ? progress.detail : undefined;
    if ('stage' in progress) continue;
    const { outcome, detail, after } = progress;
    task.open.delete(node);
    if (outcome === 'again') putBack(task, node, detail);
    else endChange(op, task, node, { outcome, detail, after });
  }
  const open = [...task.open.values()];
  if (open.length === 0) return;
  const until = Math.max(...open.map(({ deadline }) => deadline));
  report(op, {
    kind: 'jobs',
    activity: activityOf(task.change),
    changes: open.map(({ change }) => change),
    until,
    problem,
  });
}

/** Returns how long to wait before the unsent nodes are tried again, or nothing if they have been tried for long enough. */
export function backOff(op: Operation, task: ChangeTask): number | undefined {
  const { verifyTimeoutMs, rmsPollMs } = op.input.timings;
  if (task.waitedMs >= verifyTimeoutMs) {
    for (const [node, why] of task.unsent)
      endChange(op, task, node, { outcome: 'failed', detail: clipDetail(`it could not start: ${why}`) });
    return undefined;
  }
  const [why] = task.unsent.values();
  report(op, { kind: 'updater', activity: activityOf(task.change), why });
  // Every refused request leaves a record in RMS for a day, and 10,000 of them block all its clients.
  const waitMs = Math.min(Math.max(rmsPollMs, task.waitedMs), 300_000);
  task.waitedMs += waitMs;
  return waitMs;
}

/** Accounts for what an interruption has left half done, and returns the nodes where the change succeeded. */
export function endChangeTask(op: Operation, task: ChangeTask): NodeRecord[] {
  for (const node of task.open.keys())
    endChange(op, task, node, { outcome: 'unknown', detail: 'it was released by force before its job ended' });
  for (const node of task.change === 'power-on' ? task.unsent.keys() : [])
    endChange(op, task, node, { outcome: 'failed', detail: 'it was left powered off' });
  return task.succeeded;
}

function endChange(op: Operation, task: ChangeTask, node: NodeRecord, result: Omit<Result, 'activity'>): void {
  task.unsent.delete(node);
  if (result.outcome === 'succeeded') task.succeeded.push(node);
  // Powering off is only half of the activity.
  const isHalfway = task.change === 'power-off' && result.outcome === 'succeeded';
  recordResult(node, op.input.work, {
    activity: activityOf(task.change),
    ...(isHalfway ? { outcome: 'running' } : result),
  });
  if (!isHalfway && !node.results.some(({ outcome }) => outcome === 'pending')) move(op, 'guarded', [node]);
}

function putBack(task: ChangeTask, node: NodeRecord, why: string | undefined): void {
  task.unsent.set(node, why);
  setOutcome(task, [node], 'pending');
}

function setOutcome({ change }: ChangeTask, nodes: readonly NodeRecord[], outcome: 'pending' | 'running'): void {
  // A tray that we have powered off is in the middle of its restart, whatever becomes of this call.
  if (change === 'power-on') return;
  for (const node of nodes) Object.assign(resultOf(node, activityOf(change)) ?? {}, { outcome });
}
