import type { Client, WorkflowOptions } from '@temporalio/client';
import type { SearchAttributePair } from '@temporalio/common';
import type { AuditEntry } from '../core/audit.js';
import { TASK_QUEUE, workflowIdOf } from '../core/names.js';
import { describeRequest } from '../core/operation/details.js';
import type { OperationInput } from '../core/operation/input.js';
import { summaryOf } from '../core/operation/record.js';
import { bypassesOf } from '../core/request/audit.js';
import { clip, markdown, messageOf } from '../core/text.js';
import {
  BYPASSES_KEY,
  NODES_KEY,
  nodesToIndex,
  ORIGIN_KEY,
  RACKS_KEY,
  racksToIndex,
  REQUESTER_KEY,
  STATE_KEY,
  type Memo,
} from './messages/listing.js';

export { idFromToken, operationIdFor } from '../core/ids.js';

/** Throws `WorkflowExecutionAlreadyStartedError` if the id has been used, however that operation ended. */
export async function startOperation(
  temporal: Client,
  input: OperationInput,
  { fingerprint, origin }: { fingerprint?: string; origin?: string },
): Promise<void> {
  const start = async (more: SearchAttributePair[]): Promise<void> => {
    const options = startOptionsOf(input, summaryOf(input), fingerprint, [
      { key: RACKS_KEY, value: racksToIndex(input.impact) },
      ...(origin === undefined ? [] : [{ key: ORIGIN_KEY, value: origin }]),
      ...more,
    ]);
    await temporal.workflow.start('maintenance', { ...options, workflowId: workflowIdOf(input.id), args: [input] });
  };
  return start([{ key: NODES_KEY, value: nodesToIndex(input.impact) }]).catch((error: unknown) => {
    // The namespace lacks that attribute, and nothing was started.
    if (messageOf(error).includes(NODES_KEY.name)) return start([]);
    throw error;
  });
}

/** What an operation and a rollout have in common: an id is used once, and Temporal's lists show who asked for what. */
export function startOptionsOf(
  { accepted, request }: { accepted: AuditEntry; request: Parameters<typeof bypassesOf>[0] },
  summary: string,
  fingerprint: string | undefined,
  attributes: SearchAttributePair[] = [],
): Omit<WorkflowOptions, 'workflowId'> {
  const bypasses = Object.keys(bypassesOf(request));
  return {
    workflowIdConflictPolicy: 'FAIL',
    workflowIdReusePolicy: 'REJECT_DUPLICATE',
    taskQueue: TASK_QUEUE,
    memo: { fingerprint, summary, audit: [accepted] } satisfies Memo,
    staticSummary: markdown(clip(summary, 150)),
    staticDetails: describeRequest(accepted),
    typedSearchAttributes: [
      { key: STATE_KEY, value: 'Scheduled' },
      { key: REQUESTER_KEY, value: clip(accepted.caller.name, 200) },
      ...(bypasses.length > 0 ? [{ key: BYPASSES_KEY, value: bypasses }] : []),
      ...attributes,
    ],
  };
}
