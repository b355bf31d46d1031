// Release 0.1.0 leaves work in every phase. This release takes over, and the old command line and client drive it to its end.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { connectTemporal } from '../../src/drivers/temporal.js';
import { startEmbeddedTemporal } from '../../src/server/dev/embedded-temporal.js';
import { checkRecord } from '../../src/sim/checker.js';
import { manifestFor, startSimulatedSite } from '../../src/sim/site.js';
import { mnme, MNME } from '../support/cli.js';
import { operatorOf } from '../support/operator.js';
import { serve } from '../support/running.js';
import { SMALL_RACK, writeSiteFile } from '../support/stack.js';
import { buildRelease } from './release.js';

test('work that 0.1.0 left in every phase ends rightly', { timeout: 400_000 }, async () => {
  const dir = mkdtempSync(join(tmpdir(), 'mnme-upgrade-'));
  onTestFinished(() => rmSync(dir, { recursive: true, force: true, maxRetries: 3 }));
  const oldProgram = buildRelease('7f2dfe2', dir);
  const { connect } = await import(join(dir, 'dist/client/index.js'));
  const sim = await startSimulatedSite({ racks: 12, shape: SMALL_RACK });
  onTestFinished(sim.close);
  const server = await startEmbeddedTemporal({ dataDir: dir });
  onTestFinished(server.stop);
  const temporal = await connectTemporal({ address: server.address, namespace: 'default' });
  onTestFinished(() => temporal.connection.close());
  const siteFile = writeSiteFile(dir, sim, { safeguard: { pollInterval: '500ms' }, rms: { pollInterval: '500ms' } });
  writeFileSync(join(dir, 'image.json'), manifestFor('2.0.0'));

  let running, until, oldClient;
  async function start(program) {
    running = await serve(siteFile, server.address, { program });
    const [{ stop }, api] = [running, connect({ address: running.address })];
    onTestFinished(() => (api.close(), stop()));
    ({ until } = oldClient = operatorOf(api));
  }
  async function oldCli(...args) {
    const { code, stdout, stderr } = await mnme([...args, '--api', running.address], { program: oldProgram, cwd: dir });
    expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
    return stdout.trim();
  }
  const flash = (node, ...flags) => oldCli('schedule', node.id, '--firmware', 'image.json', '--yes', ...flags);
  const trayOf = (rack) => sim.rack(rack).trays[1];

  await start(oldProgram);
  const ends = [];
  /** Leaves an operation in one phase. `finish` is run after the upgrade, and it must then end in `state`. */
  async function leave(id, phase, state, finish = () => undefined) {
    await until(id, phase);
    ends.push(async () => (await finish(id), until(id, state, 120_000)));
    return id;
  }

  await leave(await flash(trayOf('r1'), '--start', '2d'), /start time/, 'Cancelled', (id) => oldCli('cancel', id));

  sim.raiseAlert(trayOf('r2').id, { id: 'FanFailure' });
  await leave(await flash(trayOf('r2')), /health of/, 'Completed', () => sim.clearAlert(trayOf('r2').id));

  const [busy, aborted] = [trayOf('r3'), trayOf('r4')];
  for (const { id } of [busy, aborted]) sim.tenantStays(id);
  await leave(await flash(sim.rack('r3').switches[0]), /tenant/, 'Completed', () => sim.tenantLeaves(busy.id));
  await leave(await flash(busy), /waiting for operation/, 'Completed');
  await leave(await flash(aborted), /tenant/, 'Cancelled', (id) => oldClient.abort(id));

  const endFlash = sim.holdJob(trayOf('r5').id);
  await leave(await flash(trayOf('r5'), '--power'), /waiting for RMS/, 'Completed', async () => {
    // The watch on the marks covers the old release's work too.
    sim.reopen(trayOf('r5').id);
    await expect.poll(() => sim.marksOn(trayOf('r5').id)).toHaveLength(1);
    endFlash();
  });

  const endSickFlash = sim.holdJob(trayOf('r6').id);
  const sick = await flash(trayOf('r6'));
  await until(sick, /waiting for RMS/);
  sim.raiseAlert(trayOf('r6').id, { id: 'HeartbeatTimeout' });
  endSickFlash();
  await leave(sick, /health of/, 'Completed', () => sim.clearAlert(trayOf('r6').id));

  await leave(await flash(trayOf('r7')), 'Completed', 'Completed');
  const allowRemoval = sim.refuseMarkRemoval(sim.rack('r7').trays[3].id);
  await leave(await flash(sim.rack('r7').trays[3]), /release of/, 'Completed', allowRemoval);

  const failing = sim.rack('r8').trays;
  for (const { id } of failing) sim.failOnce(id, 'firmware');
  const retried = await leave(await flash(failing[0]), 'Held', 'Completed', (id) => oldCli('retry', id));
  await leave(await flash(failing[1]), 'Held', 'Failed', (id) => oldCli('force-release', id, '--reason', 'a test'));
  const repairs = {};
  await leave(await flash(failing[2]), 'Held', 'Failed', async (id) => {
    const repair = await flash(failing[2], '--repairs', id);
    repairs[repair] = [id];
    await until(repair, 'Completed');
  });
  const terminated = await leave(await flash(failing[3]), 'Held', 'Failed', (id) =>
    oldCli('force-release', id, '--reason', 'a test', '--even-if-running'),
  );
  await temporal.workflow.getHandle(`maintenance-${terminated}`).terminate();
  const recovery = () =>
    temporal.workflow
      .getHandle(`recovery-${terminated}`)
      .query('status')
      .catch(() => null);
  await expect.poll(recovery).toMatchObject({ state: 'Held' });

  const rolledOut = ['r9', 'r10', 'r11'].flatMap((rack) => sim.rack(rack).nodes);
  const endWave = rolledOut.map(({ id }) => sim.holdJob(id));
  const rollout = await oldCli('rollout', '--rack', 'r[9-11]', '--firmware', 'image.json', '--yes');
  await expect.poll(() => rolledOut.some(({ id }) => sim.mutations(id).length > 0)).toBe(true);

  await running.stop('SIGTERM');
  await start(MNME);
  const rules = async (...args) =>
    JSON.parse((await mnme([...args, '--json', '--api', running.address])).stdout).ledgerRules;
  await Promise.all(ends.splice(0, 2).map((end) => end()));
  const patient = await mnme(['plan', '--rack', 'r12', '--power', '--drain', 'patient', '--api', running.address]);
  expect(patient.stderr).toContain('run "mnme raise-rules"');
  expect(await rules('raise-rules')).toBeGreaterThan(1);

  for (const end of endWave) end();
  await Promise.all(ends.map((end) => end()));
  await oldCli('watch', rollout);
  await until(await oldClient.schedule(trayOf('r12')), 'Completed');

  expect(checkRecord(sim.record, { retries: { [retried]: 1 }, repairs })).toEqual([]);
  const updated = [...rolledOut, ...['r2', 'r3', 'r5', 'r6', 'r12'].map(trayOf), failing[0], failing[2]];
  expect(updated.filter(({ id }) => sim.firmwareOf(id) !== '2.0.0')).toEqual([]);
  expect(['r1', 'r4'].flatMap((rack) => sim.mutations(trayOf(rack).id))).toEqual([]);
});
