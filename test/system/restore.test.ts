// Temporal is restored from a backup that was taken with work open. The site's own record is the judge.

import { setTimeout as sleep } from 'node:timers/promises';
import { clearLockedPorts } from 'get-port';
import { expect, onTestFinished, test } from 'vitest';
import { listOpenWork } from '../../src/app/open-work.js';
import { pauseIfAbandoned } from '../../src/app/record/restore-hold.js';
import { connect } from '../../src/client/index.js';
import { setClock } from '../../src/drivers/clock.js';
import { startEmbeddedTemporal } from '../../src/server/dev/embedded-temporal.js';
import { startSimulatedSite } from '../../src/sim/site.js';
import { rolloutsOf } from '../rollout/support.js';
import { backUpTemporal, restoreTemporal } from '../support/backup.js';
import { startCheck } from '../support/check.js';
import { firmware, nodeIn, operatorOf, power, reasonOf, stateOf } from '../support/operator.js';
import { serve } from '../support/running.js';
import { scratchDir } from '../support/scratch.js';
import { SMALL_RACK, startStack, writeSiteFile } from '../support/stack.js';

async function startSite(faultOf = () => undefined, more = {}) {
  const dir = scratchDir();
  const sim = await startSimulatedSite({ racks: 6, shape: SMALL_RACK });
  onTestFinished(sim.close);
  const check = await startCheck(faultOf);
  onTestFinished(check.stop);
  let server = await startEmbeddedTemporal({ dataDir: dir });
  const kill = () => (server.process.kill('SIGKILL'), server.stop());
  onTestFinished(kill);
  const siteFile = writeSiteFile(dir, sim, { checks: [check.config], ...more });
  return {
    sim,
    check,
    trays: sim.racks.map(({ trays }) => trays[1]),
    async backUp() {
      server.process.kill('SIGSTOP');
      await sleep(100);
      backUpTemporal(dir);
      server.process.kill('SIGCONT');
    },
    async restore() {
      await kill();
      restoreTemporal(dir);
      clearLockedPorts();
      server = await startEmbeddedTemporal({ dataDir: dir, port: server.port });
    },
    /** Each host keeps a record of its own. */
    async start(host) {
      const running = await serve(siteFile, server.address, { args: ['--data', `${dir}/${host}`] });
      const api = connect({ address: running.address });
      const stop = () => (api.close(), running.stop());
      onTestFinished(stop);
      return { api, stop, running, ...operatorOf(api), rollouts: rolloutsOf({ api }) };
    },
  };
}

const pauseOf = async ({ api }) => (await api.getSiteStatus().catch(() => undefined))?.pause;

test.for(['stopped', 'left running'])('with mnme %s, nothing that was open goes on by itself', async (how) => {
  let letCheckEnd;
  const checkMayEnd = new Promise((resolve) => (letCheckEnd = resolve));
  const site = await startSite((node) => (node.id === site.trays[1].id ? checkMayEnd : undefined));
  const { sim } = site;
  const [restarted, checked, aborted, canary, second, late] = site.trays;
  let mnme = await site.start('a');

  for (const { id } of [restarted, aborted]) {
    sim.tenantArrives(id);
    sim.tenantStays(id);
  }
  const letGo = sim.holdJob(canary.id);
  const ids = [await mnme.schedule(restarted, [power]), await mnme.schedule(checked), await mnme.schedule(aborted)];
  const rollout = await mnme.rollouts.start([canary, second]);
  await Promise.all([mnme.until(ids[0], 'In Progress'), mnme.until(ids[2], 'In Progress')]);
  await expect.poll(() => [site.check.runs.length, sim.mutations(canary.id).length]).toEqual([1, 1]);
  await site.backUp();

  // All of this is lost.
  await mnme.abort(ids[2]);
  await mnme.rollouts.abort(rollout);
  await mnme.until(ids[2], 'Cancelled');
  for (const { id } of [restarted, aborted]) sim.tenantLeaves(id);
  letGo();
  letCheckEnd();
  await Promise.all([mnme.until(ids[0], 'Completed'), mnme.until(ids[1], 'Completed')]);
  await mnme.rollouts.until(rollout, 'Cancelled');
  const ask = () => mnme.schedule(late, [power], { idempotencyToken: 'late' });
  const lost = await ask();
  await mnme.until(lost, 'Completed');
  const done = () => [sim.mutations().length, site.check.runs.length];
  const before = done();

  if (how === 'stopped') await mnme.stop();
  await site.restore();
  if (how !== 'stopped')
    expect([await mnme.running.exitCode, mnme.running.output()]).toEqual([
      1,
      expect.stringContaining('start it again'),
    ]);
  mnme = await site.start('a');
  await expect.poll(() => pauseOf(mnme)).toMatchObject({ by: 'mnme', reason: expect.stringContaining('restored') });
  const states = () => Promise.all(ids.map(async (id) => stateOf(await mnme.status(id))));
  await expect.poll(states).toEqual(['Held', 'Held', 'Held']);
  expect(nodeIn(await mnme.status(ids[0]), restarted).activities[0].outcome).toBe('OUTCOME_SUCCEEDED');

  await mnme.api.resumeSite();
  expect(await ask()).toBe(lost);
  await expect(mnme.retry(ids[2])).rejects.toThrow(/reset/);
  await sleep(3000);
  for (const id of ids) await mnme.forceRelease(id, { evenIfRunning: true });
  await expect.poll(states).toEqual(['Completed', 'Completed', 'Cancelled']);
  expect(stateOf(await mnme.rollouts.get(rollout))).toBe('Cancelled');
  expect([done(), await pauseOf(mnme)]).toEqual([before, undefined]);

  await mnme.until(await mnme.schedule(second), 'Completed');
});

test('one resume answers a restore for every host, and work that Temporal has lost is not left open', async () => {
  const site = await startSite();
  const [a, b] = await Promise.all([site.start('a'), site.start('b')]);
  await a.until(await a.schedule(site.trays[3]), 'Completed');
  await site.backUp();
  await a.until(await a.schedule(site.trays[0]), 'Completed');
  const waiting = await a.schedule(site.trays[1], [firmware()], { startTime: new Date(Date.now() + 3_600_000) });
  await sleep(2500);
  await Promise.all([a.stop(), b.stop()]);
  await site.restore();

  const first = await site.start('a');
  await expect.poll(() => pauseOf(first)).toMatchObject({ by: 'mnme' });
  expect(reasonOf(await first.until(waiting, 'Failed'))).toMatch(/Temporal no longer has/);
  await first.api.resumeSite();
  const letGo = site.sim.holdJob(site.trays[2].id);
  const next = await first.schedule(site.trays[2]);
  await first.until(next, /waiting for RMS/);

  const second = await site.start('b');
  letGo();
  await second.until(next, 'Completed');
  expect(await pauseOf(second)).toBeUndefined();
});

test('work that was queued at the backup, and is in mid-flash at the restore, holds its node', async () => {
  const site = await startSite();
  const [tray] = site.trays;
  let mnme = await site.start('a');
  await mnme.api.pauseSite({ reason: 'backup' });
  const id = await mnme.schedule(tray);
  await mnme.until(id, /paused|resume/);
  await site.backUp();
  const letGo = site.sim.holdJob(tray.id);
  await mnme.api.resumeSite();
  await mnme.until(id, /waiting for RMS/);
  await mnme.stop();
  await site.restore();

  mnme = await site.start('a');
  await mnme.until(id, 'Held');
  await mnme.api.resumeSite();
  const restart = await mnme.schedule(tray, [power]);
  await mnme.until(restart, /which is held/);
  expect([site.sim.mutations(tray.id).length, site.sim.marksOn(tray.id).length]).toEqual([1, 1]);

  letGo();
  await mnme.forceRelease(id, { evenIfRunning: true });
  await mnme.until(restart, 'Completed');
  expect(site.sim.marksOn(tray.id)).toEqual([]);
});

test('a remedy that was in flight is held for a person, and its ladder does not go on', async () => {
  let letCheckEnd;
  const checkMayEnd = new Promise((resolve) => (letCheckEnd = resolve));
  const rules = [{ name: 'bus', when: { alert: 'Xid79' }, try: ['restart', 'hard-restart'] }];
  const site = await startSite(() => checkMayEnd, { remediation: { rules, settle: '100ms' } });
  const [tray] = site.trays;
  let mnme = await site.start('a');
  site.sim.raiseAlert(tray.id, { id: 'Xid79', curedByRestarts: 1 });
  await expect.poll(() => site.check.runs.length).toBe(1);
  const [id] = site.sim.marksOn(tray.id);
  await site.backUp();
  letCheckEnd();
  await mnme.until(id, 'Completed');
  // The record notes the ledger's last event once a second. Without that, the restore shows only once the worker runs.
  await sleep(2500);
  await mnme.stop();
  await site.restore();

  mnme = await site.start('a');
  await expect.poll(async () => stateOf(await mnme.status(id))).toBe('Held');
  await mnme.api.resumeSite();
  await expect
    .poll(async () => (await mnme.api.getRemediation()).faults)
    .toMatchObject([{ nodeId: tray.id, detail: expect.stringContaining('held for a person') }]);
  await sleep(3000);
  expect(site.sim.mutations().map(({ kind }) => kind)).toEqual(['power-off', 'power-on']);
});

test('with work open and no worker for a day, the site starts paused', async () => {
  const site = await startStack();
  onTestFinished(site.stop);
  const startIn = async (hours) => {
    const now = performance.now();
    setClock({ at: Date.now() + hours * 3_600_000, from: now, to: now });
    await pauseIfAbandoned(site.temporal);
    return (await pauseOf(site))?.reason;
  };
  await site.until(await site.schedule(site.nextRack().trays[1]), 'Completed');
  await expect.poll(() => listOpenWork(site.temporal)).toEqual([]);
  expect(await startIn(25)).toBeUndefined();
  await site.until(await site.take(site.nextRack().trays[1], 7 * 86_400), /taken|give/);
  expect(await startIn(23)).toBeUndefined();
  expect(await startIn(25)).toMatch(/no worker has run for a day/);
});
