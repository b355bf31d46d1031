// Taking over from an earlier stored format.
import type { Client } from '@temporalio/client';
import { setTimeout as sleep } from 'node:timers/promises';
import pMap from 'p-map';
import { BASELINE_ID } from '../app/messages/baseline.js';
import { moveOnSignal } from '../app/messages/common.js';
import { REMEDIATION_ID } from '../app/messages/remediation.js';
import { describeRun, isRunning, listAll, type Run } from '../app/runs.js';
import {
  EARLIER_QUEUES,
  FIRST_TASK_QUEUE,
  LEDGER_ID,
  LEDGER_TASK_QUEUE,
  NOTIFIER_ID,
  TASK_QUEUE,
} from '../core/names.js';
import { STEERING_ID } from '../core/site/owners.js';
import { messageOf } from '../core/text.js';
import { log } from '../drivers/log.js';

const EARLIER: string[] = Object.values(EARLIER_QUEUES);
const ANSWER_MS = 10_000;
/** A run takes 10,000 signals, and one whose tasks keep failing must not be filled with these. */
const REST_MS = { first: 250, last: 60_000 };

/** Whether the namespace has runs on the earlier queues. If not, a worker need not spend threads on them. */
export async function hasEarlierRuns(temporal: Client): Promise<boolean> {
  if (isLeftBehind(await describeRun(temporal, LEDGER_ID))) return true;
  return (await temporal.workflow.count(`TaskQueue IN ('${EARLIER.join("', '")}')`)).count > 0;
}

/** The workers that have just asked for the ledger's work on its earlier queue alone, each as `PID@HOST`. */
export async function findEarlierWorkers(temporal: Client): Promise<string[]> {
  const pollersOf = async (name: string): Promise<string[]> => {
    const { namespace } = temporal.options;
    const { pollers } = await temporal.workflowService.describeTaskQueue({ namespace, taskQueue: { name } });
    return pollers.flatMap(({ identity }) => identity ?? []);
  };
  const [earlier, newest] = [await pollersOf(EARLIER_QUEUES.ledger), await pollersOf(LEDGER_TASK_QUEUE)];
  return earlier.filter((worker) => !newest.includes(worker));
}

/**
 * Moves whatever can go on in a new run to the newest queues, and goes on looking, since a forgotten server may start
 * one anew. Resolves when the ledger has moved, or on `stopped`.
 */
export function moveToNewestQueues(temporal: Client, sendsNotices: boolean, stopped: AbortSignal): Promise<void> {
  let resolve = (): void => undefined;
  const ledgerHasMoved = new Promise<void>((moved) => (resolve = moved));
  async function look(): Promise<void> {
    if (!(await askToMove(temporal, LEDGER_ID))) resolve();
    const rollouts = await listAll(
      temporal,
      `WorkflowType = 'rollout' AND ExecutionStatus = 'Running' AND TaskQueue != '${TASK_QUEUE}'`,
    );
    const ids = [
      BASELINE_ID,
      STEERING_ID,
      REMEDIATION_ID,
      ...(sendsNotices ? [NOTIFIER_ID] : []),
      ...rollouts.map(({ workflowId }) => workflowId),
    ];
    await pMap(ids, (id) => askToMove(temporal, id), { concurrency: 4, stopOnError: false });
  }
  async function keepMovingOn(): Promise<void> {
    for (let restMs = REST_MS.first; !stopped.aborted; restMs = Math.min(1.2 * restMs, REST_MS.last)) {
      await temporal
        .withDeadline(Date.now() + ANSWER_MS, look)
        .catch((error: unknown) => stopped.aborted || log.warn(`cannot finish the upgrade: ${messageOf(error)}`));
      await sleep(restMs, undefined, { signal: stopped }).catch(() => undefined);
    }
  }
  return Promise.race([ledgerHasMoved, keepMovingOn()]);
}

/** Returns whether it has yet to move. */
async function askToMove(temporal: Client, workflowId: string): Promise<boolean> {
  if (!isLeftBehind(await describeRun(temporal, workflowId))) return false;
  const handle = temporal.workflow.getHandle(workflowId);
  // The task may be the one that moves it, which a signal would undo.
  if ((await handle.describe()).raw.pendingWorkflowTask?.startedTime) return true;
  // A forgotten worker that has the run in its memory would otherwise be given every task of it.
  const { namespace } = temporal.options;
  await temporal.workflowService.resetStickyTaskQueue({ namespace, execution: { workflowId } });
  await handle.signal(moveOnSignal);
  return true;
}

function isLeftBehind(run: Run | undefined): boolean {
  return run !== undefined && isRunning(run) && [FIRST_TASK_QUEUE, ...EARLIER].includes(run.taskQueue);
}
