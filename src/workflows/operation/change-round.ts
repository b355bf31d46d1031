import { ActivityFailure, TimeoutFailure } from '@temporalio/workflow';
import type { ChangeSubject } from '../../activities/hardware.js';
import type { ChangeDetails } from '../../app/messages/operation.js';
import { SENDING, type SentNodes } from '../../app/messages/worker.js';
import { clipDetail, type OpenChange } from '../../core/operation/change-outcome.js';
import {
  beginRound,
  nodesToRead,
  nodesToSend,
  recordIntent,
  stepsInHand,
  takeSnapshots,
  recordProgress,
  recordReadings,
  recordSubmitted,
  type ChangeTask,
  type Submitted,
} from '../../core/operation/change.js';
import type { OperationInput } from '../../core/operation/input.js';
import { isForced, type Operation } from '../../core/operation/operation.js';
import { nodesOut, refsOf, type NodeRecord } from '../../core/operation/record.js';
import { titlesOf } from '../../core/operation/steps.js';
import { activityOf, traitsOf, type Change } from '../../core/request/activities.js';
import { count, markdown } from '../../core/text.js';
import { call, failureOf, keepLooking, callToRead } from '../calls.js';
import { OperationRun } from './run.js';

/** An upload or an install may wait for its turn, and then take hours. The updater has deadlines of its own for both. */
const STEPS_MS = 24 * 3_600_000;

export async function prepareRound(run: OperationRun, task: ChangeTask): Promise<void> {
  run.apply(beginRound, task);
  const subject = subjectOf(run, task.change);
  const nodes = nodesToRead(run.op, task);
  if (nodes.length > 0) {
    const ids = nodes.map(({ id }) => id);
    const mayRestart = (task.change === 'firmware' && run.has('wait-for-boot-after-flash')) || undefined;
    run.apply(
      recordReadings,
      task,
      nodes,
      await callToRead('readNodes', 'Read the nodes beforehand', { ...subject, ids, mayRestart }),
    );
  }
  const steps = stepsInHand(task, nodesToSend(run.op, task));
  if (steps.length > 0)
    run.apply(
      takeSnapshots,
      task,
      await callToRead('readSnapshots', 'Note how the nodes stand', { ...subject, steps }),
    );
}

/** One call, some of whose nodes may go on before it has ended. */
export interface OwnPace {
  callId: string;
  nodes: NodeRecord[];
  unanswered: Set<NodeRecord>;
}

/** Calls the updater, once. If the activity is lost, nothing is known of the nodes that it may have called for. */
export async function submit(run: OperationRun, task: ChangeTask, pace?: OwnPace): Promise<Submitted> {
  const nodes = pace?.nodes ?? nodesToSend(run.op, task);
  run.apply(recordIntent, task, nodes);
  const ids = nodes.map(({ id }) => id);
  const steps = stepsInHand(task, nodes);
  const titles = titlesOf(steps);
  const summary = `${traitsOf(task.change).changes[task.change]} on ${count(ids.length, 'node')}${titles && `: ${markdown(titles)}`}`;
  // RMS changes power one node at a time.
  const startToCloseTimeout = 900_000 + 60_000 * ids.length + (steps.length > 0 ? STEPS_MS : 0);
  // The permission for a first change must not grow old in a queue.
  const queueing = run.op.hasBegun ? {} : { scheduleToStartTimeout: 30_000 };
  const options = { summary, retry: { maximumAttempts: 1 }, startToCloseTimeout, ...queueing };
  const hung = task.hung.size > 0 ? nodes.flatMap((node) => (task.hung.has(node) ? node.id : [])) : undefined;
  const subject = { ...subjectOf(run, task.change), ids, hung, details: detailsOf(run.op) };
  const calling = ids.some((id) => task.before.get(id)?.by)
    ? call('submitToEach', options, { ...subject, steps, hasBegun: run.op.hasBegun, callId: pace?.callId })
    : call('submitChange', options, subject);
  const submitted = await calling.catch((failure: unknown): Submitted => {
    const error = clipDetail(failureOf(failure));
    return ids.map((id, at) => ({
      id,
      kind: wasNeverSent(failure, run.op.input, at) ? 'not-started' : 'unknown',
      error,
    }));
  });
  run.apply(recordSubmitted, task, pace ? [...pace.unanswered] : nodes, submitted);
  return submitted;
}

/**
 * No worker took the activity, or it timed out before its record of the call for the node at this place. In format 1
 * there may be no such record.
 */
function wasNeverSent(failure: unknown, { version }: OperationInput, place: number): boolean {
  const timeout = failure instanceof ActivityFailure ? failure.cause : undefined;
  if (!(timeout instanceof TimeoutFailure)) return false;
  const record = timeout.lastHeartbeatDetails as typeof SENDING | SentNodes | undefined;
  const isOnRecord = Array.isArray(record) ? record.includes(place) : record === SENDING;
  return timeout.timeoutType === 'SCHEDULE_TO_START' || (version > 1 && !isOnRecord);
}

/** Sees every job to its end, and reads the result back. Only a forced release stops this. */
export async function follow(run: OperationRun, task: ChangeTask, hasMore = (): boolean => false): Promise<void> {
  const changes = (): OpenChange[] => [...task.open.values()].map(({ change }) => change);
  const looks = keepLooking('lookAtChange', {
    summary: `Follow ${activityOf(task.change)} on ${count(task.open.size, 'node')}, and read it back`,
    input: () => ({ ...subjectOf(run, task.change), watches: changes() }),
    pollMs: Math.min(
      run.op.input.timings.rmsPollMs,
      changes().some(({ stage }) => stage === 'lost') ? 30_000 : Infinity,
    ),
    deadline: () => Math.min(...[...task.open.values()].map(({ deadline }) => deadline)),
    interrupted: () => isForced(run.op) || hasMore(),
  });
  for await (const { findings, problem } of looks) {
    run.apply(recordProgress, task, findings, problem);
    if (task.open.size === 0) return;
  }
}

export function subjectOf({ op, ref }: OperationRun, change: Change): ChangeSubject {
  const needsOpenCalendar = (op.input.version > 1 && !op.hasBegun && !op.input.request.ignoreWindows) || undefined;
  return { ref, change, needsOpenCalendar, fabrics: op.fabrics, details: { ...detailsOf(op), guarded: [] } };
}

export function detailsOf({ input, record }: Operation): ChangeDetails {
  const known = record.nodes.flatMap(({ id, aliases, results }) =>
    aliases && results.length > 0 ? [[id, aliases] as const] : [],
  );
  return {
    work: input.work,
    guarded: input.request.dangerSkipSafeguarding ? [] : refsOf(nodesOut(record)),
    aliases: known.length > 0 ? Object.fromEntries(known) : undefined,
  };
}
