import { ActivityFailure, TimeoutFailure } from '@temporalio/workflow';
import type { ChangeSubject } from '../../activities/hardware.js';
import { SENDING, type ChangeDetails } from '../../app/messages.js';
import { activityOf, clipDetail, type Change, type OpenChange } from '../../core/operation/change-outcome.js';
import {
  backOff,
  endChangeTask,
  isInterrupted,
  newChangeTask,
  recordIntent,
  takeProgress,
  takeReadings,
  takeSubmitted,
  type ChangeTask,
  type Submitted,
} from '../../core/operation/change.js';
import type { OperationInput } from '../../core/operation/input.js';
import { isForced, type Operation } from '../../core/operation/operation.js';
import { nodesOut, refsOf, type NodeRecord } from '../../core/operation/record.js';
import { count } from '../../core/text.js';
import { call, failureOf, keepLooking, read, sleepUnless } from '../calls.js';
import { waitUntilGuarded } from './drain.js';
import { OperationRun } from './run.js';

const TITLE: Record<Change, string> = {
  firmware: 'Flash firmware',
  nvos: 'Install NVOS',
  'power-off': 'Power off',
  'power-on': 'Power on',
  nmx: 'Configure the fabric',
};

/** Makes one change on these nodes: read, send, follow. Returns the nodes where it succeeded. */
export async function makeChange(
  run: OperationRun,
  change: Change,
  nodes: readonly NodeRecord[],
  mayBegin: () => Promise<boolean>,
): Promise<NodeRecord[]> {
  const task = newChangeTask(change, nodes);
  const interrupted = (): boolean => isInterrupted(run.op, task);
  const isOver = (): boolean => task.unsent.size === 0 || interrupted();
  let graceEnd: number | undefined;

  while (!isOver()) {
    const ids = [...task.unsent.keys()].map(({ id }) => id);
    const readings = await read('readNodes', 'Read the nodes beforehand', { ...subjectOf(run, change), ids });
    run.apply(takeReadings, task, readings);
    if (isOver() || ('nodes' in readings && !(await mayBegin())) || interrupted()) break;

    if ('nodes' in readings && (await submit(run, task)) === 'in-use') {
      graceEnd ??= Date.now() + run.op.input.timings.graceMs;
      if (!(await waitUntilGuarded(run, graceEnd, interrupted))) break;
    }
    if (task.open.size > 0) await follow(run, task);
    const waitMs = task.unsent.size > 0 ? run.apply(backOff, task) : undefined;
    if (waitMs !== undefined) await sleepUnless(waitMs, 'Try RMS again', interrupted);
  }
  return run.apply(endChangeTask, task);
}

/** Calls the updater, once. If the step is lost after the call may have been made, nothing is known of any node. */
async function submit(run: OperationRun, task: ChangeTask): Promise<Submitted> {
  const ids = run.apply(recordIntent, task).map(({ id }) => id);
  const summary = `${TITLE[task.change]} on ${count(ids.length, 'node')}`;
  // RMS changes power one node at a time.
  const options = { summary, retry: { maximumAttempts: 1 }, startToCloseTimeout: 900_000 + 60_000 * ids.length };
  // The permission for a first change must not grow old in a queue.
  const queueing = run.op.hasBegun ? {} : { scheduleToStartTimeout: 30_000 };
  const subject = { ...subjectOf(run, task.change), ids, brief: detailsOf(run.op) };
  const submitted = await call('submitChange', { ...options, ...queueing }, subject).catch(
    (failure: unknown): Submitted => {
      const error = clipDetail(failureOf(failure));
      const kind = wasNeverSent(failure, run.op.input) ? 'not-started' : 'unknown';
      return ids.map((id) => ({ id, kind, error }));
    },
  );
  run.apply(takeSubmitted, task, submitted);
  return submitted;
}

/** No worker took the step, or it timed out before its record of the call. Release 0.1.0's workers make no such record. */
function wasNeverSent(failure: unknown, { version }: OperationInput): boolean {
  const timeout = failure instanceof ActivityFailure ? failure.cause : undefined;
  if (!(timeout instanceof TimeoutFailure)) return false;
  return timeout.timeoutType === 'SCHEDULE_TO_START' || (version > 1 && timeout.lastHeartbeatDetails !== SENDING);
}

/** Sees every job to its end, and reads the result back. Only a forced release stops this. */
async function follow(run: OperationRun, task: ChangeTask): Promise<void> {
  const changes = (): OpenChange[] => [...task.open.values()].map(({ change }) => change);
  const looks = keepLooking('lookAtChange', {
    summary: `Follow ${activityOf(task.change)} on ${count(task.open.size, 'node')}, and read it back`,
    input: () => ({ ...subjectOf(run, task.change), watches: changes() }),
    pollMs: Math.min(
      run.op.input.timings.rmsPollMs,
      changes().some(({ stage }) => stage === 'lost') ? 30_000 : Infinity,
    ),
    deadline: () => Math.min(...[...task.open.values()].map(({ deadline }) => deadline)),
    interrupted: () => isForced(run.op),
  });
  for await (const { findings, problem } of looks) {
    run.apply(takeProgress, task, findings, problem);
    if (task.open.size === 0) return;
  }
}

export function subjectOf({ op, ref }: OperationRun, change: Change): ChangeSubject {
  const needsOpenCalendar = (op.input.version > 1 && !op.hasBegun && !op.input.request.ignoreWindows) || undefined;
  return { ticket: ref, change, needsOpenCalendar, fabrics: op.fabrics, brief: { ...detailsOf(op), guarded: [] } };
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
