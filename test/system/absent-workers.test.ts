import { expect, onTestFinished, test } from 'vitest';
import { checkRecord } from '../../src/sim/checker.js';
import { eventually } from '../support/eventually.js';
import { startStack } from '../support/stack.js';
import { startWorkerFor } from '../support/worker.js';

test('a job that ends while every worker is down is seen at the first poll after the restart', async () => {
  const site = await startStack({ worker: false });
  let worker = await startWorkerFor(site);
  onTestFinished(() => worker.stop().then(site.stop));
  const [, tray] = site.nextRack().trays;
  const letGo = site.sim.holdJob(tray.id);
  const id = await site.schedule(tray);
  await site.until(id, /waiting for RMS to finish/);

  await worker.stop();
  letGo();
  await eventually(async () => expect(site.sim.record.map(({ type }) => type)).toContain('job-ended'));
  const polls = site.sim.calls('GetJobStatus');
  worker = await startWorkerFor(site);

  await site.until(id, 'Completed');
  expect(site.sim.calls('GetJobStatus') - polls).toBe(1);
  expect([site.sim.mutations().length, checkRecord(site.sim.record)]).toEqual([1, []]);
});
