// One token makes one operation or rollout, however often it is sent.
import { createHash } from 'node:crypto';
import { WorkflowExecutionAlreadyStartedError } from '@temporalio/client';
import type { Memo } from '../app/messages/listing.js';
import { describeRun } from '../app/runs.js';
import type { OperationInput } from '../core/operation/input.js';
import { asAccepted } from '../core/record/sights.js';
import { Refusal } from '../core/refusal.js';
import { canonicalForm } from '../core/request/request.js';
import type { RolloutInput } from '../core/rollout/input.js';
import type { Backend } from './backend.js';

export function fingerprintOf(request: object): string {
  return createHash('sha256').update(canonicalForm(request)).digest('hex');
}

/** Resolves if `start` does, or if the token has ever been accepted with the same request. */
export async function acceptOnce(
  { temporal, store, follower, tellLedger }: Backend,
  { id, workflowId, token, request }: { id: string; workflowId: string; token: string; request: object },
  start: (fingerprint: string) => Promise<OperationInput | RolloutInput>,
): Promise<void> {
  const fingerprint = fingerprintOf(request);
  await tellLedger();
  // Temporal refuses an id only for as long as it keeps the workflow.
  let refusal: unknown = new Refusal(
    'UNAVAILABLE',
    'idempotency_token: it has been used, and the record cannot say for what',
  );
  if (token === '' || !(await follower.isUsed(id))) {
    try {
      return await follower.noteAccepted(asAccepted(await start(fingerprint), { fingerprint }));
    } catch (error) {
      // A request that was accepted once is not refused because the site has changed since.
      if (!(error instanceof WorkflowExecutionAlreadyStartedError || (error instanceof Refusal && token !== '')))
        throw error;
      refusal = error;
    }
  }
  const earlier: Memo | undefined =
    (await store.load(id).catch(() => undefined))?.story ?? (await describeRun(temporal, workflowId))?.memo;
  if (!earlier) throw refusal;
  if (earlier.fingerprint === fingerprint) return;
  throw new Refusal(
    'ALREADY_EXISTS',
    `idempotency_token: it was used for a different request, which became ${workflowId}`,
  );
}
