// Drift, and the baseline that repairs it, on one site whose story goes on from test to test.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { versionLines } from '../../src/cli/client/versions.js';
import { startService } from '../../src/server/service.js';
import { manifestFor } from '../../src/sim/site.js';
import { mnme } from '../support/cli.js';
import { eventually } from '../support/eventually.js';
import { tray } from '../support/example-site.js';
import { firmware, power, scopeOf } from '../support/operator.js';
import { ME } from '../support/other-user.js';
import { startReceiver } from '../support/receiver.js';
import { startStack } from '../support/stack.js';
import { edit, fileGuard, fileSite } from './file-site.js';

let site, receiver, guard, second;
beforeAll(async () => {
  site = await startStack({
    async site({ dir }) {
      receiver = await startReceiver(dir);
      writeFileSync(join(dir, 'wanted.json'), manifestFor('1.0.0'));
      return fileSite(['only'], {
        manifests: { firmware: 'wanted.json', nvos: 'wanted.json' },
        notify: [receiver.entry('json', ['drift'])],
        safeguard: { pollInterval: '200ms' },
      })({ dir });
    },
  });
  guard = fileGuard(site.dir, 'only');
  const options = { site: site.siteFile, temporal: site.server.address, namespace: 'default' };
  second = await startService({ ...options, worker: false, metrics: { host: '127.0.0.1', port: 0 } });
  // The simulator learns of an inventory file's nodes when RMS is asked about them.
  for await (const message of site.api.findDrift()) void message;
});
afterAll(async () => {
  await second.stop();
  await site.stop();
  receiver.close();
});

const run = (...args) => mnme([...args, '--api', site.apiAddress]);
const setFirmware = (id, version) => (site.sim.node(id).flashed = { BMC: version, HMC: version, BIOS: version });
const flashesOf = (id) => site.sim.mutations(id).map(({ version }) => version);
const schedule = () => site.temporal.schedule.getHandle('baseline');
const setBaseline = (baseline) => edit(site.siteFile, (text) => stringify({ ...parse(text), baseline }));
const rollouts = async () => (await site.api.getBaseline()).rolloutIds.map(({ value }) => value);
const rolloutEnds = (id, state = 'Completed') =>
  eventually(async () => expect((await site.api.getRollout({ rolloutId: { value: id } })).status.state).toBe(state));

/** Triggers the Schedule, and returns what became of the drifted nodes. */
async function survey() {
  const { actions } = await eventually(async () => {
    const { runningActions, numActionsTaken } = (await schedule().describe()).info;
    expect(runningActions).toEqual([]);
    return { actions: numActionsTaken };
  });
  await schedule().trigger();
  const { workflowId, firstExecutionRunId } = await eventually(async () => {
    const { numActionsTaken, recentActions } = (await schedule().describe()).info;
    expect(numActionsTaken).toBeGreaterThan(actions);
    return recentActions.at(-1).action.workflow;
  });
  const { fates, problem } = await site.temporal.workflow.getHandle(workflowId, firstExecutionRunId).result();
  expect(problem).toBeUndefined();
  return Object.fromEntries(Object.entries(fates).filter(([, amount]) => amount));
}

async function addTray(id, version) {
  const number = id.at(-1);
  const row = `${id},compute,r9,d9${number},COMPUTE_GB200_NVIDIA,new-${number},192.0.2.20${number},02:00:00:09:00:0${number},,\n`;
  edit(join(site.dir, 'nodes.csv'), (text) => text + row);
  await eventually(async () => {
    for await (const message of site.api.findDrift({ scope: { machineIds: [id] } })) void message;
  });
  setFirmware(id, version);
}

test('drift groups nodes by what they run, and exits 0 only if all are current', async () => {
  for (const id of ['r1-t1', 'r1-t2']) setFirmware(id, '0.9.0');
  site.sim.node('r2-s1').nvos = '0.8.0';
  site.sim.changePassword('r3-s1');
  onTestFinished(() => {
    for (const id of ['r1-t1', 'r1-t2']) setFirmware(id, '1.0.0');
    site.sim.node('r2-s1').nvos = '1.0.0';
    site.sim.heal();
  });

  const { code, stdout } = await run('drift');
  expect(code).toBe(1);
  expect(stdout).toMatch(/^drifted +2 +compute +BMC, HMC, BIOS 0.9.0 → 1.0.0; not checked: CX7 +gpu-r1-\[01-02\]$/m);
  expect(stdout).toMatch(/^current +\d+ +compute +BMC, HMC, BIOS 1.0.0; not checked: CX7 /m);
  expect(stdout).toMatch(/^drifted +1 +switch .*NVOS 0.8.0 → 1.0.0 +nvsw-r2-01$/m);
  expect(stdout).toMatch(/^unknown +1 +switch .*401 +nvsw-r3-01$/m);
  expect(site.sim.refusedLogins('r3-s1')).toBe(1);

  writeFileSync(join(site.dir, 'old.json'), manifestFor('0.9.0'));
  const old = await run(
    'drift',
    'gpu-r1-[01-02]',
    'r1-s1',
    '--where',
    'kind=compute',
    '--json',
    '--firmware',
    join(site.dir, 'old.json'),
  );
  const states = JSON.parse(old.stdout).nodes.map(({ id, state }) => `${id} ${state}`);
  expect([old.code, states]).toEqual([0, ['r1-t1 current', 'r1-t2 current']]);
  expect(site.sim.mutations()).toEqual([]);
});

test("a plan's versions are shown for images alone, and an RMS that is away fails nothing", async () => {
  const lines = async (activities) =>
    (await versionLines(site.api, { scope: scopeOf(tray('r1-t1')), activities })).join('\n');
  expect(await lines([firmware('2.0.0'), power])).toMatch(/1.0.0 → 2.0.0; not checked: CX7 +gpu-r1-01/);
  expect(await lines([power])).toBe('');
  site.sim.failNextCalls('CompareFirmwareObject', 100);
  onTestFinished(() => site.sim.heal());
  expect(await lines('all')).toMatch(/unknown +1 +compute .*RMS/);
});

test('two servers keep one Schedule, which follows the site file', async () => {
  expect((await site.api.getBaseline()).everySeconds).toBe(0);
  setBaseline({ every: '29d' });
  await eventually(async () => expect((await site.api.getBaseline()).lastSurvey?.nodes.drifted).toBe(0));
  setBaseline({ every: '30d', repair: true, replaces: ['A05'] });
  await eventually(async () => expect((await site.api.getBaseline()).everySeconds).toBe(30 * 86_400));
  const { info, policies } = await schedule().describe();
  expect([info.numActionsTaken, policies.overlap]).toEqual([1, 'SKIP']);
});

test('an added tray is updated once, unasked, and what is newer, unordered or spoken for is left', async () => {
  await addTray('new-t1', '0.9.0');
  const versions = { 'r1-t1': 'A05', 'r2-t1': '1.0.1', 'r3-t1': 'B07', 'r4-t1': '0.9.0' };
  for (const [id, version] of Object.entries(versions)) setFirmware(id, version);
  const waiting = await site.schedule(tray('r4-t1'), [power], { startTime: new Date(Date.now() + 86_400_000) });
  await eventually(async () =>
    expect((await site.api.findMultiNodeMaintenanceOperationIds({ state: 'Scheduled' })).summaries).toHaveLength(1),
  );

  expect(await survey()).toEqual({ repairing: 2, newer: 1, unordered: 1, 'other-work': 1 });
  const [id] = await rollouts();
  await rolloutEnds(id);
  const [accepted] = (await site.api.getRollout({ rolloutId: { value: id } })).audit;
  expect(accepted).toMatchObject({ caller: 'the baseline', values: { drain: 'patient', priority: 'low' } });
  expect(await survey()).toEqual({ newer: 1, unordered: 1, 'other-work': 1 });
  expect(
    site.sim
      .mutations()
      .map(({ node, version }) => `${node} ${version}`)
      .sort(),
  ).toEqual(['new-t1 1.0.0', 'r1-t1 1.0.0']);

  const metrics = await (await fetch(second.metricsUrl)).text();
  expect(metrics).toContain('mnme_drift_nodes{state="drifted"} 3\n');
  expect(metrics).toContain('mnme_drift_unrepaired_nodes{why="newer"} 1\n');
  await eventually(() => expect(receiver.json).toMatchObject([{ type: 'drift', nodes: ['r2-t1', 'r3-t1'] }]));
  for (const node of Object.keys(versions)) setFirmware(node, '1.0.0');
  await site.cancel(waiting);
});

test('a taken tray is left alone, and is updated once it has been given back', async () => {
  const take = await site.take(tray('r1-t2'), 3600);
  await site.until(take, /safe to touch/);
  setFirmware('r1-t2', '0.9.0');
  await eventually(async () => expect(await survey()).toEqual({ 'other-work': 1 }));
  await site.api.giveBackNodes({ maintenanceId: { value: take } });
  await site.until(take, 'Completed');
  expect(flashesOf('r1-t2')).toEqual([]);
  await eventually(async () => expect(await survey()).toEqual({ repairing: 1 }));
  await rolloutEnds((await rollouts()).at(-1));
  expect(flashesOf('r1-t2')).toEqual(['1.0.0']);
});

test('a tray on which the image fails is tried once', async () => {
  await addTray('new-t2', '0.9.0');
  site.sim.failAlways('new-t2', 'firmware');
  expect(await survey()).toEqual({ repairing: 1 });
  const [id] = await rollouts();
  await rolloutEnds(id, 'Held');
  const [held] = (await site.api.getRollout({ rolloutId: { value: id } })).units;
  await site.forceRelease(held.operationId.value);
  await rolloutEnds(id, 'Failed');

  await eventually(async () => expect(await survey()).toEqual({ failed: 1 }));
  expect([await rollouts(), flashesOf('new-t2')]).toEqual([[], ['1.0.0']]);
});

test('taking a node back stops the repairs, with a notice, until an admin resumes them', async () => {
  setFirmware('r4-t3', '0.9.0');
  const leave = guard.set('busy r4-t3');
  expect(await survey()).toEqual({ repairing: 1, failed: 1 });
  const [waiting] = await rollouts();

  const back = await site.schedule(tray('r1-t3'), [firmware('0.9.0', { forceUpdate: true })]);
  await rolloutEnds(waiting, 'Cancelled');
  await site.until(back, 'Completed');
  leave();
  await eventually(async () => expect(await survey()).toEqual({ suspended: 2, failed: 1 }));
  expect([flashesOf('r1-t3'), flashesOf('r4-t3')]).toEqual([['0.9.0'], []]);
  const notice = { nodes: ['r1-t3'], reason: expect.stringContaining(back), command: 'mnme baseline resume' };
  await eventually(() => expect(receiver.json).toContainEqual(expect.objectContaining(notice)));
  const doctor = await mnme(['doctor', '--site', site.siteFile, '--temporal', site.server.address, '--json']);
  expect(doctor.stdout).toContain('its repairs are suspended');

  const resumed = JSON.parse((await run('baseline', 'resume', '--reason', 'it was the cable', '--json')).stdout);
  expect(resumed.audit.at(-1)).toMatchObject({
    action: 'resume-baseline',
    caller: ME,
    reason: 'it was the cable',
  });
  expect(await survey()).toEqual({ repairing: 2, failed: 1 });
  await rolloutEnds((await rollouts())[0]);
  expect([flashesOf('r1-t3'), flashesOf('r4-t3')]).toEqual([['0.9.0', '1.0.0'], ['1.0.0']]);
});

test('a fix that comes while its rollout waits is not overwritten', async () => {
  setFirmware('r1-t4', '0.9.0');
  const leave = guard.set('busy r1-t4');
  await eventually(async () => expect(await survey()).toEqual({ repairing: 1, failed: 1 }));
  const fix = await site.schedule(tray('r1-t4'), [firmware('1.0.0-fix')], { options: { priority: 'urgent' } });
  await rolloutEnds((await rollouts()).at(-1), 'Cancelled');
  leave();
  await site.until(fix, 'Completed');
  await eventually(async () => expect(await survey()).toEqual({ unordered: 1, failed: 1 }));
  expect(flashesOf('r1-t4')).toEqual(['1.0.0-fix']);
});

test('turning the baseline off removes its Schedule, and ends its waiting rollout', async () => {
  setFirmware('r1-t4', '0.9.0');
  onTestFinished(guard.set('busy r1-t4'));
  await eventually(async () => expect(await survey()).toEqual({ repairing: 1, failed: 1 }));
  const waiting = (await rollouts()).at(-1);
  setBaseline(undefined);
  await rolloutEnds(waiting, 'Cancelled');
  await eventually(async () => expect((await site.api.getBaseline()).everySeconds).toBe(0));
});
