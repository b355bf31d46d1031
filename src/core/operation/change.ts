// One change on its way through a set of nodes. It is sent to a node again only when it certainly did not start there.
import { LIMITS } from '../limits.js';
import { activityOf, type Change } from '../request/activities.js';
import type { Plan, Reading, Submission } from '../site/hardware.js';
import { clipStart } from '../text.js';
import { expectBoot, expectNoBoot } from './boots.js';
import { isMeantToBeOff, isUpToDate, recordResult } from './causes.js';
import { clipDetail, giveUpOn, type ChangeProgress, type Observed, type OpenChange } from './change-outcome.js';
import { mayCutPower, shutdownDeadline, cutPower } from './hard-power.js';
import { isForced, setPhase, setStatus, type Operation } from './operation.js';
import { resultOf, type NodeRecord, type Result } from './record.js';
import {
  describeStep,
  isMidway,
  stepsToTake,
  titlesOf,
  type Course,
  type NodeStep,
  type StepSnapshot,
} from './steps.js';
import { auditUnordered } from './unordered.js';

export interface ChangeTask {
  change: Change;
  /** Nodes on which it has certainly not started, with the reason if it was tried. */
  unsent: Map<NodeRecord, string | undefined>;
  /** How each node was last read, before the change was sent. */
  before: Map<string, NodeReading>;
  /** Nodes on which it takes several steps. Between two of them a node is unsent. */
  courses: Map<NodeRecord, Course>;
  /** Unsent nodes that sit this round out, as their next step could not be prepared. */
  unready: Set<NodeRecord>;
  /** Unsent nodes for which a call is under way. */
  sending: Set<NodeRecord>;
  /** Hosts that have not shut down, and whose power is now to be cut. */
  hung: Set<NodeRecord>;
  /** Nodes on which it has been sent and has not ended. */
  open: Map<NodeRecord, { change: OpenChange; deadline: number }>;
  succeeded: NodeRecord[];
  /** What each node that is being flashed had to boot past beforehand. */
  earlierBoots: Map<NodeRecord, string | undefined>;
  /** How long it has waited for the updater to take it. */
  waitedMs: number;
  /** A step has ended in this round, so the next is due at once. */
  hasAdvanced: boolean;
}

/** A node that cannot be read has no `observed`: a repair must be able to flash one. */
export interface NodeReading {
  id: string;
  observed?: Observed;
  /** Why no change can succeed on it. */
  rejection?: string;
  loginRefused?: boolean;
  boots?: string;
  /** Who changes it, if not RMS. Such nodes are asked one by one. */
  by?: string;
  /** Given if its firmware change takes several steps. */
  plan?: Reading<Plan>;
}

export type Readings = { nodes: NodeReading[] } | { error: string };

export type Submitted = 'in-use' | (Submission & { id: string })[];

export function newChangeTask(change: Change, nodes: readonly NodeRecord[]): ChangeTask {
  const unsent = new Map(nodes.map((node) => [node, undefined]));
  const empty = { before: new Map(), courses: new Map(), unready: new Set<NodeRecord>(), open: new Map() };
  return {
    change,
    unsent,
    ...empty,
    sending: new Set(),
    hung: new Set(),
    earlierBoots: new Map(),
    succeeded: [],
    waitedMs: 0,
    hasAdvanced: false,
  };
}

/** Not even an abort leaves a tray half way through its restart, or with an image that is written and not running. */
function outlivesAbort({ change, courses }: ChangeTask, node: NodeRecord): boolean {
  return change === 'power-on' || isMidway(courses.get(node));
}

/** The unsent nodes that are still to get the change. */
export function wanted(op: Operation, task: ChangeTask): NodeRecord[] {
  const isWanted = (node: NodeRecord): boolean => !op.stop || (!isForced(op) && outlivesAbort(task, node));
  return [...task.unsent.keys()].filter((node) => !task.sending.has(node) && isWanted(node));
}

export function isInterrupted(op: Operation, task: ChangeTask): boolean {
  if (task.change === 'power-on') return isForced(op);
  return op.stop !== undefined && wanted(op, task).length === 0;
}

/** A node that is past its first step is not compared again: it would match before its image runs. */
export function nodesToRead(op: Operation, task: ChangeTask): NodeRecord[] {
  return wanted(op, task).filter((node) => !task.courses.get(node)?.hasAdvanced);
}

export function nodesToSend(op: Operation, task: ChangeTask): NodeRecord[] {
  return wanted(op, task).filter((node) => !task.unready.has(node));
}

/** It has been read since it last moved. */
export function isPrepared({ courses }: ChangeTask, node: NodeRecord): boolean {
  return !courses.has(node) || courses.get(node)?.snapshot !== undefined;
}

/** The step in hand on each of these nodes that takes steps. */
export function stepsInHand({ courses }: ChangeTask, nodes: readonly NodeRecord[]): NodeStep[] {
  return nodes.flatMap((node) => (courses.get(node)?.left.slice(0, 1) ?? []).map((step) => ({ id: node.id, step })));
}

export function beginRound(_: Operation, task: ChangeTask): void {
  task.unready.clear();
  task.hasAdvanced = false;
}

function sitOut(task: ChangeTask, node: NodeRecord, why: string): void {
  task.unsent.set(node, why);
  task.unready.add(node);
}

/** Takes the nodes that need no change off the list. */
export function recordReadings(op: Operation, task: ChangeTask, nodes: readonly NodeRecord[], found: Readings): void {
  if ('error' in found) return nodes.forEach((node) => sitOut(task, node, found.error));
  for (const reading of found.nodes) task.before.set(reading.id, reading);
  for (const node of nodes) takeReading(op, task, node, task.before.get(node.id));
}

function takeReading(op: Operation, task: ChangeTask, node: NodeRecord, reading: NodeReading | undefined): void {
  const { change } = task;
  const { observed, rejection, boots, plan } = reading ?? {};
  task.courses.delete(node);
  // RMS would accept the same manifest for a flash, and fail it later, leaving untouched nodes held.
  if (rejection) return endChange(op, task, node, { outcome: 'failed', detail: rejection });
  if (change === 'power-on' && observed?.version === 'off') node.oldBoots = boots;
  const result = resultOf(node, activityOf(change));
  if (result && change !== 'power-on') result.before ??= observed?.version;
  if (observed?.newer) {
    task.unsent.delete(node);
    return leaveAlone(op, node, observed.newer);
  }

  const after = observed?.version;
  const matches = observed?.matches === 'fully';
  const isCurrent = matches && change === 'firmware' && !op.input.work.firmware?.force && isUpToDate(node, after);
  const steps = plan?.ok ? stepsToTake(node, plan.value, isCurrent) : [];
  if (steps.length > 0) task.courses.set(node, { left: steps, hasAdvanced: false });
  else if (plan?.ok === false && !plan.rejected) sitOut(task, node, plan.error);
  // After a try of ours, only a plan can tell whether the host was left off.
  else if (plan?.ok === false && (!isCurrent || node.causes.length > 0))
    endChange(op, task, node, { outcome: 'failed', detail: plan.error });
  else if (isCurrent) endChange(op, task, node, { outcome: 'succeeded', after, detail: 'already up to date' });
  else if (matches && change === 'power-off' && isMeantToBeOff(node))
    endChange(op, task, node, { outcome: 'skipped', detail: 'it was off, and is left off' });
  else if (matches && activityOf(change) === 'power') endChange(op, task, node, { outcome: 'succeeded', after });
}

export function takeSnapshots(op: Operation, task: ChangeTask, found: readonly StepSnapshot[]): void {
  const byId = new Map(found.map((one) => [one.id, one]));
  for (const [node, course] of task.courses) {
    const { snapshot, boots } = byId.get(node.id) ?? {};
    if (snapshot?.ok) course.snapshot = snapshot.value;
    else if (snapshot?.loginRefused) endChange(op, task, node, { outcome: 'failed', detail: snapshot.error });
    else if (snapshot) sitOut(task, node, snapshot.error);
    if (!snapshot?.ok || !course.left[0]?.boots) continue;
    if (course.left[0].mayNotBoot) task.earlierBoots.set(node, node.oldBoots);
    node.oldBoots = boots;
  }
}

export function leaveAlone({ input }: Operation, node: NodeRecord, detail: string): void {
  for (const { activity, outcome } of node.results)
    if (outcome === 'pending') recordResult(node, input.work, { activity, outcome: 'not-run', detail });
}

/** Comes before the call, so that a run that dies in it is known to have been at work. */
export function recordIntent(op: Operation, task: ChangeTask, nodes: NodeRecord[]): void {
  const by = nodes.map(({ id }) => task.before.get(id)?.by);
  op.mayBeginUntil = 0;
  for (const node of nodes) task.sending.add(node);
  for (const node of nodes) expectBoot(task, node);
  auditUnordered(op, nodes, (id) => task.before.get(id)?.observed);
  setOutcome(task, nodes, 'running');
  setPhase(op, 'updating', nodes);
  setStatus(op, {
    kind: 'submitting',
    activity: activityOf(task.change),
    nodes,
    by,
    titles: titlesOf(stepsInHand(task, nodes)),
  });
}

export function recordSubmitted(
  op: Operation,
  task: ChangeTask,
  nodes: readonly NodeRecord[],
  submitted: Submitted,
): void {
  for (const node of nodes) task.sending.delete(node);
  if (submitted === 'in-use') {
    for (const node of nodes) putBack(task, node, 'a user came back');
    return setPhase(op, 'guarded', nodes);
  }
  const byId = new Map(submitted.map((submission) => [submission.id, submission]));
  for (const node of nodes) takeSubmission(op, task, node, byId.get(node.id) ?? { kind: 'unknown', error: '' });
}

function takeSubmission(op: Operation, task: ChangeTask, node: NodeRecord, submission: Submission): void {
  const { change } = task;
  const { kind } = submission;
  const follow = (stage: OpenChange['stage'], jobId?: string): void => {
    const { observed, by } = task.before.get(node.id) ?? {};
    const { left: [step] = [], snapshot = '' } = task.courses.get(node) ?? {};
    const trail = step && { step, snapshot, sentAt: op.now };
    const differed = observed?.matches === 'no' || activityOf(change) === 'power';
    const before = change === 'nvos' ? observed?.version : undefined;
    task.unsent.delete(node);
    task.open.set(node, {
      change: { id: node.id, kind: node.kind, stage, jobId, differed, before, by, trail },
      deadline: mayCutPower(op, task, node) ? shutdownDeadline(op) : deadlineOf(op, stage),
    });
  };
  keepOutput(node, submission.output);
  op.hasBegun ||= kind === 'started' || kind === 'done' || kind === 'failed' || kind === 'unknown';
  op.record.touched ||= op.hasBegun;

  if (kind === 'started') {
    follow('job', submission.jobId);
    Object.assign(resultOf(node, activityOf(change)) ?? {}, { jobId: submission.jobId });
  } else if (kind === 'done') follow('verify');
  else if (kind === 'unknown') follow('lost');
  else if (kind === 'busy' && submission.jobId) follow('blocked', submission.jobId);
  else if (kind === 'failed' && mayCutPower(op, task, node)) cutPower(task, node);
  else if (kind === 'refused' || kind === 'failed')
    endChange(op, task, node, { outcome: 'failed', detail: submission.error });
  else putBack(task, node, submission.error);
}

function deadlineOf({ now, input: { timings } }: Operation, stage: OpenChange['stage']): number {
  if (stage === 'verify') return now + timings.verifyTimeoutMs;
  return now + (stage === 'lost' ? timings.unknownTimeoutMs : timings.jobTimeoutMs);
}

/** Takes what the jobs and the devices say. A node that is left out is as it was. */
export function recordProgress(
  op: Operation,
  task: ChangeTask,
  news: readonly ChangeProgress[],
  problem?: string,
): void {
  const byId = new Map(news.map((progress) => [progress.id, progress]));
  for (const [node, open] of task.open) {
    const { change } = open;
    let progress: ChangeProgress = byId.get(node.id) ?? { id: node.id, stage: change.stage };
    if (progress.wasNotRestarted) expectNoBoot(task, node);
    if ('stage' in progress && progress.stage !== change.stage) {
      change.stage = progress.stage;
      open.deadline = deadlineOf(op, change.stage);
    }
    if ('stage' in progress && progress.restore) {
      if (!change.restore) open.deadline = Math.max(open.deadline, deadlineOf(op, 'verify'));
      change.restore = progress.restore;
    }
    if ('stage' in progress && op.now >= open.deadline) {
      if (change.stage === 'job' || change.stage === 'blocked') op.record.unsettledUntil = deadlineOf(op, 'job');
      progress = giveUpOn(change, progress);
    }
    node.note = 'stage' in progress ? progress.detail : undefined;
    if ('stage' in progress) continue;
    const { outcome, detail, after } = progress;
    task.open.delete(node);
    const course = task.courses.get(node);
    if (outcome === 'again') putBack(task, node, detail);
    else if (outcome !== 'succeeded' && mayCutPower(op, task, node)) cutPower(task, node);
    else if (outcome === 'succeeded' && course && course.left.length > 1) advance(task, node, course);
    else {
      if (outcome === 'succeeded' && course?.left[0]?.endsRestart) countAsRestarted(op, node);
      endChange(op, task, node, { outcome, detail, after });
    }
  }
  const open = [...task.open.values()];
  if (open.length === 0) return;
  const until = Math.max(...open.map(({ deadline }) => deadline));
  setStatus(op, {
    kind: 'jobs',
    activity: activityOf(task.change),
    changes: open.map(({ change }) => change),
    until,
    problem,
  });
}

function keepOutput(node: NodeRecord, output: string | undefined): void {
  const result = resultOf(node, 'firmware');
  if (output && result)
    result.output = clipStart([result.output, output].filter(Boolean).join('\n'), LIMITS.outputLength);
}

function countAsRestarted({ input }: Operation, node: NodeRecord): void {
  if (resultOf(node, 'power')?.outcome === 'pending')
    recordResult(node, input.work, {
      activity: 'power',
      outcome: 'succeeded',
      detail: 'it was restarted after its installs',
    });
}

function advance(task: ChangeTask, node: NodeRecord, { left }: Course): void {
  task.courses.set(node, { left: left.slice(1), hasAdvanced: true });
  task.unsent.set(node, undefined);
  if (left[0]?.mayNotBoot) task.earlierBoots.delete(node);
  Object.assign(task, { hasAdvanced: true, waitedMs: 0 });
}

/** Returns how long to wait before the unsent nodes are tried again, or nothing if they have been tried for long enough. */
export function backOff(op: Operation, task: ChangeTask): number | undefined {
  const { verifyTimeoutMs, rmsPollMs } = op.input.timings;
  if (task.hasAdvanced) return undefined;
  // After an abort, only those that must go on can fail to.
  const waiting = isInterrupted(op, task) && task.courses.size === 0 ? [...task.unsent.keys()] : wanted(op, task);
  if (task.waitedMs >= verifyTimeoutMs) {
    for (const node of waiting) {
      const detail = clipDetail(`it could not start: ${task.unsent.get(node)}`);
      endChange(op, task, node, { outcome: 'failed', detail });
    }
    return undefined;
  }
  const why = waiting[0] && describeStep(task.courses.get(waiting[0]), task.unsent.get(waiting[0]));
  setStatus(op, { kind: 'updater', activity: activityOf(task.change), why });
  // Every refused request leaves a record in RMS for a day, and 10,000 of them block all its clients.
  const waitMs = Math.min(Math.max(rmsPollMs, task.waitedMs), 300_000);
  task.waitedMs += waitMs;
  return waitMs;
}

/** Accounts for what an interruption has left half done, and returns the nodes where the change succeeded. */
export function endChangeTask(op: Operation, task: ChangeTask): NodeRecord[] {
  for (const node of task.open.keys())
    endChange(op, task, node, { outcome: 'unknown', detail: 'it was released by force before its job ended' });
  for (const node of [...task.hung].filter((one) => task.unsent.has(one)))
    endChange(op, task, node, { outcome: 'failed', detail: 'it did not shut down, and its power was not cut' });
  for (const node of task.change === 'power-on' ? task.unsent.keys() : [])
    endChange(op, task, node, { outcome: 'failed', detail: 'it was left powered off' });
  // With only some of its packages, a node runs a mix of versions that nobody asked for.
  for (const [node, course] of task.courses) {
    if (task.unsent.has(node) && (course.hasAdvanced || isMidway(course)))
      endChange(op, task, node, { outcome: 'failed', detail: 'the operation stopped first' });
  }
  return task.succeeded;
}

function endChange(op: Operation, task: ChangeTask, node: NodeRecord, result: Omit<Result, 'activity'>): void {
  const detail = result.outcome === 'succeeded' ? result.detail : describeStep(task.courses.get(node), result.detail);
  task.unsent.delete(node);
  task.courses.delete(node);
  if (result.outcome === 'succeeded') task.succeeded.push(node);
  if (result.outcome === 'failed') expectNoBoot(task, node);
  // Powering off is only half of the activity.
  const isHalfway = task.change === 'power-off' && result.outcome === 'succeeded';
  recordResult(node, op.input.work, {
    activity: activityOf(task.change),
    ...(isHalfway ? { outcome: 'running' } : { ...result, detail }),
  });
  if (!isHalfway && !node.results.some(({ outcome }) => outcome === 'pending')) setPhase(op, 'guarded', [node]);
}

function putBack(task: ChangeTask, node: NodeRecord, why: string | undefined): void {
  task.unsent.set(node, why);
  delete task.courses.get(node)?.snapshot;
  expectNoBoot(task, node);
  if (!task.courses.get(node)?.hasAdvanced) setOutcome(task, [node], 'pending');
}

function setOutcome({ change }: ChangeTask, nodes: readonly NodeRecord[], outcome: 'pending' | 'running'): void {
  // A tray that we have powered off is in the middle of its restart, whatever becomes of this call.
  if (change === 'power-on') return;
  for (const node of nodes) Object.assign(resultOf(node, activityOf(change)) ?? {}, { outcome });
}
