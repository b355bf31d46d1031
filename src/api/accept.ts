// One token makes one operation or rollout, however often it is sent.
import { WorkflowExecutionAlreadyStartedError, type Client } from '@temporalio/client';
import { createHash } from 'node:crypto';
import type { Memo } from '../app/messages/listing.js';
import { describeRun } from '../app/runs.js';
import { Refusal } from '../core/refusal.js';
import { canonicalForm } from '../core/request/request.js';

export function fingerprintOf(request: object): string {
  return createHash('sha256').update(canonicalForm(request)).digest('hex');
}

/** Resolves if `start` does, or if the token has started this workflow before, with the same request. */
export async function acceptOnce(
  temporal: Client,
  { workflowId, token, request }: { workflowId: string; token: string; request: object },
  start: (fingerprint: string) => Promise<void>,
): Promise<void> {
  const fingerprint = fingerprintOf(request);
  try {
    await start(fingerprint);
  } catch (error) {
    // A request that was accepted once is not refused because the site has changed since.
    const mayBeResent =
      error instanceof WorkflowExecutionAlreadyStartedError || (error instanceof Refusal && token !== '');
    const earlier = mayBeResent && (await describeRun(temporal, workflowId));
    if (!earlier) throw error;
    // Temporal ignores the arguments of a duplicate start, so the first request's fingerprint is kept and compared.
    if ((earlier.memo as Memo | undefined)?.fingerprint === fingerprint) return;
    throw new Refusal(
      'ALREADY_EXISTS',
      `idempotency_token: it was used for a different request, which became ${workflowId}`,
    );
  }
}
