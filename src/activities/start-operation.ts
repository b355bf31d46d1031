import type { Client } from '@temporalio/client';
import { v5 as uuidFrom } from 'uuid';
import type { AuditEntry } from '../core/audit.js';
import { TASK_QUEUE, workflowIdOf } from '../core/names.js';
import type { OperationInput } from '../core/operation/input.js';
import { summaryOf } from '../core/operation/record.js';
import { bypassesOf } from '../core/request.js';
import { clip, markdown } from '../core/text.js';
import {
  BYPASSES_KEY,
  ORIGIN_KEY,
  RACKS_KEY,
  racksToIndex,
  REQUESTER_KEY,
  STATE_KEY,
  type Memo,
} from '../workflows/messages.js';

/** Ids derive from tokens under this, so it can never change. */
const TOKEN_SPACE = 'b6f1c1de-3d0a-4a57-9c1e-6d6e6d650001';

/** Callers' tokens and those that mnme makes up are kept apart, so that neither can take the other's id. */
export function idFromToken(kind: string, token: string): string {
  return uuidFrom(Buffer.from(`${kind}:${token}`), TOKEN_SPACE);
}

/** Who asked for what, as the Web UI shows it. */
export function detailsOf({ caller, reason, values }: AuditEntry): string {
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
  const { id, accepted, request, impact } = input;
  const summary = summaryOf(input);
  const bypasses = Object.keys(bypassesOf(request));
  await temporal.workflow.start('maintenance', {
    workflowId: workflowIdOf(id),
    workflowIdConflictPolicy: 'FAIL',
    workflowIdReusePolicy: 'REJECT_DUPLICATE',
    taskQueue: TASK_QUEUE,
    args: [input],
    memo: { fingerprint, summary, audit: [accepted] } satisfies Memo,
    staticSummary: markdown(clip(summary, 150)),
    staticDetails: detailsOf(accepted),
    typedSearchAttributes: [
      { key: STATE_KEY, value: 'Scheduled' },
      { key: REQUESTER_KEY, value: clip(accepted.caller.name, 200) },
      { key: RACKS_KEY, value: racksToIndex(impact) },
      ...(bypasses.length > 0 ? [{ key: BYPASSES_KEY, value: bypasses }] : []),
      ...(origin === undefined ? [] : [{ key: ORIGIN_KEY, value: origin }]),
    ],
  });
}
