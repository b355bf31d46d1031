// Each earlier release is built from the history and leaves work open. This one takes over, and the earlier command line
// and client drive that work to its end.
import { mkdtempSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import pMap from 'p-map';
import { afterAll, beforeAll, test, vi } from 'vitest';
import { inputOf, listAll } from '../../src/app/runs.js';
import { connect } from '../../src/client/index.js';
import { NEWEST_RULES } from '../../src/core/ledger/rules.js';
import { TASK_QUEUE } from '../../src/core/names.js';
import { FORMAT } from '../../src/core/operation/input.js';
import { DAY } from '../../src/core/time.js';
import { connectTemporal } from '../../src/drivers/temporal.js';
import { startEmbeddedTemporal } from '../../src/server/dev/embedded-temporal.js';
import { checkRecord } from '../../src/sim/checker.js';
import { manifestFor, startSimulatedSite } from '../../src/sim/site.js';
import { mnme, MNME } from '../support/cli.js';
import { firmware, operatorOf, PATIENT, power } from '../support/operator.js';
import { startReceiver } from '../support/receiver.js';
import { serve } from '../support/running.js';
import { SMALL_RACK, writeSiteFile } from '../support/stack.js';
import { buildRelease } from './release.js';
import { removeFolder } from '../support/remove-folder.js';

const RELEASES = [
  { name: '0.1.0', commit: '7f2dfe2', format: 1, folder: '' },
  { name: '0.2.0', commit: '4427871', format: 2, folder: '' },
];

// Each test runs Temporal and two releases.
vi.setConfig({ testTimeout: 400_000, maxConcurrency: 2 });

const builds = mkdtempSync(join(tmpdir(), 'mnme-releases-'));
beforeAll(async () => {
  await Promise.all(RELEASES.map(async (one) => (one.folder = await buildRelease(one.commit, join(builds, one.name)))));
}, 300_000);
afterAll(() => removeFolder(builds));

/** A site that runs an earlier release. One of format 2 has a baseline and a receiver of notices too. */
async function startOldSite({ folder, format }, racks, { expect, onTestFinished }) {
  const dir = mkdtempSync(join(tmpdir(), 'mnme-upgrade-'));
  onTestFinished(() => removeFolder(dir));
  const oldProgram = join(folder, 'dist/cli/main.js');
  const oldClient = await import(join(folder, 'dist/client/index.js'));
  const sim = await startSimulatedSite({ racks, shape: SMALL_RACK });
  onTestFinished(sim.close);
  const server = await startEmbeddedTemporal({ dataDir: dir });
  onTestFinished(server.stop);
  const temporal = await connectTemporal({ address: server.address, namespace: 'default' });
  onTestFinished(() => temporal.connection.close());
  const receiver = await startReceiver(dir);
  onTestFinished(receiver.close);
  writeFileSync(join(dir, 'image.json'), manifestFor('2.0.0'));
  const siteFile = writeSiteFile(dir, sim, {
    safeguard: { pollInterval: '500ms' },
    rms: { pollInterval: '500ms' },
    ...(format > 1 && {
      manifests: { firmware: 'image.json' },
      baseline: { every: '30d' },
      notify: [receiver.entry('json', ['held'])],
    }),
  });

  let address;
  /** Later commands go to this process. */
  async function start(program) {
    const running = await serve(siteFile, server.address, { program });
    address = running.address;
    const [api, today] = [oldClient.connect({ address }), connect({ address })];
    onTestFinished(() => today.close());
    onTestFinished(() => (api.close(), running.stop()));
    return { ...running, ...operatorOf(api), today: operatorOf(today) };
  }
  async function oldCli(...args) {
    const { code, stdout, stderr } = await mnme([...args, '--api', address], { program: oldProgram, cwd: dir });
    expect(code, `${args[0]}: ${stderr}`).toBe(0);
    return stdout.trim();
  }
  return {
    sim,
    temporal,
    receiver,
    siteFile,
    temporalAddress: server.address,
    old: await start(oldProgram),
    startNew: () => start(MNME),
    oldCli,
    trayOf: (rack) => sim.rack(rack).trays[1],
    recoveryOf: (id) =>
      temporal.workflow
        .getHandle(`recovery-${id}`)
        .query('status')
        .catch(() => null),
  };
}

test.concurrent.for(RELEASES)('work that $name left in every phase ends rightly', async (release, context) => {
  const { expect } = context;
  const { sim, temporal, old, startNew, oldCli, trayOf, recoveryOf } = await startOldSite(release, 14, context);
  let running = old;
  const flash = old.schedule;
  const until = (...args) => running.until(...args);
  const ends = new Map();
  /** Leaves an operation in one phase. `finish` is run after the upgrade, and it must then end in `state`. */
  async function leave(id, phase, state, finish = () => undefined) {
    await until(id, phase);
    ends.set(id, async () => (await finish(id), until(id, state, 120_000)));
    return id;
  }

  const [busy, aborted, failing] = [trayOf('r3'), trayOf('r4'), sim.rack('r8').trays];
  for (const { id } of [busy, aborted, trayOf('r14')]) sim.tenantStays(id);
  for (const { id } of failing) sim.failOnce(id, 'firmware');
  const [retries, repairs] = [{}, {}];
  const rolledOut = ['r9', 'r10'].flatMap((rack) => sim.rack(rack).nodes);
  const endWave = rolledOut.map(({ id }) => sim.holdJob(id));
  let rollout;

  const phases = {
    async 'before its start'() {
      const id = await flash(trayOf('r1'), undefined, { startTime: new Date(Date.now() + 2 * DAY) });
      await leave(id, /start time/, 'Cancelled', () => oldCli('cancel', id));
    },
    async 'waiting for health'() {
      sim.raiseAlert(trayOf('r2').id, { id: 'FanFailure' });
      await leave(await flash(trayOf('r2')), /health of/, 'Completed', () => sim.clearAlert(trayOf('r2').id));
    },
    async 'draining, and queued behind that'() {
      await leave(await flash(sim.rack('r3').switches[0]), /tenant/, 'Completed', () => sim.tenantLeaves(busy.id));
      await leave(await flash(busy), /waiting for operation/, 'Completed');
      await leave(await flash(aborted), /tenant/, 'Cancelled', (id) => running.abort(id));
    },
    async flashing() {
      const endFlash = sim.holdJob(trayOf('r5').id);
      await leave(await flash(trayOf('r5'), [firmware(), power]), /waiting for RMS/, 'Completed', async () => {
        // The watch on the marks covers the old release's work too.
        sim.reopen(trayOf('r5').id);
        await expect.poll(() => sim.marksOn(trayOf('r5').id)).toHaveLength(1);
        endFlash();
      });
    },
    async 'sick after its flash'() {
      const endFlash = sim.holdJob(trayOf('r6').id);
      const id = await flash(trayOf('r6'));
      await until(id, /waiting for RMS/);
      sim.raiseAlert(trayOf('r6').id, { id: 'HeartbeatTimeout' });
      endFlash();
      await leave(id, /health of/, 'Completed', () => sim.clearAlert(trayOf('r6').id));
    },
    async 'ended, and returning'() {
      await leave(await flash(trayOf('r7')), 'Completed', 'Completed');
      const allowRemoval = sim.refuseMarkRemoval(sim.rack('r7').trays[3].id);
      await leave(await flash(sim.rack('r7').trays[3]), /release of/, 'Completed', allowRemoval);
    },
    async held() {
      const [retried, forced, repaired] = await Promise.all(failing.slice(0, 3).map((tray) => flash(tray)));
      retries[retried] = 1;
      await leave(retried, 'Held', 'Completed', () => oldCli('retry', retried));
      await leave(forced, 'Held', 'Failed', () => running.forceRelease(forced));
      await leave(repaired, 'Held', 'Failed', async () => {
        const repair = await oldCli(
          'schedule',
          failing[2].id,
          '--firmware',
          'image.json',
          '--yes',
          '--repairs',
          repaired,
        );
        repairs[repair] = [repaired];
        await until(repair, 'Completed');
      });
    },
    async recovered() {
      const id = await flash(failing[3]);
      await leave(id, 'Held', 'Failed', () => running.forceRelease(id, { evenIfRunning: true }));
      await temporal.workflow.getHandle(`maintenance-${id}`).terminate();
      await expect.poll(() => recoveryOf(id)).toMatchObject({ state: 'Held' });
    },
    async 'in a rollout'() {
      rollout = await oldCli('rollout', '--rack', 'r[9-10]', '--firmware', 'image.json', '--yes');
      await expect.poll(() => rolledOut.some(({ id }) => sim.mutations(id).length > 0)).toBe(true);
    },
    async 'taken, and patient'() {
      if (release.format === 1) return;
      await leave(await old.take(trayOf('r13'), 7200), /safe to touch/, 'Completed', (id) => oldCli('give-back', id));
      const patient = await flash(trayOf('r14'), undefined, PATIENT);
      await leave(patient, /cheap/, 'Completed', () => sim.tenantLeaves(trayOf('r14').id));
    },
  };
  await Promise.all(Object.values(phases).map((reach) => reach()));

  await old.stop('SIGTERM');
  running = await startNew();
  // The new worker has every run to replay, and until then a busy host answers too late.
  for (const id of ends.keys()) await expect.poll(() => running.status(id), { timeout: 120_000 }).toBeDefined();
  // With no further step, the site has what only the newer rules allow.
  const urgent = await running.today.schedule(trayOf('r12'), undefined, { options: { priority: 'urgent' } });

  for (const end of endWave) end();
  await pMap(ends.values(), (end) => end(), { concurrency: 4 });
  await Promise.all([until(urgent, 'Completed'), oldCli('watch', rollout)]);

  expect(checkRecord(sim.record, { retries, repairs })).toEqual([]);
  const updated = [...rolledOut, ...['r2', 'r3', 'r5', 'r6', 'r12'].map(trayOf), failing[0], failing[2]];
  expect(updated.filter(({ id }) => sim.firmwareOf(id) !== '2.0.0')).toEqual([]);
  expect(['r1', 'r4'].flatMap((rack) => sim.mutations(trayOf(rack).id))).toEqual([]);
  const summary = await temporal.workflow.getHandle('admission').query('summary');
  expect(summary).toMatchObject({ rules: NEWEST_RULES, waiting: 0, held: 0 });
  // An operation stays on its queue, but its steps do not.
  const { events } = await temporal.workflow.getHandle(`maintenance-${Object.keys(retries)[0]}`).fetchHistory();
  const steps = events.flatMap((event) => event.activityTaskScheduledEventAttributes ?? []);
  expect([steps[0], steps.at(-1)].map(({ taskQueue }) => taskQueue.name === TASK_QUEUE)).toEqual([false, true]);
});

test.concurrent.for(RELEASES)('a forgotten worker of $name is given nothing that is new', async (release, context) => {
  const { expect } = context;
  const { sim, temporal, receiver, siteFile, temporalAddress, old, startNew, oldCli, trayOf, recoveryOf } =
    await startOldSite(release, 5, context);
  for (const rack of ['r1', 'r2']) sim.failOnce(trayOf(rack).id, 'firmware');
  const [held, terminated] = await Promise.all(['r1', 'r2'].map((rack) => old.schedule(trayOf(rack))));
  await Promise.all([old.until(held, 'Held'), old.until(terminated, 'Held')]);
  const canary = sim.rack('r3').nodes;
  const endCanary = canary.map(({ id }) => sim.holdJob(id));
  const rollout = await oldCli('rollout', '--rack', 'r[3-4]', '--firmware', 'image.json', '--yes');
  await expect.poll(() => canary.some(({ id }) => sim.mutations(id).length > 0)).toBe(true);
  const lasting = ['admission', `rollout-${rollout}`, ...(release.format > 1 ? ['baseline', 'notifier'] : [])];
  const runsOf = () => Promise.all(lasting.map((id) => temporal.workflow.getHandle(id).describe()));
  await expect.poll(async () => (await runsOf()).length).toBe(lasting.length);

  const running = await startNew();
  await expect
    .poll(async () => (await runsOf()).map(({ taskQueue }) => taskQueue), { timeout: 120_000 })
    .toEqual(lasting.map(() => expect.stringMatching(`-${FORMAT}$`)));
  const movedAt = new Date();
  const { stdout } = await mnme(['doctor', '--site', siteFile, '--temporal', temporalAddress]);
  expect(stdout).toMatch(new RegExp(`an earlier release have run: ${old.pid}@[^,\\s]+$`, 'm'));

  for (const end of endCanary) end();
  await temporal.workflow.getHandle(`maintenance-${terminated}`).terminate();
  sim.failOnce(trayOf('r5').id, 'firmware');
  const fresh = await running.schedule(trayOf('r5'));
  await running.until(fresh, 'Held');
  await expect.poll(() => recoveryOf(terminated)).toMatchObject({ state: 'Held' });
  await Promise.all([held, terminated, fresh].map((id) => running.retry(id)));
  await expect
    .poll(() => sim.rack('r4').nodes.filter(({ id }) => sim.firmwareOf(id) !== '2.0.0'), { timeout: 120_000 })
    .toEqual([]);
  if (release.format > 1) {
    await temporal.schedule.getHandle('baseline').trigger();
    await expect.poll(() => JSON.stringify(receiver.json)).toContain(fresh);
  }

  const newRuns = () => listAll(temporal, `StartTime >= '${movedAt.toISOString()}'`);
  const types = ['maintenance', 'recovery', ...(release.format > 1 ? ['survey', 'delivery'] : [])];
  await expect.poll(async () => (await newRuns()).map(({ type }) => type)).toEqual(expect.arrayContaining(types));
  const processes = new Set();
  for (const { workflowId, runId, type } of [...(await newRuns()), ...(await runsOf())]) {
    if (type === 'maintenance') expect(await inputOf(temporal, workflowId)).toMatchObject({ version: FORMAT });
    for (const event of (await temporal.workflow.getHandle(workflowId, runId).fetchHistory()).events) {
      const task = event.workflowTaskStartedEventAttributes ?? event.activityTaskStartedEventAttributes;
      if (task) processes.add(parseInt(task.identity));
    }
  }
  expect([...processes]).toEqual([running.pid]);

  // It may be asked about work that it began, which it can no longer replay.
  await old.stop('SIGTERM');
  await Promise.all([held, terminated, fresh].map((id) => running.until(id, 'Completed', 120_000)));
  await oldCli('watch', rollout);
  expect(checkRecord(sim.record, { retries: { [held]: 1, [terminated]: 1, [fresh]: 1 } })).toEqual([]);
});

test.concurrent.for(RELEASES)('what $name ended reads the same, also once it is deleted', async (release, context) => {
  const { expect } = context;
  const { sim, temporal, old, startNew, oldCli, trayOf } = await startOldSite(release, 5, context);
  const later = { startTime: new Date(Date.now() + DAY) };
  sim.failOnce(trayOf('r2').id, 'firmware');
  const [completed, forced, cancelled, terminated, rollout] = await Promise.all([
    old.schedule(trayOf('r1'), [firmware(), power]),
    old.schedule(trayOf('r2')),
    old.schedule(trayOf('r3'), undefined, later),
    old.schedule(trayOf('r4'), undefined, later),
    oldCli('rollout', '--rack', 'r5', '--firmware', 'image.json', '--yes'),
  ]);
  await Promise.all([
    old.until(forced, 'Held'),
    old.until(cancelled, /start time/),
    old.until(terminated, /start time/),
  ]);
  await Promise.all([old.forceRelease(forced), oldCli('cancel', cancelled), oldCli('watch', rollout)]);
  await temporal.workflow.getHandle(`maintenance-${terminated}`).terminate();
  const ends = { [completed]: 'Completed', [forced]: 'Failed', [cancelled]: 'Cancelled', [terminated]: 'Failed' };
  await pMap(Object.entries(ends), ([id, state]) => old.until(id, state));
  const runs = () => listAll(temporal, "WorkflowType IN ('maintenance', 'rollout')");
  await expect.poll(async () => (await runs()).filter(({ closeTime }) => !closeTime)).toEqual([]);

  const read = async () => ({
    statuses: await pMap([...Object.keys(ends), rollout], async (id) =>
      JSON.parse(await oldCli('status', id, '--json')),
    ),
    audit: (await oldCli('audit', '--json'))
      .split('\n')
      .filter((line) => !line.includes('"mnme"'))
      .sort(),
    list: JSON.parse(await oldCli('list', '--json'))
      .summaries.map(({ id, state }) => `${id.value} ${state}`)
      .sort(),
  });
  const before = await read();
  expect(before.list.length).toBeGreaterThan(4);

  await old.stop('SIGTERM');
  await startNew();
  await expect.poll(read, { timeout: 60_000 }).toMatchObject(before);

  for (const { workflowId } of await runs())
    await temporal.workflowService.deleteWorkflowExecution({ namespace: 'default', workflowExecution: { workflowId } });
  await expect.poll(runs, { timeout: 120_000 }).toEqual([]);
  expect(await read()).toMatchObject(before);
});
