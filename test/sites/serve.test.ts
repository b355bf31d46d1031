// mnme as it is deployed: every part in a process of its own.
import { execFile, execFileSync } from 'node:child_process';
import { cpSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { connect } from '../../src/client/index.js';
import { Closers } from '../../src/server/closers.js';
import { findTemporalCli } from '../../src/server/dev/temporal-cli.js';
import { checkRecord } from '../../src/sim/checker.js';
import { manifestFor } from '../../src/sim/site.js';
import { startGround } from '../api/support.js';
import { mnme } from '../support/cli.js';
import { firmware, operatorOf } from '../support/operator.js';
import { launch, serve } from '../support/running.js';
import { scratchDir } from '../support/scratch.js';
import { writeSiteFile } from '../support/stack.js';
import { program } from './install.js';
import { startPostgres } from './postgres.js';

const closers = new Closers();
let ground, simulator;
beforeAll(async () => {
  ground = await startGround(closers);
  const sim = await launch(['sim', '--racks', '4', '--rms-port', '0', '--nico-port', '0', '--json'], /\{.*\}/);
  closers.add(sim.stop);
  simulator = JSON.parse(sim.found[0]);
});
afterAll(() => closers.close());

const run = async (name, ...args) => (await promisify(execFile)(program(name), args)).stdout;

/** A copy of a folder with a site file, pointed at the ports that the simulator was given. */
function copySite(folder) {
  const dir = scratchDir();
  cpSync(folder, dir, { recursive: true });
  const site = join(dir, 'site.yaml');
  const text = readFileSync(site, 'utf8');
  writeFileSync(site, text.replace('127.0.0.1:8801', simulator.rms).replace('127.0.0.1:1079', simulator.nico));
  return { dir, site };
}

async function serveFor(namespace, site, { args = [], env = {} } = {}) {
  const service = await serve(site, ground.server.address, { args: ['--namespace', namespace, ...args], env });
  onTestFinished(() => service.stop());
  return service;
}

test('the example site runs a switch update sent with grpcurl and no proto files', async () => {
  const { dir, site } = copySite('examples');
  const { address } = await serveFor('example', site, { env: { BMC_PASSWORD: 'bmc-pw', NVOS_PASSWORD: 'nvos-pw' } });
  const grpcurl = (...args) => run('grpcurl', '-plaintext', address, ...args);
  const call = async (rpc, request) =>
    JSON.parse(await run('grpcurl', '-plaintext', '-d', JSON.stringify(request), address, rpc));

  expect((await grpcurl('list')).split('\n')).toEqual(
    expect.arrayContaining(['forge.Forge', 'grpc.health.v1.Health', 'mnme.v1.MultiNodeMaintenance']),
  );
  expect(await grpcurl('describe')).toMatch(/rpc OnDemandRackMaintenance .*\s+option deprecated = true/);
  expect(await call('grpc.health.v1.Health/Check', {})).toEqual({ status: 'SERVING' });

  mkdirSync(join(dir, '.mnme/busy'), { recursive: true });
  writeFileSync(join(dir, '.mnme/busy/r3-t1'), 'a training run');
  const { maintenanceId } = await call('mnme.v1.MultiNodeMaintenance/ScheduleMultiNodeMaintenance', {
    scope: { switch_ids: ['r2-s1'] },
    activities: [{ firmware_upgrade: { firmware_version: manifestFor('2.0.0') } }],
  });
  const find = 'mnme.v1.MultiNodeMaintenance/FindMultiNodeMaintenanceOperationsByIds';
  const status = async () => (await call(find, { maintenance_operation_ids: [maintenanceId] })).operations[0];
  const marks = join(dir, '.mnme/marks');
  const marked = () => readdirSync(marks).filter((node) => readdirSync(join(marks, node)).length > 0);

  await expect.poll(async () => JSON.stringify(await status())).toContain('a training run');
  expect(marked()).toEqual(['r2-s1', 'r2-t1', 'r3-s1', 'r3-t1']);
  rmSync(join(dir, '.mnme/busy/r3-t1'));
  await expect.poll(async () => (await status()).status.state).toBe('Completed');
  expect((await status()).results.filter(({ target }) => target)).toMatchObject([
    { nodeId: 'r2-s1', activities: [{ versionBefore: '1.0.0', versionAfter: '2.0.0' }] },
  ]);
  expect(marked()).toEqual([]);
});

test('with two APIs and two workers, one of each killed in mid-run, every operation completes once', async () => {
  const { sim } = ground;
  const site = writeSiteFile(scratchDir(), sim);
  const as = (role) => serveFor('scaled', site, { args: ['--role', role] });
  const [doomedWorker, ...apis] = await Promise.all([as('worker'), as('api'), as('api')]);
  const [doomed, survivor] = apis.map(({ address }) => {
    const api = connect({ address });
    onTestFinished(api.close);
    return operatorOf(api);
  });
  const send = (operator, node) => operator.schedule(node, [firmware()], { idempotencyToken: node.id });

  // The doomed worker is alone at first, so it surely has the ledger and some flashes when it dies.
  const first = sim.racks.map(({ trays }) => trays[0]);
  const finishes = first.map(({ id }) => sim.holdJob(id));
  const ids = await Promise.all(first.map((node) => send(doomed, node)));
  await expect.poll(() => sim.mutations().length).toBe(first.length);
  await as('worker');
  const later = sim.racks.flatMap(({ trays, switches }) => [trays[1], switches[0]]);
  const sent = later.map((node) => send(doomed, node));
  await Promise.race(sent);
  await Promise.all([doomedWorker.stop('SIGKILL'), apis[0].stop('SIGKILL'), Promise.allSettled(sent)]);
  finishes.forEach((finish) => finish());

  const nodes = [...first, ...later];
  const resent = await Promise.all(nodes.map((node) => send(survivor, node)));
  expect(resent.slice(0, ids.length)).toEqual(ids);
  for (const id of resent) await survivor.until(id, 'Completed', 150_000);
  expect(nodes.map(({ id }) => [sim.mutations(id).length, sim.firmwareOf(id)])).toEqual(nodes.map(() => [1, '2.0.0']));
  expect(checkRecord(sim.record)).toEqual([]);
}, 240_000);

test('the compose file is valid, pinned and on loopback, and its mnme commands work', async () => {
  const { services } = JSON.parse(await run('docker-compose', 'config', '--format', 'json'));
  for (const [name, { image, build, ports = [], healthcheck }] of Object.entries(services)) {
    if (!build) expect(image).toMatch(/:\d+\.\d+/);
    for (const port of ports) expect(port.host_ip).toBe('127.0.0.1');
    if (!name.match(/^(prepare|temporal-schema|temporal-namespace)$/)) expect(healthcheck.test, name).toBeDefined();
  }
  const [, server, ui] = /Server (\S+), UI (\S+)\)/.exec(
    execFileSync(await findTemporalCli(), ['--version'], { encoding: 'utf8' }),
  );
  const minorOf = (text) => /\d+\.\d+/.exec(text)[0];
  expect([services.temporal.image, services['temporal-ui'].image].map(minorOf)).toEqual([server, ui].map(minorOf));

  const { dir, site } = copySite('deploy/compose');
  const local = (text) => text.replace('deploy/compose', dir);
  const [node, script, state] = services.prepare.entrypoint;
  await run(node, script, local(state));
  expect(services.mnme.command.slice(0, 3).map(local)).toEqual(['serve', '--site', site]);
  const postgres = await startPostgres();
  onTestFinished(postgres.close);
  const record = { RECORD_URL: postgres.url };
  const { address } = await serveFor('compose', site, { env: record });
  const env = { MNME_API: address };
  for (const [name, value] of Object.entries(services.mnme.environment)) env[name] = local(value);

  expect(await mnme(services.mnme.healthcheck.test.slice(2), { env })).toMatchObject({ code: 0, stderr: '' });
  const doctor = await mnme(['doctor', '--site', site, '--temporal', ground.server.address, '--namespace', 'compose'], {
    env: record,
  });
  expect(doctor.stdout).toContain('0 failures, 0 warnings');
  const { code, stdout } = await mnme(['schedule', '--rack', 'r1', '--power', '--yes', '--watch'], { env });
  expect(code, stdout).toBe(0);
}, 240_000);
