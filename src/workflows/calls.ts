// The ways in which a workflow calls an activity, each with its timeouts and retries.
import {
  ActivityCancellationType,
  ActivityFailure,
  ApplicationFailure,
  CancellationScope,
  condition,
  isCancellation,
  scheduleActivity,
  scheduleLocalActivity,
  sleep,
  workflowInfo,
  type ActivityOptions,
} from '@temporalio/workflow';
import type { OperationActivities } from '../activities/index.js';
import type { PollOptions, WithDigest } from '../activities/poll.js';
import { RUN_WAS_RESET } from '../app/messages/worker.js';
import { TASK_QUEUE } from '../core/names.js';
import { HISTORY_LIMIT, quietMs, repeatAfterMs } from '../core/operation/pacing.js';
import { messageOf } from '../core/text.js';
import { DAY } from '../core/time.js';
import { shutOutEarlierWorkers } from './move-on.js';
import { fromStored, INPUT_NAMES, RESULT_NAMES, storedActivityName, toStored } from '../core/stored-names.js';

type Name = keyof OperationActivities;
type Args<N extends Name> = Parameters<OperationActivities[N]>;
type Result<N extends Name> = Awaited<ReturnType<OperationActivities[N]>>;

/** A dead worker is noticed within this. */
const heartbeatTimeout = '20s';
const cancellationType = ActivityCancellationType.TRY_CANCEL;
const CALL_MS = 10 * 60_000;

export function call<N extends Name>(name: N, options: ActivityOptions, ...args: Args<N>): Promise<Result<N>> {
  shutOutEarlierWorkers();
  const defaults = { taskQueue: TASK_QUEUE, startToCloseTimeout: CALL_MS, heartbeatTimeout, cancellationType } as const;
  const input = toStored(args.map(withoutLargeDetails), INPUT_NAMES);
  const result = scheduleActivity<Result<N>>(storedActivityName(name), input, { ...defaults, ...options });
  const names = RESULT_NAMES[name];
  return names ? result.then((stored) => fromStored(stored, names)) : result;
}

/** The activity fetches large details by query, or the manifest would be copied into history at every step. */
function withoutLargeDetails(input: unknown): unknown {
  const isLarge =
    typeof input === 'object' && input && 'details' in input && JSON.stringify(input.details).length > 16_000;
  return isLarge ? { ...input, details: undefined } : input;
}

/** For what there is no going on without, and which only Temporal can fail. */
export function callUntilDone<N extends Name>(name: N, summary: string, ...args: Args<N>): Promise<Result<N>> {
  return call(name, { summary, retry: { maximumInterval: '30s' } }, ...args);
}

/** Asks the guards for something, and returns their error if they fail. The wait that follows asks again. */
export async function callGuards<N extends Name>(
  name: N,
  summary: string,
  ...args: Args<N>
): Promise<string | undefined> {
  try {
    await call(name, { summary, retry: { maximumAttempts: 3, initialInterval: '250ms' } }, ...args);
    return undefined;
  } catch (error) {
    return failureOf(error);
  }
}

/** A read. Most take milliseconds, so it is first tried in the workflow's own worker, which saves two round trips. */
export async function callToRead<N extends Name>(name: N, summary: string, ...args: Args<N>): Promise<Result<N>> {
  shutOutEarlierWorkers();
  try {
    const result = await scheduleLocalActivity<Result<N>>(storedActivityName(name), toStored(args, INPUT_NAMES), {
      summary,
      startToCloseTimeout: '3s',
      retry: { maximumAttempts: 1 },
    });
    return fromStored(result, RESULT_NAMES[name]);
  } catch (error) {
    failureOf(error);
    return await callUntilDone(name, summary, ...args);
  }
}

/** Why an activity failed. A cancellation or a reset is not the step's to handle, and is thrown on. */
export function failureOf(error: unknown): string {
  if (isCancellation(error) || wasReset(error)) throw error;
  return messageOf(error instanceof ActivityFailure ? error.cause : error);
}

export function wasReset(error: unknown): boolean {
  const cause = error instanceof ActivityFailure ? error.cause : error;
  return cause instanceof ApplicationFailure && cause.type === RUN_WAS_RESET;
}

type Look = { [N in Name]: Result<N> extends WithDigest ? N : never }[Name];

export interface Polling<N extends Look> {
  summary: string;
  input: () => Args<N>[0];
  pollMs: number;
  /** There is one more look at this time, whatever has changed. */
  deadline: () => number;
  /** The caller has a request to repeat, so it wants a look now and then even if nothing has changed. */
  repeats?: () => boolean;
  interrupted: () => boolean;
}

/**
 * Yields what is seen now, and again whenever it changes. The polling happens inside one long activity, which only
 * reads, so a wait adds to history only when there is news and can be dropped at any moment.
 */
export async function* keepLooking<N extends Look>(name: N, polling: Polling<N>): AsyncGenerator<Result<N>> {
  const { summary, pollMs, interrupted } = polling;
  const startedAt = Date.now();
  let seen: string | undefined;

  const look = async (): Promise<Result<N>> => {
    const glance = (): Promise<Result<N>> => callToRead(name, summary, ...([polling.input()] as unknown as Args<N>));
    if (seen === undefined) return glance();
    const quiet = currentQuietMs();
    const repeatMs = polling.repeats?.() ? Math.max(quiet, repeatAfterMs(pollMs, Date.now() - startedAt)) : Infinity;
    const forMs = Math.max(0, Math.min(polling.deadline() - Date.now(), repeatMs, 7 * DAY));
    const options: PollOptions = { seen, forMs, quietMs: quiet, pollMs, waitedMs: Date.now() - startedAt };
    // An attempt that follows a worker's death starts its time anew, so the deadline is kept here.
    const timeouts = { startToCloseTimeout: forMs + CALL_MS, scheduleToCloseTimeout: forMs + 30_000 };
    const activity = { summary, ...timeouts, retry: { maximumInterval: 5000 } };
    return call(name, activity, ...([polling.input(), options] as unknown as Args<N>)).catch(
      (error) => (failureOf(error), glance()),
    );
  };

  for (;;) {
    const sight = await runInterruptibly(interrupted, look);
    if (!sight) return;
    seen = sight.digest;
    yield sight;
  }
}

/** Does the work, or returns nothing as soon as it is interrupted. */
export async function runInterruptibly<T>(interrupted: () => boolean, work: () => Promise<T>): Promise<T | undefined> {
  if (interrupted()) return undefined;
  const scope = new CancellationScope();
  try {
    const result = await scope.run(() => Promise.race([work(), condition(interrupted)]));
    return interrupted() ? undefined : (result as T);
  } finally {
    scope.cancel();
  }
}

/** Rests before something is tried again: never less than the history can afford. */
export async function sleepUnless(ms: number, summary: string, interrupted: () => boolean): Promise<void> {
  await runInterruptibly(interrupted, () => sleep(Math.max(1, ms, currentQuietMs()), { summary }));
}

export function currentQuietMs(): number {
  return quietMs(workflowInfo().historySize, workflowInfo().historyLength);
}

export function isHistoryFull(): boolean {
  return workflowInfo().historySize > HISTORY_LIMIT.bytes || workflowInfo().historyLength > HISTORY_LIMIT.events;
}
