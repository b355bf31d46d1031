// Steps that run late, or not at all.
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { checkRecord } from '../../src/sim/checker.js';
import { eventually } from '../support/eventually.js';
import { reasonOf } from '../support/operator.js';
import { serve } from '../support/running.js';
import { startStack } from '../support/stack.js';
import { startWorkerFor } from '../support/worker.js';

/** A site whose worker passes each activity through `around(site, name, run, args)`. */
async function start(onTestFinished, around, site = {}) {
  const stack = await startStack({ worker: false, site });
  onTestFinished(stack.stop);
  const worker = await startWorkerFor(stack, (...step) => around(stack, ...step));
  onTestFinished(worker.stop);
  return stack;
}

test.concurrent('a pause while a returned user is waited for stops the first flash', async ({ onTestFinished }) => {
  let hasComeBack = false;
  const site = await start(onTestFinished, ({ sim }, name, run, [subject]) => {
    if (name === 'submitChange' && !hasComeBack) sim.tenantStays(subject.ids[0]);
    hasComeBack ||= name === 'submitChange';
    return run();
  });
  const [, tray] = site.nextRack().trays;
  const id = await site.schedule(tray);
  await site.until(id, /tenant/);
  await site.api.pauseSite({ reason: 'a test' });
  site.sim.tenantLeaves(tray.id);
  await site.until(id, /mnme resume/);
  expect(site.sim.mutations()).toEqual([]);
  await site.api.resumeSite({});
  await site.until(id, 'Completed');
});

test.concurrent('a task that is lost before it calls RMS is sent again at once', async ({ onTestFinished }) => {
  let tries = 0;
  let letGo;
  const lost = new Promise((resolve) => (letGo = resolve));
  const site = await start(onTestFinished, (_site, name, run) =>
    name === 'submitChange' && tries++ === 0 ? lost.then(run) : run(),
  );
  onTestFinished(letGo);
  await site.until(await site.schedule(site.nextRack().trays[1]), 'Completed');
  // The lost task turns up after all.
  letGo();
  await sleep(1000);
  expect([tries, site.sim.calls('ApplyFirmwareObject')]).toEqual([2, 1]);
});

test.concurrent('a worker that thaws does nothing for operations that have ended', async ({ onTestFinished }) => {
  let letGo;
  const frozen = new Promise((resolve) => (letGo = resolve));
  const late = [];
  const site = await start(onTestFinished, (_site, name, run) => {
    if (name !== 'guardNodes' || late.length > 0) return run();
    late.push(frozen.then(run));
    return late[0];
  });
  onTestFinished(letGo);
  const [, tray] = site.nextRack().trays;
  await site.until(await site.schedule(tray), 'Completed');
  letGo();
  await Promise.allSettled(late);
  expect(checkRecord(site.sim.record)).toEqual([]);
});

test.concurrent('an order to a recovery that is still loading is answered', async ({ onTestFinished }) => {
  let forcing;
  const site = await start(onTestFinished, async (stack, name, run, [id]) => {
    if (name !== 'readInput') return run();
    forcing ??= stack.forceRelease(id, { evenIfRunning: true });
    await Promise.race([forcing.catch(() => undefined), sleep(2000)]);
    return run();
  });
  const [, tray] = site.nextRack().trays;
  site.sim.failOnce(tray.id, 'firmware');
  const id = await site.schedule(tray);
  await site.until(id, 'Held');
  await site.temporal.workflow.getHandle(`maintenance-${id}`).terminate();
  await eventually(() => expect(site.sim.marksOn(tray.id)).toEqual([]));
  await forcing;
});

test.concurrent('a wait for a silent ledger ends, and a forced release still works', async ({ onTestFinished }) => {
  const site = await startStack({ site: { safeguard: { returnTimeout: '1h' } } });
  onTestFinished(site.stop);
  const [tray] = site.nextRack().trays;
  site.sim.tenantStays(tray.id);
  const id = await site.schedule(tray);
  await site.until(id, /tenant/);
  // A ledger that takes signals and never runs.
  await site.temporal.workflow.start('admission', {
    workflowId: 'admission',
    taskQueue: 'nobody',
    workflowIdConflictPolicy: 'TERMINATE_EXISTING',
  });
  site.sim.tenantLeaves(tray.id);
  expect(reasonOf(await site.until(id, /ledger, which does not answer/, 30_000))).toMatch(/until 2/);
  await site.forceRelease(id);
  await site.until(id, 'Failed');
  expect([site.sim.marksOn(tray.id), site.sim.mutations()]).toEqual([[], []]);
});

test(
  'a second worker that is stopped and continued leaves no mark',
  { timeout: 240_000 },
  async ({ onTestFinished }) => {
    const site = await startStack({ sim: { racks: 6 } });
    onTestFinished(site.stop);
    const second = await serve(site.siteFile, site.server.address, { args: ['--role', 'worker'] });
    onTestFinished(() => second.stop());
    await sleep(1000);
    process.kill(second.pid, 'SIGSTOP');
    await Promise.all(
      site.sim.racks.map(async ({ trays: [tray] }) => {
        site.sim.tenantStays(tray.id);
        const id = await site.schedule(tray);
        await expect.poll(() => site.sim.marksOn(tray.id), { timeout: 200_000 }).toEqual([id]);
        await site.temporal.workflow.getHandle(`maintenance-${id}`).signal('cancel');
        await expect(site.temporal.workflow.getHandle(`maintenance-${id}`).result()).rejects.toThrow(/cancel/i);
      }),
    );
    process.kill(second.pid, 'SIGCONT');
    await sleep(3000);
    await second.stop('SIGTERM');
    expect(checkRecord(site.sim.record)).toEqual([]);
  },
);
