// A rollout's input and progress, from Temporal.
import { progressQuery } from '../app/messages/rollout.js';
import { describeRun, endedAbruptly, inputOf, neverRan } from '../app/runs.js';
import { Refusal } from '../core/refusal.js';
import { rolloutWorkflowId, type RolloutInput } from '../core/rollout/input.js';
import { newRolloutRecord, type RolloutRecord } from '../core/rollout/record.js';
import type { Backend } from './backend.js';

export async function readInput({ temporal }: Backend, id: string): Promise<RolloutInput> {
  if (await describeRun(temporal, rolloutWorkflowId(id))) return inputOf(temporal, rolloutWorkflowId(id));
  throw new Refusal('NOT_FOUND', `rollout_id: there is no rollout ${id}`);
}

/** Returns `known` itself if nothing has changed. */
export async function readProgress(
  { temporal }: Backend,
  input: RolloutInput,
  known?: RolloutRecord,
): Promise<RolloutRecord> {
  const handle = temporal.workflow.getHandle(rolloutWorkflowId(input.id));
  const run = await handle.describe();
  const answer = await handle
    .query(progressQuery, { seen: known?.revision })
    .catch((error: unknown) => (neverRan(error) ? null : Promise.reject(error)));
  const record = answer ?? known ?? newRolloutRecord(input);
  if (!endedAbruptly(run) || run.status.name === 'CONTINUED_AS_NEW') return record;
  const reason = 'its workflow was terminated; the operations that it had started go on by themselves';
  return { ...record, state: 'Failed', reason, changedAt: (run.closeTime ?? run.startTime).getTime() };
}
