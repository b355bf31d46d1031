// Faults that mend themselves, and trays that are away for repair. The site's own record is the judge.
import { beforeAll, afterAll, test, expect } from 'vitest';
import { writeFileSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { startService } from '../../src/server/service.js';
import { checkRecord } from '../../src/sim/checker.js';
import { manifestFor } from '../../src/sim/site.js';
import { doneTo } from '../redfish/support.js';
import { rolloutsOf } from '../rollout/support.js';
import { edit } from './file-site.js';
import { startCheck } from '../support/check.js';
import { mnme } from '../support/cli.js';
import { eventually } from '../support/eventually.js';
import { startReceiver } from '../support/receiver.js';
import { serve } from '../support/running.js';
import { startStack } from '../support/stack.js';

const RESTART = 'power-off power-on';
let site, check, receiver, second, observer;
const failsCheck = new Set();
const retirements = [];

beforeAll(async () => {
  check = await startCheck(({ id }) => failsCheck.has(id) && 'a GPU is missing');
  site = await startStack({
    sim: { racks: 16, tenancy: 0 },
    async site({ dir }) {
      receiver = await startReceiver(dir);
      writeFileSync(join(dir, 'firmware.json'), manifestFor('3.0.0'));
      const rules = [
        { name: 'own', when: { alert: 'Xid13' }, try: [] },
        { name: 'bus', when: { alert: 'Xid79' }, try: ['restart', 'hard-restart'] },
        { name: 'latch', when: { alert: 'Latched' }, try: ['restart', 'restart'], latches: true },
        {
          name: 'memory',
          when: { reason: 'ecc' },
          try: [{ run: ['sh', '-c', 'echo $MNME_NODE >>resets'] }, 'reflash'],
        },
      ];
      return {
        checks: [check.config],
        manifests: { firmware: 'firmware.json' },
        remediation: { rules, settle: '500ms', storm: { nodes: 14, within: '1m' } },
        safeguard: { returnTimeout: '4s' },
        notify: [receiver.entry('json', ['held', 'failed', 'paused'])],
      };
    },
  });
  second = await serve(site.siteFile, site.server.address);
  observer = await startService({
    ...{ site: site.siteFile, temporal: site.server.address, namespace: 'default' },
    ...{ worker: false, metrics: { host: '127.0.0.1', port: 0 } },
  });
});
afterAll(async () => {
  await observer?.stop();
  await Promise.all([second?.stop(), site?.stop()]);
  for (const end of [check?.stop, receiver?.close]) end?.();
});

const done = (node) => doneTo(site.sim, node);
const raise = ({ id }, alert, curedByRestarts?) =>
  site.sim.raiseAlert(id, { id: alert, classifications: ['Hardware'], curedByRestarts });
const remediesOf = async ({ id }) =>
  (await site.api.getRemediation()).remedies.filter(({ nodeId }) => nodeId === id).toReversed();
const comesTo = (tray, ...outcomes) =>
  eventually(async () =>
    expect((await remediesOf(tray)).map(({ remedy, outcome }) => `${remedy} ${outcome}`)).toEqual(outcomes),
  );
const noticesOf = ({ id }) => receiver.json.filter((notice) => JSON.stringify(notice).includes(id));
const metric = async (name) => {
  const lines = (await (await fetch(observer.metricsUrl)).text()).split('\n');
  return Number(lines.find((line) => line.startsWith(`${name} `))?.slice(name.length));
};
const cli = (...args) => mnme([...args, '--api', site.apiAddress]);

test.concurrent(
  'a fault is mended once its tenant has left, starts a rung higher each time, and is then held',
  async () => {
    const [tray] = site.nextRack().trays;
    site.sim.tenantArrives(tray.id);
    site.sim.tenantStays(tray.id);
    raise(tray, 'Xid79', 1);
    await comesTo(tray, 'restart open');
    await sleep(1000);
    expect(done(tray)).toBe('');
    site.sim.tenantLeaves(tray.id);
    await comesTo(tray, 'restart mended');
    expect([done(tray), site.sim.marksOn(tray.id)]).toEqual([RESTART, []]);
    expect(check.runs.filter(({ passed }) => passed.includes(tray.id))).toHaveLength(1);

    raise(tray, 'Xid79', 1);
    await comesTo(tray, 'restart mended', 'hard-restart mended');
    raise(tray, 'Xid79', 1);
    await comesTo(tray, 'restart mended', 'hard-restart mended', 'hold held');
    expect([done(tray), site.sim.marksOn(tray.id).length]).toEqual([`${RESTART} ${RESTART}`, 1]);
    expect((await cli('report', '--since', '1h')).stdout).toContain(`Failing again and again: ${tray.id} (3)`);
  },
);

test.concurrent('a fault that survives every remedy ends as one held node and one notice', async () => {
  const [tray] = site.nextRack().trays;
  raise(tray, 'UncorrectedEcc ecc');
  await comesTo(tray, 'run sh not-mended', 'reflash held');
  await eventually(() => expect(noticesOf(tray)).toHaveLength(1));
  await sleep(2000);
  expect(noticesOf(tray).map((notice) => JSON.stringify(notice))).toEqual([
    expect.stringMatching(/"held".*UncorrectedEcc.*Tried before: run sh \(.*still there/),
  ]);
  expect([done(tray), readFileSync(join(site.dir, 'resets'), 'utf8')]).toEqual(['firmware', `${tray.id}\n`]);
  expect(site.sim.record.filter(({ node, type }) => node === tray.id && type === 'mark-removed')).toHaveLength(1);
  expect(site.sim.marksOn(tray.id)).toHaveLength(1);
});

test.concurrent('a restart that clears the alert mends nothing unless the checks pass', async () => {
  const [tray] = site.nextRack().trays;
  failsCheck.add(tray.id);
  raise(tray, 'Xid79', 1);
  await comesTo(tray, 'restart not-mended', 'hard-restart held');

  await site.forceRelease((await remediesOf(tray))[1].maintenanceId.value);
  await comesTo(tray, 'restart not-mended', 'hard-restart stopped');
});

test.concurrent("a job's own error, a leak and a latched alert restart no more than they should", async () => {
  const [own, leaking, latched] = [1, 2, 3].map(() => site.nextRack().trays[0]);
  raise(own, 'Xid13');
  site.sim.raiseAlert(leaking.id, { id: 'Xid79', classifications: ['Leak'] });
  raise(latched, 'Latched');
  await comesTo(latched, 'restart mended');
  await sleep(2000);
  expect([own, leaking, latched].map(done)).toEqual(['', '', RESTART]);

  site.sim.clearAlert(leaking.id);
  await comesTo(leaking, 'restart called-off');
});

test.concurrent("mnme's own work is no fault, and one that outlasts it is not stranded", async () => {
  const [tray] = site.nextRack().trays;
  const id = await site.take(tray, 600);
  await site.until(id, /safe to touch/);
  raise(tray, 'Xid79', 1);
  await sleep(1500);
  expect(await remediesOf(tray)).toEqual([]);
  await site.forceRelease(id, { evenIfRunning: true });
  await comesTo(tray, 'restart mended');
});

test.concurrent(
  "a retired tray lets its domain's switch be updated, and is reinstated on the site's versions",
  async () => {
    const { trays, switches } = site.nextRack();
    const [tray] = trays;
    site.sim.failOnce(tray.id, 'firmware');
    await site.until(await site.schedule(tray), 'Held');
    raise(tray, 'Unplugged');
    const waiting = await site.schedule(switches[0]);
    await site.until(waiting, /which is held/);

    retirements.push((await cli('retire', tray.id, '--reason', 'RMA 4711')).stdout.trim());
    await site.until(waiting, 'Completed');
    expect([site.sim.firmwareOf(switches[0].id), site.sim.marksOn(tray.id).length]).toEqual([
      expect.stringContaining('2.0.0'),
      1,
    ]);
    expect((await cli('remediation')).stdout).toContain('RMA 4711');
    await expect(site.schedule(tray)).rejects.toThrow('retired');

    const letGo = site.sim.holdJob(switches[1].id);
    const flashing = await site.schedule(switches[1]);
    await site.until(flashing, /waiting for RMS/);
    site.sim.clearAlert(tray.id);
    const id = (await cli('reinstate', tray.id)).stdout.trim();
    await site.until(id, new RegExp(flashing));
    letGo();
    await site.until(id, 'Completed');
    expect([site.sim.firmwareOf(tray.id), site.sim.marksOn(tray.id)]).toEqual([expect.stringContaining('3.0.0'), []]);
    await eventually(async () => expect((await site.api.getRemediation()).retired).toEqual([]));
    await expect(site.api.reinstateNodes({ machineIds: [tray.id] })).rejects.toThrow('not retired');
  },
);

test('most trays of a domain failing together restart nothing, until a person says so', async () => {
  const trays = site.nextRack().trays.slice(0, 3);
  for (const tray of trays) raise(tray, 'Xid79', 1);
  await eventually(() => expect(noticesOf(trays[0])).toHaveLength(1));
  expect(trays.map(done)).toEqual(['', '', '']);
  expect(await metric('mnme_remediation_storm')).toBe(1);
  const mendedBefore = (await metric('mnme_faults_mended{remedy="restart"}')) || 0;

  expect(await cli('remediation', 'resume', '--reason', 'they are real')).toMatchObject({ code: 0 });
  for (const tray of trays) await comesTo(tray, 'restart mended');
  expect(trays.map(done)).toEqual([RESTART, RESTART, RESTART]);
  await eventually(async () => expect(await metric('mnme_faults_mended{remedy="restart"}')).toBe(mendedBefore + 3));
  expect(await metric('mnme_remediation_storm')).toBe(0);
});

test('a bad detector that fires on the whole site restarts nothing, and a source that is down mends nothing', async () => {
  const trays = [1, 2, 3, 4, 5, 6].flatMap(() => site.nextRack().trays);
  const [sent, changes] = [receiver.json.length, site.sim.mutations().length];
  for (const tray of trays) raise(tray, 'Xid79');
  await eventually(() => expect(receiver.json).toHaveLength(sent + 1));
  site.sim.stopNico();
  await eventually(async () => expect((await site.api.getRemediation()).problem).toContain('NICo'));
  site.sim.startNico();
  for (const { id } of trays) site.sim.clearAlert(id);
  await eventually(async () => expect(await site.api.getRemediation()).toMatchObject({ storm: '', problem: '' }));
  expect([receiver.json.length, site.sim.mutations().length]).toEqual([sent + 1, changes]);
  expect(checkRecord(site.sim.record, { retirements }).filter(({ rule }) => rule === 'P1')).toEqual([]);
});

test("a retired tray frees its row's budget and leaves a rollout, and a remedy waits out a freeze", async ({
  onTestFinished,
}) => {
  const rules = [{ name: 'bus', when: { alert: 'Xid79' }, try: ['restart'], ignoreWindows: true }];
  const other = await startStack({
    sim: { tenancy: 0 },
    site: {
      checks: [check.config],
      remediation: { rules, settle: '100ms' },
      budget: { per: [{ by: 'rack', maxUnavailable: 1 }] },
    },
  });
  onTestFinished(other.stop);
  const [away, next, last] = other.nextRack().trays;
  const rollouts = rolloutsOf(other);
  other.sim.raiseAlert(away.id, { id: 'Unplugged' });
  const id = await other.schedule(next);
  await other.until(id, /for budget/);
  const rollout = await rollouts.start([away, last], { unit: 'tray' });
  await other.api.retireNodes({ machineIds: [away.id], reason: 'RMA' });
  await other.until(id, 'Completed');
  await rollouts.until(rollout, 'Completed');
  expect([away, next, last].map((tray) => doneTo(other.sim, tray))).toEqual(['', 'firmware', 'firmware']);

  const [from, to] = [-60_000, 8000].map((ms) => new Date(Date.now() + ms).toISOString());
  edit(other.siteFile, (text) => `${text}freezes: [{ from: '${from}', to: '${to}', reason: a launch }]\n`);
  const [faulty] = other.nextRack().trays;
  await sleep(1500);
  other.sim.raiseAlert(faulty.id, { id: 'Xid79', curedByRestarts: 1 });
  await eventually(() => expect(doneTo(other.sim, faulty)).toBe(RESTART));
  expect(other.sim.mutations(faulty.id)[0].at).toBeGreaterThanOrEqual(Date.parse(to));
});
