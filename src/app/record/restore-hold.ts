// What is done with open work when Temporal has gone back in time. Any number of processes may do it at once.

import { randomUUID } from 'node:crypto';
import { WorkflowNotFoundError, type Client } from '@temporalio/client';
import pMap from 'p-map';
import { idFromToken } from '../../core/ids.js';
import { LEDGER_ID, operationIdOf, shortRunId, TASK_QUEUE, workflowIdOf } from '../../core/names.js';
import type { OperationInput } from '../../core/operation/input.js';
import { worstCaseStatement } from '../../core/operation/statements.js';
import type { Listing } from '../../core/record/listing.js';
import { rolloutWorkflowId } from '../../core/rollout/input.js';
import { DAY } from '../../core/time.js';
import { siteTime } from '../../drivers/clock.js';
import { log } from '../../drivers/log.js';
import { BASELINE_ID } from '../messages/baseline.js';
import { claimSignal, pauseSignal } from '../messages/ledger.js';
import { STATE_KEY } from '../messages/listing.js';
import { listOpenWork } from '../open-work.js';
import { describeRun, findRun, inputOf, isRunning, listAll, type Run } from '../runs.js';
import { findLastEvent } from './history.js';

/** Its start is when the last restore was dealt with. It is stored, so it can never change. */
const RESTORE_ID = 'restore';
const AT_ONCE = { concurrency: 8 };
/** Above the number of any statement that the run itself has made. */
const LAST_WORD = 1e9;
const WHY = 'Temporal was restored from a backup';

export async function lastRestoreAt(temporal: Client): Promise<number> {
  return Number((await describeRun(temporal, RESTORE_ID))?.startTime ?? 0);
}

/**
 * `lostAt`: the time of something that the backup lacks. `open`: work that may be open although Temporal's list, which
 * is restored apart, does not say so. Its states are the record's.
 */
export async function holdAfterRestore(
  temporal: Client,
  lostAt: number,
  open: readonly Pick<Listing, 'id' | 'state'>[],
): Promise<void> {
  if (lostAt < (await lastRestoreAt(temporal))) return;
  log.error(`${WHY}: the site is paused and its open work is held; see "A restored Temporal" in the runbook`);
  await pause(temporal, `${WHY}, so what it says of open work may be out of date`);
  // The baseline may have forgotten that an image was taken back. Its successor repairs nothing until it is resumed.
  const surveys = await listAll(temporal, "WorkflowType = 'survey' AND ExecutionStatus = 'Running'");
  for (const run of [...surveys, await describeRun(temporal, BASELINE_ID)]) await terminate(temporal, run);

  const work = new Set([...open.map(({ id }) => id), ...(await listOpenWork(temporal)).map(operationIdOf)]);
  // Rollouts first, so that none starts an operation behind us.
  await pMap(work, async (id) => terminate(temporal, await describeRun(temporal, rolloutWorkflowId(id))), AT_ONCE);
  const started = open.filter(({ state }) => state === 'In Progress' || state === 'Held');
  await pMap(started, ({ id }) => claimIfQueued(temporal, id), AT_ONCE);
  await pMap(work, async (id) => reset(temporal, await findRun(temporal, id), lostAt), AT_ONCE);

  await temporal.workflow.start('site', {
    workflowId: RESTORE_ID,
    workflowIdConflictPolicy: 'TERMINATE_EXISTING',
    taskQueue: TASK_QUEUE,
    staticSummary: 'When Temporal was last found to have been restored',
  });
}

/** A site that has lost Temporal's database may have lost the record too, and then nothing shows the restore. */
export async function pauseIfAbandoned(temporal: Client): Promise<void> {
  const ledger = await describeRun(temporal, LEDGER_ID);
  if (!ledger || !isRunning(ledger)) return;
  const worked = await findLastEvent(temporal, ledger, ({ isTaskCompleted }) => isTaskCompleted);
  if (siteTime() - (worked?.at ?? Number(ledger.startTime)) < DAY || (await listOpenWork(temporal)).length === 0)
    return;
  await pause(temporal, 'work is open and no worker has run for a day, so Temporal may be an old backup');
}

/** A ledger that is not running has a successor that starts paused. */
async function pause(temporal: Client, reason: string): Promise<void> {
  await temporal.workflow
    .getHandle(LEDGER_ID)
    .signal(pauseSignal, randomUUID(), { paused: true, reason }, { name: 'mnme', verified: true })
    .catch(unlessEnded);
}

async function terminate(temporal: Client, run: Run | undefined): Promise<void> {
  if (run && isRunning(run))
    await temporal.workflow.getHandle(run.workflowId, run.runId).terminate(WHY).catch(unlessEnded);
}

/** Work that has started since the backup may have any of its nodes in mid-flash, and the ledger has none for it. */
async function claimIfQueued(temporal: Client, id: string): Promise<void> {
  const run = await describeRun(temporal, workflowIdOf(id));
  // One that has been reset has started nothing since.
  if (!run || !isRunning(run) || run.runId !== run.firstRunId) return;
  if (run.typedSearchAttributes.get(STATE_KEY) !== 'Scheduled') return;
  const statement = worstCaseStatement(await inputOf<OperationInput>(temporal, run.workflowId));
  await temporal.workflow
    .getHandle(LEDGER_ID)
    .signal(claimSignal, { id, run: shortRunId(run.runId), seq: LAST_WORD, ...statement })
    .catch(unlessEnded);
}

/** A reset run does no further step, and holds what the ledger has for it. */
async function reset(temporal: Client, run: Run | undefined, lostAt: number): Promise<void> {
  if (!run || !isRunning(run)) return;
  // A task since the restore may be that of a worker which remembered too much.
  const last = await findLastEvent(temporal, run, ({ isTaskCompleted, at }) => isTaskCompleted && at <= lostAt);
  if (!last) return terminate(temporal, run);
  await temporal.workflowService.resetWorkflowExecution({
    namespace: temporal.options.namespace,
    workflowExecution: { workflowId: run.workflowId, runId: run.runId },
    workflowTaskFinishEventId: last.id as never,
    reason: WHY,
    // Temporal does nothing if the present run was made by this request.
    requestId: idFromToken('restore', `${run.workflowId} ${run.firstRunId}`),
  });
}

function unlessEnded(error: unknown): void {
  if (!(error instanceof WorkflowNotFoundError)) throw error;
}
