import type { Client } from '@temporalio/client';
import { operationIdOf } from '../core/names.js';
import { progressQuery } from './messages/rollout.js';
import { STATE_KEY, type Memo } from './messages/listing.js';
import { listAll } from './runs.js';

const LISTED = 20;
const ANSWER_MS = 3000;

export const OPEN_ROLLOUTS = "WorkflowType = 'rollout' AND ExecutionStatus = 'Running'";

/** The rollouts that need a person. One that does not answer is listed all the same. */
export async function findHeldRollouts(temporal: Client): Promise<{ id: string; summary: string; reason: string }[]> {
  const runs = await listAll(temporal, `${OPEN_ROLLOUTS} AND ${STATE_KEY.name} = 'Held'`);
  const described = runs.slice(0, LISTED).map(async ({ workflowId, memo }) => {
    const record = await temporal
      .withDeadline(Date.now() + ANSWER_MS, () => temporal.workflow.getHandle(workflowId).query(progressQuery))
      .catch(() => undefined);
    // The list lags a moment behind a resume.
    if (record && record.state !== 'Held') return [];
    const { summary = '' }: Memo = memo ?? {};
    return [{ id: operationIdOf(workflowId), summary, reason: record?.reason ?? 'its workflow does not answer' }];
  });
  return (await Promise.all(described)).flat();
}
