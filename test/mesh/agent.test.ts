// Four real agents on loopback. The judges are the models' processes and the simulated hosts.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { appendFileSync, chmodSync, mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { expect, onTestFinished, vi } from 'vitest';
import { startAgent } from '../../src/mesh/agent/agent.js';
import { argvOf } from '../../src/mesh/agent/processes.js';
import { loadRankConfig } from '../../src/mesh/protocol/config.js';
import { readGate, waitForGate } from '../../src/mesh/protocol/gate.js';
import { recoverMesh } from '../../src/mesh/protocol/recover.js';
import { startModel, stopModel } from '../../src/mesh/protocol/start-stop.js';
import { meshStatus } from '../../src/mesh/protocol/status.js';
import {
  alive,
  each,
  editJson,
  fourTimes,
  idleMesh,
  linuxTest,
  PATIENCE_MS,
  quiet,
  serve,
  servingMesh,
} from './support.js';

const markerPids = (host) =>
  Object.values(JSON.parse(readFileSync(join(host.spec.stateDir, 'markers.json'), 'utf8')).markers).map(
    ({ pid }) => pid,
  );

/** Puts a function of the test's between the agent and its host's commands. */
function intercept(host, run) {
  const real = host.run.bind(host);
  host.run = (argv) => run(argv, real);
}

linuxTest('an outage closes the gate and shows its time left, and the model serves through it', async () => {
  const mesh = await servingMesh();
  const before = mesh.models();
  mesh.host(1).dropAddress();
  await expect.poll(() => each(mesh, 'latches')).toMatchObject([[{}], undefined, [{}], [{}]]);
  const { gateOpen, ranks } = await meshStatus(mesh.client);
  expect(gateOpen).toBe(false);
  expect(ranks[0]).toMatchObject({ condition: 'peer_degraded', latches: [{ detail: 'no answer from rank 1' }] });
  expect(ranks[0].latches[0].remainingMs).toBeGreaterThan(200_000);
  await expect(startModel(mesh.client, 0)).rejects.toThrow('the gate is closed');

  mesh.host(1).restoreAddress();
  await expect.poll(() => each(mesh, 'latches')).toMatchObject({ 0: [], 2: [], 3: [] });
  expect(await recoverMesh(mesh.client, PATIENCE_MS)).toEqual([]);
  expect(mesh.models()).toEqual(before);
});

linuxTest('a lasting outage stops the model, never early, and recovery brings the mesh back', async () => {
  const mesh = await servingMesh({ grace_seconds: 1 });
  // Or a peer whose bound comes a moment sooner would be the cause that rank 1 names.
  mesh.switch.fabricCarriesTcp = false;
  const began = performance.now();
  mesh.host(1).dropAddress();
  await expect.poll(() => alive(mesh)).toContain(false);
  expect(performance.now() - began).toBeGreaterThanOrEqual(1000);
  await expect.poll(() => alive(mesh)).toEqual(fourTimes(false));
  await expect(recoverMesh(mesh.client, 0)).rejects.toThrow('rank 1 is silent');

  mesh.host(1).restoreAddress();
  expect((await each(mesh, 'reason'))[1]).toBe('management_outage');
  expect(await recoverMesh(mesh.client, PATIENCE_MS)).toEqual([0, 1, 2, 3]);
  expect(mesh.models()).toMatchObject(fourTimes({ starts: 1, alive: false }));
  await startModel(mesh.client, PATIENCE_MS);
  await expect.poll(() => mesh.models()).toMatchObject(fourTimes({ starts: 2, alive: true }));
});

linuxTest('a fabric fault in an outage stops the model before the forwarding, and recovery names it', async () => {
  const mesh = await servingMesh();
  const host = mesh.host(2);
  const markers = markerPids(host);
  const seenAtRemovals = new Set();
  intercept(host, (argv, real) => {
    if (argv.includes('del')) seenAtRemovals.add(`model ${alive(mesh)[2]}, markers ${markers.flatMap(argvOf).length}`);
    return real(argv);
  });
  host.dropAddress();
  host.link('enp1s0f0np0').mtu = 1500;
  await expect.poll(() => host.objects.size).toBe(0);
  expect([...seenAtRemovals]).toEqual(['model false, markers 0']);

  host.restoreAddress();
  await expect.poll(() => each(mesh, 'phase')).toEqual(fourTimes('failed'));
  expect((await each(mesh, 'reason'))[2]).toBe('fabric_fault');
  expect(alive(mesh)).toEqual(fourTimes(false));
  await expect(recoverMesh(mesh.client, PATIENCE_MS)).rejects.toThrow(/rank 2 .*start_failed: .* has MTU 1500/);
  host.link('enp1s0f0np0').mtu = 9000;
  expect(await recoverMesh(mesh.client, PATIENCE_MS)).toEqual([2]);
});

linuxTest('a planned stop is clean and leaves the mesh armed; an exit of its own fails every rank', async () => {
  const mesh = await servingMesh();
  await stopModel(mesh.client);
  expect(mesh.models()).toMatchObject(fourTimes({ cleanStops: 1, alive: false }));
  await startModel(mesh.client, PATIENCE_MS);
  await startModel(mesh.client, PATIENCE_MS);
  await expect.poll(() => mesh.models()).toMatchObject(fourTimes({ starts: 2, alive: true }));

  process.kill(mesh.models()[3].pid, 'SIGKILL');
  await expect.poll(() => each(mesh, 'error')).toEqual(fourTimes(expect.stringContaining('the model has exited')));
  await expect.poll(() => alive(mesh)).toEqual(fourTimes(false));
  expect(await mesh.stop()).toEqual(fourTimes(false));
});

linuxTest('a command that hangs holds up neither health, nor the watchdog, nor the other probes', async () => {
  vi.stubEnv('NOTIFY_SOCKET', '@test').stubEnv('WATCHDOG_USEC', '250000');
  onTestFinished(() => void vi.unstubAllEnvs());
  const mesh = await idleMesh();
  const notices = [];
  let [stuck, hung, unstick] = [undefined, 0, undefined];
  intercept(mesh.host(0), async (argv, real) => {
    if (argv[0] === 'systemd-notify') return void notices.push(argv);
    if (stuck && ++hung) await stuck;
    return real(argv);
  });
  await mesh.start();
  await startModel(mesh.client, PATIENCE_MS);
  stuck = new Promise((resolve) => (unstick = resolve));
  onTestFinished(() => unstick());
  await expect.poll(() => hung).toBe(1);

  const fed = notices.length;
  await expect.poll(() => notices.length).toBeGreaterThan(fed + 5);
  expect(notices.at(-1)).toEqual([
    'systemd-notify',
    '--ready',
    '--status=rank 0 is armed, model running',
    'WATCHDOG=1',
  ]);
  expect((await waitForGate(mesh.client, PATIENCE_MS)).open).toBe(true);
  process.kill(markerPids(mesh.host(0))[0], 'SIGTERM');
  await expect.poll(() => alive(mesh)).toEqual(fourTimes(false));
});

linuxTest('a model that cannot be launched on one rank runs on none', async () => {
  const mesh = await idleMesh();
  editJson(mesh.host(2).spec.config, (service) => (service.model_command = [join(mesh.folder, 'nothing')]));
  await mesh.start();
  await expect(startModel(mesh.client, PATIENCE_MS)).rejects.toThrow(/the launch failed.*ENOENT/);
  await expect.poll(() => each(mesh, 'phase')).toEqual(fourTimes('failed'));
  expect(alive(mesh)).toEqual(fourTimes(false));
});

linuxTest('an agent that is told to exit takes the model down everywhere, without a grace', async () => {
  const mesh = await idleMesh();
  // It stays for two of its own rounds, in which a peer on a busy machine has to poll it.
  await mesh.start([1, 2, 3]);
  mesh.timing.roundMs = 300;
  await serve(mesh, [0]);
  expect(await mesh.stop([0])).toEqual([true]);
  expect(mesh.host(0).objects.size).toBe(0);
  await expect.poll(() => alive(mesh)).toEqual(fourTimes(false));
  expect((await readGate(mesh.client)).open).toBe(false);
  expect(await each(mesh, 'reason')).toContain('peer_not_ready');
});

async function occupyPort(mesh) {
  const server = createServer().listen(mesh.client.mesh.port, mesh.host(0).spec.address);
  onTestFinished(() => void server.close());
  await once(server, 'listening');
}

async function strangeMarker(mesh) {
  const args = [`--device=${mesh.host(0).spec.ports[0].rdmaDevice}`, '--source-port', '65535', '--attach'];
  const stranger = spawn('sh', ['-c', 'read line', 'stranger', ...args]);
  onTestFinished(() => void stranger.kill());
  await once(stranger, 'spawn');
}

function openFolder(mesh) {
  mkdirSync(mesh.host(0).spec.stateDir);
  chmodSync(mesh.host(0).spec.stateDir, 0o777);
}

function unreadableMarks(mesh) {
  mkdirSync(join(mesh.folder, 'lib-0'), { mode: 0o700 });
  symlinkSync(join(mesh.folder, 'unmounted', 'marks.json'), join(mesh.folder, 'lib-0', 'marks-r0.json'));
}

linuxTest.each([
  ['management address', (mesh) => mesh.host(0).dropAddress()],
  ['cannot listen on', occupyPort],
  ['marker_binary_sha256', (mesh) => appendFileSync(join(mesh.folder, 'marker'), '#')],
  ['already marks packets', strangeMarker],
  ['state_dir', openFolder],
  ['liveness: ./absent is not there', (mesh) => editJson(mesh.host(0).spec.config, (s) => (s.liveness = ['./absent']))],
  ['before_start: ./mesh.key', (mesh) => editJson(mesh.host(0).spec.config, (s) => (s.before_start = ['./mesh.key']))],
  ['marks-r0.json', unreadableMarks],
  ['has no carrier', (mesh) => (mesh.host(0).link('enp1s0f0np0').carrier = false)],
])('start-up is refused with "%s", and the host is not changed', async (message, spoil) => {
  const mesh = await idleMesh();
  await spoil(mesh);
  await expect(mesh.start([0])).rejects.toThrow(message);
  expect(mesh.host(0).changes).toEqual([]);
});

linuxTest('a second agent for the same rank is refused, and the first is not disturbed', async () => {
  const mesh = await idleMesh();
  await mesh.start([0]);
  const host = mesh.host(0);
  await expect(startAgent(loadRankConfig(host.spec.config), host, quiet)).rejects.toThrow('another agent');
  expect([host.objects.size, (await each(mesh, 'local_ready'))[0]]).toEqual([8, true]);
});
