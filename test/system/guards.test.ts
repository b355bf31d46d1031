// Guards that fail, fall silent or are taken out of the site file.
import { expect, test, vi } from 'vitest';
import { parse, stringify } from 'yaml';
import { mnme } from '../support/cli.js';
import { tray } from '../support/example-site.js';
import { nodeIn, power, reasonOf } from '../support/operator.js';
import { serve } from '../support/running.js';
import { startStack } from '../support/stack.js';
import { startWorkerFor } from '../support/worker.js';
import { edit, fileGuard, fileSite } from './file-site.js';

async function start(onTestFinished, names, rest = {}, options = {}) {
  const site = await startStack({ site: fileSite(names, { safeguard: { returnTimeout: '3s' }, ...rest }), ...options });
  onTestFinished(site.stop);
  async function midFlash(id) {
    const letGo = site.sim.holdJob(id);
    const operation = await site.schedule(tray(id));
    await site.until(operation, /waiting for RMS/);
    return [operation, letGo];
  }
  return { ...site, midFlash, guards: names.map((name) => fileGuard(site.dir, name)) };
}

test.concurrent('a node is returned only on a positive answer', async ({ onTestFinished }) => {
  const site = await start(onTestFinished, ['only']);
  const [guard] = site.guards;
  guard.set('busy r1-t1');
  const id = await site.schedule(tray('r1-t1'));
  await site.until(id, /a job/);
  const mends = [guard.set('release fails on r1-t1'), guard.set('silent on r1-t1')];
  await site.abort(id);
  await site.until(id, 'Held');
  expect(guard.marksOn('r1-t1')).toBe(1);

  for (const mend of mends) mend();
  await site.until(id, 'Cancelled');
  expect(guard.marksOn('r1-t1')).toBe(0);
});

test.concurrent(
  'when one of two guards will not release, status and fleet say what is true of each',
  async ({ onTestFinished }) => {
    const site = await start(onTestFinished, ['willing', 'stubborn']);
    const [willing, stubborn] = site.guards;
    const mendRelease = stubborn.set('release fails on r1-t1');
    const id = await site.schedule(tray('r1-t1'));
    const status = await site.until(id, 'Held');
    expect([willing.marksOn('r1-t1'), stubborn.marksOn('r1-t1')]).toEqual([0, 1]);
    expect(nodeIn(status, tray('r1-t1')).note).toMatch(/still marked.*has let it go/);
    expect((await mnme(['fleet', '--api', site.apiAddress])).stdout).toMatch(/has let it go/);

    // An order does not wait behind a release that never ends, as when its worker has died.
    const mends = [mendRelease, stubborn.set('release hangs')];
    await vi.waitFor(() => expect(stubborn.has('is hanging')).toBe(true), 60_000);
    await site.retry(id);
    for (const mend of mends) mend();
    await site.until(id, 'Completed');
  },
);

test.concurrent(
  'a guard that leaves the site file across a restart holds the node, and is named with the way out',
  async ({ onTestFinished }) => {
    const site = await start(onTestFinished, ['kept', 'removed'], {}, { worker: false });
    const startWorker = async () => {
      const worker = await serve(site.siteFile, site.server.address, { args: ['--role', 'worker'] });
      onTestFinished(() => worker.stop());
      return worker;
    };
    let worker = await startWorker();
    const [id, letGo] = await site.midFlash('r1-t1');
    await worker.stop('SIGTERM');
    const undo = edit(site.siteFile, (text) => stringify({ ...parse(text), guards: [site.guards[0].config] }));
    worker = await startWorker();
    letGo();
    expect(reasonOf(await site.until(id, 'Held'))).toMatch(
      /guard command \(number 2\) is no longer.*put the guard back/,
    );
    expect(site.guards[1].marksOn('r1-t1')).toBe(1);

    await worker.stop('SIGTERM');
    undo();
    await startWorker();
    await site.retry(id);
    await site.until(id, 'Completed');
    expect(site.guards.map((guard) => guard.marksOn('r1-t1'))).toEqual([0, 0]);
  },
);

test.concurrent('a guard that errors between power-off and power-on leaves no tray off', async ({ onTestFinished }) => {
  const site = await start(onTestFinished, ['only'], { safeguard: { returnTimeout: '1m' } }, { worker: false });
  let readsBeforePowerOn = 0;
  const worker = await startWorkerFor(site, async (name, run, [subject]) => {
    const isFirstRead = name === 'readNodes' && subject.change === 'power-on' && readsBeforePowerOn++ === 0;
    const mend = isFirstRead ? site.guards[0].set('status fails on r1-t1') : undefined;
    return run().finally(mend);
  });
  onTestFinished(worker.stop);
  await site.until(await site.schedule(tray('r1-t1'), [power]), 'Completed');
  // The first read had no boot to compare with, so the tray would have been taken for booted.
  expect([readsBeforePowerOn, site.sim.node('r1-t1').power]).toEqual([2, 'on']);
});

test.concurrent("with a budget, a guard's malformed answer is in the status", async ({ onTestFinished }) => {
  const site = await start(onTestFinished, ['only'], { budget: { maxUnavailable: 2 } });
  const mend = site.guards[0].set('garbled');
  const id = await site.schedule(tray('r1-t1'));
  await site.until(id, /"oops.*which is not JSON/, 20_000);
  mend();
  await site.until(id, 'Completed');
});
