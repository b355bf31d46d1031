// The procedures for a bad day, followed as the docs give them.
import { cpSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, beforeEach, expect, test } from 'vitest';
import { connect } from '../../src/client/index.js';
import { connectTemporal } from '../../src/drivers/temporal.js';
import { Closers } from '../../src/server/closers.js';
import { startEmbeddedTemporal } from '../../src/server/dev/embedded-temporal.js';
import { startGround } from '../api/support.js';
import { breakProduct } from '../chaos/breaks.js';
import { startServe } from '../chaos/processes.js';
import { copyProduct, insist } from '../chaos/rig.js';
import { firmware, operatorOf } from '../support/operator.js';
import { serve } from '../support/running.js';
import { writeSiteFile } from '../support/stack.js';

const closers = new Closers();
let dir, sim, server, siteFile;
beforeEach(async () => {
  ({ dir, sim, server } = await startGround(closers));
  siteFile = writeSiteFile(dir, sim);
});
afterEach(() => closers.close());

async function serveOn(temporal, role = 'both', more = []) {
  const service = await serve(siteFile, temporal.address, { args: ['--role', role, ...more] });
  closers.add(() => service.stop());
  if (role === 'worker') return service;
  const api = connect({ address: service.address });
  closers.add(api.close);
  return { ...service, api, ...operatorOf(api) };
}

async function clientOf({ address }) {
  const temporal = await connectTemporal({ address, namespace: 'default' });
  closers.add(() => temporal.connection.close());
  return temporal;
}

test('an operation that a worker cannot replay is reported, and carries on under the earlier release', async () => {
  const [site, worker] = await Promise.all([serveOn(server, 'api'), serveOn(server, 'worker')]);
  const [, tray] = sim.rack('r1').trays;
  sim.failOnce(tray.id, 'firmware');
  const id = await site.schedule(tray);
  await site.until(id, 'Held');
  await worker.stop();

  copyProduct(dir);
  // This release leaves out the work on the hardware.
  breakProduct(dir, { file: 'dist/workflows.bundle.js', code: 'await doWork(run);', broken: ';' });
  const misfit = await startServe(dir, 'misfit', [
    '--site',
    siteFile,
    '--temporal',
    server.address,
    '--role',
    'worker',
  ]);
  closers.add(() => misfit.kill('SIGKILL'));
  await (await clientOf(server)).workflow.getHandle(`maintenance-${id}`).signal('retry');

  await expect
    .poll(() => readFileSync(join(dir, 'misfit.log'), 'utf8'))
    .toMatch(/"level":"error".*"runId":"[\w-]{36}","error":"[^"]*Nondeterminism.*A stuck workflow/);
  await expect
    .poll(() => site.status(id).catch(String))
    .toMatch(new RegExp(`UNAVAILABLE: the tasks of maintenance-${id} keep failing`));
  expect(sim.marksOn(tray.id)).toEqual([id]);

  misfit.kill('SIGKILL');
  await serveOn(server, 'worker');
  await insist(() => site.until(id, 'Completed'));
  expect([sim.mutations().length, sim.marksOn(tray.id)]).toEqual([2, []]);
}, 240_000);

test('a restore with the record lost too repeats no flash, keeps what was held, and starts paused', async () => {
  const before = await serveOn(server);
  const [occupied, broken, , fresh] = sim.rack('r1').trays;
  sim.failOnce(broken.id, 'firmware');
  sim.tenantStays(occupied.id);
  // Forced, or a second run would find the version in place and skip the flash.
  const forced = [firmware('2.0.0', { forceUpdate: true })];
  const [held, draining] = [await before.schedule(broken), await before.schedule(occupied, forced)];
  await Promise.all([before.until(held, 'Held'), before.until(draining, /tenant instance/)]);
  const queued = await before.schedule(occupied, forced);
  await before.until(queued, /waiting for operation/);

  server.process.kill('SIGSTOP');
  for (const file of ['temporal.db', 'temporal.db-wal']) cpSync(join(dir, file), join(dir, 'backup', file));
  server.process.kill('SIGCONT');
  sim.tenantLeaves(occupied.id);
  await before.until(queued, 'Completed');
  await before.stop();
  expect(sim.mutations()).toHaveLength(3);

  const restored = await startEmbeddedTemporal({ dataDir: join(dir, 'backup') });
  closers.add(restored.stop);
  const temporal = await clientOf(restored);
  for (const workflowId of [...[held, draining, queued].map((id) => `maintenance-${id}`), 'admission'])
    await temporal.workflow.getHandle(workflowId).terminate();
  const after = await serveOn(restored, 'both', ['--data', join(dir, 'new-record')]);

  await Promise.all([after.until(held, 'Held'), after.until(draining, 'Failed'), after.until(queued, 'Failed')]);
  const next = await after.schedule(fresh);
  await after.until(next, /waiting for "mnme resume": .*rebuilt/);
  await after.api.resumeSite({});
  await after.until(next, 'Completed');
  expect(sim.mutations().slice(3)).toMatchObject([{ node: fresh.id }]);
  expect([sim.marksOn(broken.id), sim.marksOn(occupied.id)]).toEqual([[held], []]);
});
