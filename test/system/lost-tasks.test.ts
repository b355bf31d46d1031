// Workflow tasks that time out or fail, with what Temporal then does to queries.
import { Client } from '@temporalio/client';
import proto from '@temporalio/proto';
import { NativeConnection, Worker } from '@temporalio/worker';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { startRecovery } from '../../src/app/start-recovery.js';
import { TASK_QUEUE } from '../../src/core/names.js';
import { WORKFLOW_BUNDLE } from '../../src/drivers/temporal.js';
import { serve } from '../support/running.js';
import { startStack } from '../support/stack.js';
import { startWorkerFor } from '../support/worker.js';

const resetSticky = ({ temporal }, { workflowId }) =>
  temporal.workflowService.resetStickyTaskQueue({ namespace: 'default', execution: { workflowId } });

/** Takes a workflow task as a worker would. */
async function takeTask({ temporal }) {
  const poll = () =>
    temporal.workflowService.pollWorkflowTaskQueue({ namespace: 'default', taskQueue: { name: TASK_QUEUE } });
  for (;;) {
    const task = await temporal.withDeadline(Date.now() + 60_000, poll);
    if (!task.query && task.taskToken?.length) return task;
  }
}

test.concurrent.for([
  ["mnme's query", false],
  ["another program's query, and more news,", true],
])('%s while a lost task is open leaves a history that replays', async ([, isForeign], { expect, onTestFinished }) => {
  const site = await startStack({ worker: false });
  onTestFinished(site.stop);
  const doomed = await serve(site.siteFile, site.server.address, { args: ['--role', 'worker'] });
  onTestFinished(() => doomed.stop());
  const id = await site.take(site.nextRack().trays[1], 3600);
  const handle = site.temporal.workflow.getHandle(`maintenance-${id}`);
  const isWaiting = ({ events }) => events.at(-1).timerStartedEventAttributes?.startToFireTimeout.seconds > 3000;
  await expect.poll(async () => isWaiting(await handle.fetchHistory())).toBe(true);
  const extend = (receipt) =>
    handle.signal('order', receipt, { action: 'extend', reason: '', seconds: 60 }, { name: 'a test', verified: true });

  // The query waits for the dead worker. Meanwhile a task starts, on a worker that will never finish it.
  await doomed.stop();
  await sleep(500);
  const asker = isForeign ? new Client({ connection: site.temporal.connection }) : site.temporal;
  const query = asker
    .withDeadline(Date.now() + 45_000, () => asker.workflow.getHandle(handle.workflowId).query('stop'))
    .catch(() => undefined);
  await sleep(300);
  await resetSticky(site, handle);
  await extend('first');
  await takeTask(site);
  const lostAt = Date.now();
  if (isForeign) await extend('second');
  onTestFinished((await startWorkerFor(site)).stop);
  await query;
  // The audit has the workflow's time, which must be that of the task that history has, and not of the lost one.
  const extendedAt = async () => (await handle.describe()).memo.audit.find(({ action }) => action === 'extend')?.at;
  await expect.poll(extendedAt).toBeDefined();
  expect(await extendedAt()).toBeGreaterThan(lostAt);

  await site.api.giveBackNodes({ maintenanceId: { value: id } }).catch(() => undefined);
  await handle.result();
  await Worker.runReplayHistory({ workflowBundle: { codePath: WORKFLOW_BUNDLE } }, await handle.fetchHistory());
});

async function failTasks(site, handle) {
  while ((await handle.describe()).raw.pendingWorkflowTask.attempt < 3) {
    const { taskToken } = await takeTask(site);
    await site.temporal.workflowService.respondWorkflowTaskFailed({ namespace: 'default', taskToken });
  }
}

/** Records a timer that the workflow never asked for. */
async function spoilHistory(site) {
  const { taskToken } = await takeTask(site);
  const timer = { timerId: '999', startToFireTimeout: { seconds: 3600 } };
  const commands = [
    {
      commandType: proto.temporal.api.enums.v1.CommandType.COMMAND_TYPE_START_TIMER,
      startTimerCommandAttributes: timer,
    },
  ];
  await site.temporal.workflowService.respondWorkflowTaskCompleted({ namespace: 'default', taskToken, commands });
}

test.for([
  ['while its tasks fail', 'its ledger', failTasks, /failed state/],
  ['while its tasks fail', 'a rebuilt ledger', failTasks, /failed state/],
  ['with a history that cannot be replayed', 'its ledger', spoilHistory],
  ['with a history that cannot be replayed', 'a rebuilt ledger', spoilHistory],
])('an operation that is terminated %s is held by %s', async ([, ledger, wedge, refusal]) => {
  const site = await startStack({ worker: false });
  onTestFinished(site.stop);
  let worker = await startWorkerFor(site);
  onTestFinished(() => worker.stop());
  const [tray] = site.nextRack().trays;
  site.sim.holdJob(tray.id);
  const id = await site.schedule(tray);
  await site.until(id, /waiting for RMS/);
  await worker.stop();

  const handle = site.temporal.workflow.getHandle(`maintenance-${id}`);
  await resetSticky(site, handle);
  await handle.signal('retry');
  await wedge(site, handle);
  await handle.terminate();
  if (ledger === 'a rebuilt ledger') await site.temporal.workflow.getHandle('admission').terminate();
  if (refusal)
    await expect(handle.query('stop')).rejects.toMatchObject({ cause: { details: expect.stringMatching(refusal) } });

  worker = await startWorkerFor(site);
  await site.until(id, /firmware has an unknown outcome/);
  expect([site.sim.marksOn(tray.id), site.sim.mutations().length]).toEqual([[id], 1]);
  await site.forceRelease(id, { evenIfRunning: true });
  await site.until(id, 'Failed');
  expect(site.sim.marksOn(tray.id)).toEqual([]);
});

test('a forced release that comes before the ledger has answered a recovery with no record leaves no mark', async () => {
  const site = await startStack({ worker: false });
  onTestFinished(site.stop);
  const worker = await startWorkerFor(site);
  onTestFinished(worker.stop);
  const [tray] = site.nextRack().trays;
  site.sim.failOnce(tray.id, 'firmware');
  const id = await site.schedule(tray);
  await site.until(id, 'Held');
  await worker.stopPolling();

  const handle = site.temporal.workflow.getHandle(`maintenance-${id}`);
  await resetSticky(site, handle);
  await handle.signal('retry');
  await failTasks(site, handle);
  await handle.terminate();
  await startRecovery(site.temporal, id);

  // Nothing serves the ledger's queue.
  const connection = await NativeConnection.connect({ address: site.server.address });
  const partial = await Worker.create({
    connection,
    taskQueue: TASK_QUEUE,
    workflowBundle: { codePath: WORKFLOW_BUNDLE },
    activities: worker.activities,
  });
  const { results } = await partial.runUntil(async () => {
    await site.until(id, /asking the ledger/);
    await site.forceRelease(id, { evenIfRunning: true });
    return site.until(id, 'Failed');
  });
  await connection.close();
  expect([site.sim.marksOn(tray.id), results[0].activities[0].outcome]).toEqual([[], 'OUTCOME_FAILED']);
});
