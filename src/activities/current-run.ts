// Whether an activity may still act. A reset run, a frozen worker and a lost task all bring steps that come too late.
import { ApplicationFailure, Context } from '@temporalio/activity';
import type { Client } from '@temporalio/client';
import { RUN_WAS_RESET, SENDING, type SentNodes } from '../app/messages/worker.js';
import type { OperationRef } from '../core/operation/input.js';

/** Temporal gives up on a step after 20 s of silence, so its word holds for much longer than this. */
export const CONFIRMED_FOR_MS = 2000;
export const HEARTBEAT_MS = 2000;

/** A reset run replays to some earlier moment and would do again what has been done. Nothing works for it. */
export function refuseIfReset({ run }: OperationRef): void {
  if (Context.current().info.workflowExecution?.runId === run) return;
  throw ApplicationFailure.nonRetryable('this run was reset, so it changes nothing', RUN_WAS_RESET);
}

/**
 * Returns a check that throws if Temporal has given up on this step, to be made just before each write. The SDK's own
 * heartbeat brings that news only later, when the write has been made.
 */
export function createWantedCheck(temporal: Client): () => Promise<void> {
  const { taskToken } = Context.current().info;
  let askedAt = -Infinity;
  let answer = Promise.resolve();
  return () => {
    if (Math.abs(Date.now() - askedAt) > CONFIRMED_FOR_MS)
      [askedAt, answer] = [Date.now(), temporal.activity.heartbeat(taskToken)];
    return answer;
  };
}

/**
 * Prepares a call that must never be repeated, has Temporal record that it is about to be made, and makes it. So a step
 * that timed out without that record did nothing, and never will. These heartbeats go one at a time, as one that was
 * overtaken would erase the record.
 */
export async function callOnce<T>(
  temporal: Client,
  prepare: () => Promise<() => Promise<T>>,
  unsent: (error: unknown) => T,
): Promise<T> {
  const context = Context.current();
  let beats = Promise.resolve();
  const beat = (details?: string): Promise<void> =>
    (beats = beats.then(() => temporal.activity.heartbeat(context.info.taskToken, details)));
  let timer = setInterval(() => void beat().catch(() => undefined), HEARTBEAT_MS);
  try {
    let send: () => Promise<T>;
    try {
      send = await prepare().finally(() => clearInterval(timer));
      const preparedAt = Date.now();
      await beat(SENDING);
      // The worker may have been frozen since, and what it checked may no longer hold.
      if (Date.now() - preparedAt > CONFIRMED_FOR_MS) throw new Error('its last check of the guards had grown old');
    } catch (error) {
      return unsent(error);
    }
    timer = setInterval(() => context.heartbeat(SENDING), HEARTBEAT_MS);
    return await send();
  } finally {
    clearInterval(timer);
  }
}

/**
 * The same for calls that are made one by one, some long after others. Each may be made once `record` has resolved for
 * it. After one heartbeat has failed none succeeds, since that one may yet arrive and erase a later record.
 */
export async function callEachOnce<T>(
  temporal: Client,
  work: (record: (places: readonly number[]) => Promise<void>) => Promise<T>,
): Promise<T> {
  const { taskToken } = Context.current().info;
  const sent: SentNodes = [];
  let beats = Promise.resolve();
  const record = (places: readonly number[]): Promise<void> => {
    sent.push(...places);
    return (beats = beats.then(() => temporal.activity.heartbeat(taskToken, sent)));
  };
  const timer = setInterval(() => void record([]).catch(() => undefined), HEARTBEAT_MS);
  try {
    return await work(record);
  } finally {
    clearInterval(timer);
  }
}
