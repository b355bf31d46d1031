import type { Client, WorkflowOptions } from '@temporalio/client';
import type { SearchAttributePair } from '@temporalio/common';
import { v5 as uuidFrom } from 'uuid';
import type { AuditEntry } from '../core/audit.js';
import { TASK_QUEUE, workflowIdOf } from '../core/names.js';
import type { OperationInput } from '../core/operation/input.js';
import { summaryOf } from '../core/operation/record.js';
import { bypassesOf } from '../core/request/request.js';
import { clip, markdown } from '../core/text.js';
import { BYPASSES_KEY, ORIGIN_KEY, RACKS_KEY, racksToIndex, REQUESTER_KEY, STATE_KEY, type Memo } from './messages.js';

/** Ids derive from tokens under this, so it can never change. */
const TOKEN_SPACE = 'b6f1c1de-3d0a-4a57-9c1e-6d6e6d650001';

/** Callers' tokens and those that mnme makes up are kept apart, so that neither can take the other's id. */
export function idFromToken(kind: string, token: string): string {
  return uuidFrom(Buffer.from(`${kind}:${token}`), TOKEN_SPACE);
}

/** Who asked for what, as the Web UI shows it. */
function detailsOf({ caller, reason, values }: AuditEntry): string {
  return Object.entries({ requester: caller.name, reason, ...values })
    .flatMap(([name, value]) => (value ? [`- **${markdown(name)}**: ${markdown(clip(value, 300))}`] : []))
    .join('\n');
}

/** Throws `WorkflowExecutionAlreadyStartedError` if the id has been used, however that operation ended. */
export async function startOperation(
  temporal: Client,
  input: OperationInput,
  { fingerprint, origin }: { fingerprint?: string; origin?: string },
): Promise<void> {
  const options = startOptionsOf(input, summaryOf(input), fingerprint, [
    { key: RACKS_KEY, value: racksToIndex(input.impact) },
    ...(origin === undefined ? [] : [{ key: ORIGIN_KEY, value: origin }]),
  ]);
  await temporal.workflow.start('maintenance', { ...options, workflowId: workflowIdOf(input.id), args: [input] });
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
    staticDetails: detailsOf(accepted),
    typedSearchAttributes: [
      { key: STATE_KEY, value: 'Scheduled' },
      { key: REQUESTER_KEY, value: clip(accepted.caller.name, 200) },
      ...(bypasses.length > 0 ? [{ key: BYPASSES_KEY, value: bypasses }] : []),
      ...attributes,
    ],
  };
}

/** The id follows from the rollout and the unit, so Temporal itself refuses to start an operation twice. */
export function operationIdFor(rolloutId: string, { unit, attempt = 0 }: { unit: number; attempt?: number }): string {
  return idFromToken('rollout-unit', `${rolloutId} ${unit} ${attempt}`);
}
