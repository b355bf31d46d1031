import { Worker } from '@temporalio/worker';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { TASK_QUEUE } from '../../src/core/names.js';
import { WORKFLOW_BUNDLE } from '../../src/drivers/temporal.js';
import { serve } from '../support/running.js';
import { startStack } from '../support/stack.js';
import { startWorkerFor } from '../support/worker.js';

test('a query that is answered while a lost task is open leaves a history that replays', async () => {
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
  const query = site.temporal.withDeadline(Date.now() + 30_000, () => handle.query('stop')).catch(() => undefined);
  await sleep(300);
  const { workflowService: service } = site.temporal;
  await service.resetStickyTaskQueue({ namespace: 'default', execution: { workflowId: handle.workflowId } });
  await extend('first');
  const poll = () => service.pollWorkflowTaskQueue({ namespace: 'default', taskQueue: { name: TASK_QUEUE } });
  while ((await site.temporal.withDeadline(Date.now() + 60_000, poll)).query);
  await extend('second');
  onTestFinished((await startWorkerFor(site)).stop);
  await query;

  await site.api.giveBackNodes({ maintenanceId: { value: id } }).catch(() => undefined);
  await handle.result();
  await Worker.runReplayHistory({ workflowBundle: { codePath: WORKFLOW_BUNDLE } }, await handle.fetchHistory());
});
