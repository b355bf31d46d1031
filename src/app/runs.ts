// Finding an operation in Temporal, which activities and the API both do.
import { status } from '@grpc/grpc-js';
import {
  isGrpcServiceError,
  WorkflowNotFoundError,
  type Client,
  type WorkflowExecutionInfo,
  type WorkflowHandle,
} from '@temporalio/client';
import { defaultPayloadConverter } from '@temporalio/common';
import { workflowIdOf } from '../core/names.js';
import { isFinal, type OperationRecord } from '../core/operation/record.js';
import { Refusal } from '../core/refusal.js';
import type { RolloutRecord } from '../core/rollout/record.js';
import { messageOf } from '../core/text.js';
import { STATE_KEY } from './messages/listing.js';
import { statusQuery, type StatusPage } from './messages/operation.js';
import { progressQuery } from './messages/rollout.js';

/** The SDK's code for a history that differs from what the workflow does. */
const CANNOT_REPLAY = 'TMPRL1100';

export interface Run extends Pick<WorkflowExecutionInfo, 'type' | 'workflowId' | 'runId' | 'taskQueue' | 'status'> {
  historyLength: number;
  startTime: Date;
  closeTime?: Date;
  memo?: Record<string, unknown>;
  typedSearchAttributes: WorkflowExecutionInfo['typedSearchAttributes'];
  /** Of the run that was started, where this one was reset from it or goes on from it. */
  firstRunId?: string;
}

type RunRef = Pick<Run, 'workflowId' | 'runId'>;

export function describeRun(temporal: Client, workflowId: string, runId?: string): Promise<Run | undefined> {
  return temporal.workflow
    .getHandle(workflowId, runId)
    .describe()
    .then(
      (run) => Object.assign(run, { firstRunId: run.raw.workflowExecutionInfo?.firstRunId || undefined }),
      (error: unknown) => (error instanceof WorkflowNotFoundError ? undefined : Promise.reject(error)),
    );
}

export function isRunning(run: Run | undefined): boolean {
  return run?.status.name === 'RUNNING';
}

/** It was terminated, or failed, before it had given everything back. */
export function endedAbruptly(run: Run): boolean {
  return !isRunning(run) && !isFinal(run.typedSearchAttributes.get(STATE_KEY));
}

/** The workflow that speaks for an operation: its own or, if that is dead, its recovery. */
export async function findRun(temporal: Client, id: string): Promise<Run | undefined> {
  const own = await describeRun(temporal, workflowIdOf(id));
  if (isRunning(own)) return own;
  const recovery = await describeRun(temporal, workflowIdOf(id, true));
  // Retention deletes a terminated run while its recovery may still hold nodes.
  return recovery && (!own || isRunning(recovery) || recovery.startTime > own.startTime) ? recovery : own;
}

/** All pages of an operation's status. Nothing if it will never answer, or is a recovery that is still loading. */
export async function readRecord(temporal: Client, run: RunRef): Promise<(OperationRecord & StatusPage) | undefined> {
  const record = await readStatusPage(temporal, run, 0);
  while (record && record.nodes.length < record.nodeCount) {
    const page = await readStatusPage(temporal, run, record.nodes.length);
    if (!page?.nodes.length) break;
    record.nodes.push(...page.nodes);
  }
  return record;
}

export function readStatusPage(temporal: Client, run: RunRef, from: number): Promise<StatusPage | undefined> {
  return ask(temporal, run, (handle) => handle.query(statusQuery, { from }));
}

/** Of a rollout. Nothing if it will never answer. */
export function readProgress(temporal: Client, run: RunRef): Promise<RolloutRecord | undefined> {
  return ask(temporal, run, (handle) => handle.query(progressQuery));
}

async function ask<T>(
  temporal: Client,
  { workflowId, runId }: RunRef,
  query: (handle: WorkflowHandle) => Promise<T | null>,
): Promise<T | undefined> {
  const handle = temporal.workflow.getHandle(workflowId, runId);
  try {
    return (await query(handle)) ?? undefined;
  } catch (error) {
    if (neverRan(error)) return undefined;
    if (!hasFailingTasks(error)) throw error;
    if (!isRunning(await handle.describe())) return undefined;
    throw new Refusal('UNAVAILABLE', `the tasks of ${workflowId} keep failing; see "A stuck workflow" in the runbook`);
  }
}

/** Temporal cannot query a workflow that was terminated before it first ran. */
export function neverRan(error: unknown): boolean {
  return isQueryRefused(error, /closed before/i);
}

/** Nor one whose last tasks failed or timed out, or whose history cannot be replayed. If it is terminated then, it never answers again. */
export function hasFailingTasks(error: unknown): boolean {
  return isQueryRefused(error, /failed state/i) || messageOf(error).includes(CANNOT_REPLAY);
}

function isQueryRefused(error: unknown, why: RegExp): boolean {
  const cause = error instanceof Error ? error.cause : undefined;
  return isGrpcServiceError(cause) && cause.code === status.FAILED_PRECONDITION && why.test(cause.details);
}

/** A workflow's argument, from the first event of its history. It needs no worker. */
export async function inputOf<Input>(temporal: Client, workflowId: string): Promise<Input> {
  const { history } = await temporal.workflowService.getWorkflowExecutionHistory({
    namespace: temporal.options.namespace,
    execution: { workflowId },
    maximumPageSize: 1,
  });
  const payload = history?.events?.[0]?.workflowExecutionStartedEventAttributes?.input?.payloads?.[0];
  if (!payload) throw new TypeError(`${workflowId} has no input`);
  return defaultPayloadConverter.fromPayload(payload);
}

export async function listAll(temporal: Client, query: string): Promise<WorkflowExecutionInfo[]> {
  const runs: WorkflowExecutionInfo[] = [];
  for await (const run of temporal.workflow.list({ query })) runs.push(run);
  return runs;
}
