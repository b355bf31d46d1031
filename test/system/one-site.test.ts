// A namespace belongs to one site, and work to its machines.
import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, readdirSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { connect } from '../../src/client/index.js';
import { connectTemporal } from '../../src/drivers/temporal.js';
import { startEmbeddedTemporal } from '../../src/server/dev/embedded-temporal.js';
import { startService } from '../../src/server/service.js';
import { startSimulatedSite } from '../../src/sim/site.js';
import { rolloutsOf, statesOf } from '../rollout/support.js';
import { mnme } from '../support/cli.js';
import { eventually } from '../support/eventually.js';
import { tray } from '../support/example-site.js';
import { firmware, nodeIn, operatorOf, power, reasonOf } from '../support/operator.js';
import { ANY_PORTS, launch } from '../support/running.js';
import { SMALL_RACK, writeSiteFile } from '../support/stack.js';
import { edit, fileGuard } from './file-site.js';
import { removeFolder } from '../support/remove-folder.js';

function scratch() {
  const dir = mkdtempSync(join(tmpdir(), 'mnme-test-'));
  onTestFinished(() => removeFolder(dir));
  return dir;
}

/** Racks of two trays. Every site has the same ids, and host names and addresses of its own. */
function nodesOf(name, racks) {
  const net = { prod: 1, staging: 2 }[name];
  const row = (r, t) =>
    `r${r}-t${t},compute,r${r},d${r},COMPUTE_GB200_NVIDIA,${name}-${r}-${t},10.${net}.${r}.${t},02:00:00:0${net}:${10 + r}:0${t}\n`;
  const rows = racks.flatMap((r) => [row(r, 1), row(r, 2)]);
  return `id,kind,rack,nvlink_domain,type,hostname,bmc_ip,bmc_mac\n${rows.join('')}`;
}

async function startSite(name, overrides = {}) {
  const dir = join(scratch(), name);
  mkdirSync(dir);
  const sim = await startSimulatedSite({ racks: 4, shape: SMALL_RACK });
  onTestFinished(sim.close);
  const inventory = join(dir, 'nodes.csv');
  writeFileSync(inventory, nodesOf(name, [1, 2, 3, 4]));
  const guard = fileGuard(dir, 'guard');
  const settings = { inventory: { nico: undefined, file: 'nodes.csv' }, guards: [guard.config], ...overrides };
  const file = writeSiteFile(dir, sim, settings);
  const flashed = () => sim.mutations().map(({ node }) => node);
  return { dir, sim, file, guard, flashed, editNodes: (change) => edit(inventory, change) };
}

async function startTemporal(dataDir = scratch()) {
  const server = await startEmbeddedTemporal({ dataDir });
  onTestFinished(() => (server.process.kill('SIGKILL'), server.stop()));
  const temporal = await connectTemporal({ address: server.address, namespace: 'default' });
  async function serve({ file }, options = {}) {
    const listen = { host: '127.0.0.1', port: 0 };
    const where = { site: file, temporal: server.address, namespace: 'default' };
    const service = await startService({ ...where, listen, worker: false, ...options });
    const api = connect({ address: service.apiAddress });
    let stopping;
    const stop = () => (stopping ??= (api.close(), service.stop()));
    onTestFinished(stop);
    return { ...operatorOf(api), api, stop, running: service.running };
  }
  const doctor = async ({ file }) =>
    JSON.parse((await mnme(['doctor', '--site', file, '--temporal', server.address, '--json'])).stdout).findings;
  return { serve, doctor, temporal, address: server.address, stop: server.stop };
}

async function dev(cwd, ...args) {
  const running = await launch(['dev', ...ANY_PORTS, ...args], /^API +(\S+)$/m, { cwd });
  const stop = () => running.stop('SIGINT');
  onTestFinished(stop);
  const api = connect({ address: running.found[1] });
  onTestFinished(api.close);
  const listed = async () => (await api.findMultiNodeMaintenanceOperationIds()).maintenanceOperationIds;
  return { ...operatorOf(api), stop, listed };
}

const LATER = { startTime: new Date(Date.now() + 86_400_000) };

test("work for the simulated site is not in the real site's database, and is still there for the simulated one", async () => {
  const prod = await startSite('prod');
  const simulated = await dev(prod.dir);
  const id = await simulated.schedule({ id: 'r4' }, [power], { startTime: new Date(Date.now() + 15_000) });
  await simulated.stop();

  const real = await dev(prod.dir, '--site', prod.file);
  expect(await real.listed()).toEqual([]);
  await real.until(await real.schedule(tray('r1-t1')), 'Completed');
  expect(prod.flashed()).toEqual(['r1-t1']);
  await real.stop();
  expect(await (await dev(prod.dir)).listed()).toEqual([{ value: id }]);
});

test('a database from before namespaces had sites goes to the simulated site only if its work was simulated', async () => {
  const [simulated, real] = [scratch(), scratch()];
  execFileSync('tar', ['-xzf', 'test/compat/fixtures/database-0.2.0.tar.gz', '-C', simulated]);
  expect(await (await dev(simulated, '--data', simulated)).listed()).toHaveLength(2);
  expect(readdirSync(simulated)).not.toContain('temporal.db');

  const { serve, temporal, stop } = await startTemporal(real);
  const site = await serve(await startSite('prod'));
  await site.schedule({ id: 'r4' }, [power], LATER);
  await site.stop();
  await forgetSite(temporal).finally(stop);
  expect(await (await dev(real, '--data', real)).listed()).toEqual([]);
  expect(readdirSync(real)).toContain('temporal.db');
});

async function forgetSite(temporal) {
  const site = temporal.workflow.getHandle('site');
  await site.terminate();
  await eventually(async () => {
    await temporal.workflowService
      .deleteWorkflowExecution({ namespace: 'default', workflowExecution: { workflowId: 'site' } })
      .catch(() => undefined);
    await expect(site.describe()).rejects.toThrow(/not found/);
  });
}

test('a server of another site is refused until no work is open and it is told to adopt the namespace', async () => {
  const [prod, staging] = [await startSite('prod'), await startSite('staging')];
  const { serve, doctor, address } = await startTemporal();
  const first = await serve(staging, { worker: true });
  const id = await first.schedule(tray('r1-t1'), [firmware()], LATER);

  const both = /belongs to the site of .*staging-1-1.* has that of .*prod-1-1.* matches 0 of the 8 .*--adopt-site/;
  await expect(serve(prod, { worker: true })).rejects.toThrow(both);
  const adopting = ['serve', '--site', prod.file, '--temporal', address, '--role', 'worker', '--adopt-site'];
  expect(await mnme(adopting)).toMatchObject({ code: 1, stderr: expect.stringContaining(`work is open (${id})`) });
  expect(await doctor(prod)).toContainEqual(expect.objectContaining({ check: "namespace's site", status: 'failure' }));

  await first.cancel(id);
  // It may end before the new server has started.
  const firstEnd = first.running.catch((error) => error.message);
  const second = await eventually(() => serve(prod, { adoptSite: true }));
  const { entries } = await second.api.listAuditEntries();
  expect(entries.filter(({ action }) => action === 'adopt-site')).toMatchObject([
    { values: { from: expect.stringContaining('staging-1-1'), to: expect.stringContaining('prod-1-1') } },
  ]);
  // The server that was left running must not take the new site's work.
  expect(await firstEnd).toMatch(/belongs to the site of .*prod-1-1/);
  expect([...prod.flashed(), ...staging.flashed()]).toEqual([]);
});

test('a site may double, have a rack renamed and lose its first hall bit by bit, and its binding outlives a termination', async () => {
  const [prod, staging] = [await startSite('prod'), await startSite('staging')];
  const { serve, temporal } = await startTemporal();
  const restart = async () => (await serve(prod)).stop();
  await restart();
  for (const racks of [
    [1, 2, 3, 4, 5, 6, 7, 8],
    [3, 4, 5, 6, 7, 8],
    [5, 6, 7, 8],
  ]) {
    prod.editNodes(() => nodesOf('prod', racks));
    await restart();
  }
  prod.editNodes((text) => text.replaceAll(/(?<=^|,)r[5-7]/gm, (rack) => `hall-${rack}`));
  const running = await serve(prod);

  // What a running server sees edited is followed, however much it is.
  prod.editNodes((text) => text.replaceAll(',10.1.', ',10.9.'));
  await running.api.listNodes();
  await running.stop();
  await temporal.workflow.getHandle('site').terminate();
  await expect(serve(staging)).rejects.toThrow(/--adopt-site/);
  await restart();
  expect((await temporal.workflow.getHandle('site').describe()).status.name).toBe('RUNNING');
});

test("the first site of a namespace must be that of its open work, and a refusal doesn't bind it", async () => {
  const data = scratch();
  execFileSync('tar', ['-xzf', 'test/compat/fixtures/database-0.2.0.tar.gz', '-C', data]);
  const { serve } = await startTemporal(data);
  const other = await startSite('prod');
  for (const adoptSite of [false, true])
    await expect(serve(other, { adoptSite })).rejects.toThrow(/has open work .* matches 0 of that work's/);
  await serve({ file: writeSiteFile(other.dir, other.sim) });
});

test('a server starts while NICo is down, and touches nothing until it has seen that the site is its own', async () => {
  const dir = scratch();
  const guard = fileGuard(dir, 'guard');
  const sim = await startSimulatedSite({ racks: 1, shape: SMALL_RACK, tenancy: 0 });
  onTestFinished(sim.close);
  const site = { file: writeSiteFile(dir, sim, { guards: [guard.config] }) };
  const { serve, doctor } = await startTemporal();
  const [node] = sim.rack('r1').trays;
  const leave = guard.set(`busy ${node.id}`);
  const before = await serve(site, { worker: true });
  const id = await before.schedule(node);
  await before.until(id, /a job/);
  await before.stop();

  sim.stopNico();
  const after = await serve(site, { worker: true });
  await after.abort(id);
  await after.until(id, /has not yet seen that it has the site/);
  expect(guard.marksOn(node.id)).toBe(1);
  const unverified = { check: 'processes', status: 'failure', detail: expect.stringContaining('does no work') };
  expect(await doctor(site)).toContainEqual(expect.objectContaining(unverified));

  leave();
  await sim.startNico();
  await after.until(id, 'Cancelled');
  expect(guard.marksOn(node.id)).toBe(0);
});

test('a server that started while its inventory was away stops when that turns out to be another site', async () => {
  const [prod, staging] = [await startSite('prod'), await startSite('staging')];
  const { serve } = await startTemporal();
  const id = await (await serve(prod)).schedule({ id: 'r1' });
  staging.sim.stopNico();
  const stranger = await serve({ file: writeSiteFile(staging.dir, staging.sim) }, { worker: true });
  await stranger.until(id, /waiting to start/);
  await staging.sim.startNico();
  await expect(stranger.running).rejects.toThrow(/belongs to the site of .*prod-1-1.* NICo at/);
  expect(staging.sim.record.filter((event) => 'operation' in event || event.type === 'mutation')).toEqual([]);
});

test('work leaves alone a node that has become another machine, and fails if it has none of its own left', async () => {
  const prod = await startSite('prod');
  const site = await (await startTemporal()).serve(prod, { worker: true });
  await site.api.pauseSite({ reason: 'to keep work waiting' });
  const [partly, wholly, renamed] = [
    await site.schedule({ id: 'r1' }),
    await site.schedule({ id: 'r2' }),
    await site.schedule({ id: 'r3' }),
  ];
  prod.editNodes((text) =>
    text
      .replace('prod-1-2,10.1.', 'other-1-2,10.7.')
      .replaceAll(/prod-(2-\d),10.1./g, 'other-$1,10.7.')
      .replace('prod-3-1,', 'new-name,')
      .replace('10.1.3.2', '10.7.3.2'),
  );
  await site.api.resumeSite();

  await site.until(renamed, 'Completed');
  expect(reasonOf(await site.until(wholly, 'Failed'))).toMatch(/prod-2-1.* other-2-1.* no machine in common/);
  const status = await site.until(partly, 'Failed');
  expect(reasonOf(status)).toMatch(/1 node not updated: .*it is another machine/);
  expect(nodeIn(status, tray('r1-t2')).timeline.map(({ phase }) => phase)).not.toContain('NODE_PHASE_DRAINING');
  expect(prod.flashed().sort()).toEqual(['r1-t1', 'r3-t1', 'r3-t2']);
});

test('a rollout does not follow the name of a rack to other machines', async () => {
  const prod = await startSite('prod');
  const site = await (await startTemporal()).serve(prod, { worker: true });
  const rollouts = rolloutsOf(site);
  const racks = ['r1', 'r2', 'r3'].map((id) => ({ id }));
  const id = await rollouts.start(racks, { pauseAfterCanary: true, maxFailures: 1 });
  await rollouts.until(id, 'Held');
  const [canary] = prod.flashed()[0].split('-');
  const [gone, swapped] = ['r1', 'r2', 'r3'].filter((rack) => rack !== canary).map((rack) => rack[1]);
  prod.editNodes((text) => text.replaceAll(new RegExp(`prod-(${gone}-.|${swapped}-2),10.1.`, 'g'), 'other-$1,10.7.'));
  await rollouts.resume(id);
  const status = await eventually(async () => {
    const now = await rollouts.get(id);
    expect(statesOf(now).sort()).toEqual(['Completed', 'Completed', 'Failed']);
    return now;
  });
  expect(JSON.stringify(status)).toContain('no machine in common');
  expect(prod.flashed().sort()).toEqual([`${canary}-t1`, `${canary}-t2`, `r${swapped}-t1`].sort());
});
