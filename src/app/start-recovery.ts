import type { Client } from '@temporalio/client';
import { TASK_QUEUE, workflowIdOf } from '../core/names.js';
import { log } from '../drivers/log.js';
import {
  BYPASSES_KEY,
  NODES_KEY,
  ORIGIN_KEY,
  RACKS_KEY,
  REQUESTER_KEY,
  STATE_KEY,
  type Memo,
} from './messages/listing.js';
import { describeRun } from './runs.js';

/** For an operation whose workflow is dead. It does nothing if a recovery is running. */
export async function startRecovery(temporal: Client, id: string): Promise<void> {
  const own = await describeRun(temporal, workflowIdOf(id));
  // Once retention has deleted the operation's own run, an earlier recovery still knows what it was asked to do.
  const dead = own ?? (await describeRun(temporal, workflowIdOf(id, true)));
  if (!dead)
    return log.error({ operationId: id }, 'a deleted operation holds nodes; see "A lost ledger" in the runbook');
  const { summary, fingerprint }: Memo = dead.memo ?? {};
  const names = [REQUESTER_KEY, ORIGIN_KEY, RACKS_KEY, NODES_KEY, BYPASSES_KEY].map(({ name }) => name);
  await temporal.workflow.start('recovery', {
    workflowId: workflowIdOf(id, true),
    workflowIdConflictPolicy: 'USE_EXISTING',
    taskQueue: TASK_QUEUE,
    args: own ? [id] : [id, dead.runId],
    memo: { summary, fingerprint },
    staticSummary: 'Stands in for a terminated operation',
    typedSearchAttributes: [
      { key: STATE_KEY, value: 'In Progress' },
      ...dead.typedSearchAttributes.getAll().filter(({ key }) => names.includes(key.name)),
    ],
  });
  log.warn({ operationId: id }, 'an operation was terminated with nodes reserved; its recovery has started');
}
