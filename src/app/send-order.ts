import { isGrpcServiceError, WorkflowNotFoundError, type Client } from '@temporalio/client';
import type { SignalDefinition } from '@temporalio/common';
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Caller } from '../core/audit.js';
import { pollAfterMs } from '../core/operation/pacing.js';
import { answerQuery } from './messages/common.js';
import { describeRun, isRunning } from './runs.js';

/** Gives a workflow an order, and waits for its answer. Returns nothing if the workflow ended before it could answer. */
export async function sendOrder<Order>(
  temporal: Client,
  workflowId: string,
  signal: SignalDefinition<[string, Order, Caller]>,
  order: Order,
  caller: Caller,
): Promise<{ objection?: string } | undefined> {
  for (;;) {
    const run = await describeRun(temporal, workflowId);
    if (!run || !isRunning(run)) return undefined;
    // The answer stays with this run, even if the workflow has continued as new by the time it is fetched.
    const handle = temporal.workflow.getHandle(workflowId, run.runId);
    const receipt = randomUUID();
    try {
      await handle.signal(signal, receipt, order, caller);
    } catch (error) {
      if (error instanceof WorkflowNotFoundError) continue;
      throw error;
    }

    for (let isOver = false, startedAt = Date.now(); ;) {
      const answer = await handle.query(answerQuery, receipt);
      if (answer || isOver) return answer ?? undefined;
      await sleep(pollAfterMs(500, Date.now() - startedAt));
      isOver = !isRunning(await handle.describe());
    }
  }
}

/** Temporal has refused a signal, because the run has had all that it may. */
export function hasNoSignalsLeft(error: unknown): boolean {
  const cause = error instanceof Error ? error.cause : undefined;
  return isGrpcServiceError(cause) && /limit for signal events/i.test(cause.details);
}
