// Four real agents on loopback: what people have decided holds, whatever restarts or waits in between.
import { existsSync, mkdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { announceOutage } from '../../../src/mesh/protocol/planned-outage.js';
import { recoverMesh } from '../../../src/mesh/protocol/recover.js';
import { startModel, stopModel } from '../../../src/mesh/protocol/start-stop.js';
import { meshStatus } from '../../../src/mesh/protocol/status.js';
import { scratchDir } from '../../support/scratch.js';
import { alive, each, fourTimes, idleMesh, linuxTest, PATIENCE_MS, servingMesh } from '../../mesh/support.js';

const QUICK = { backoff_seconds: 0, settle_seconds: 0 };
const problems = async (mesh) => (await meshStatus(mesh.client)).problems;
const untilFailed = (mesh) => expect.poll(() => each(mesh, 'phase')).toEqual(fourTimes('failed'));

linuxTest('a planned outage outlives the restart of every agent', async () => {
  const mesh = await idleMesh({ max_planned_outage_seconds: 600 });
  await mesh.start();
  await announceOutage(mesh.client, 600_000, 'a new switch');
  await mesh.stop();
  await mesh.start();
  expect(await each(mesh, 'planned_outage')).toMatchObject(fourTimes({ reason: 'a new switch' }));
});

linuxTest('an agent that was stopped on purpose in an outage does not let the model come back', async () => {
  const mesh = await servingMesh({ auto_recover: QUICK });
  Object.assign(mesh.switch, { up: false, fabricCarriesTcp: false });
  await mesh.stop([1]);
  await mesh.start([1]);
  mesh.switch.up = true;
  await expect.poll(async () => (await meshStatus(mesh.client)).needsPerson).toMatch('rank 1 was told to exit');
  await expect.poll(() => each(mesh, 'recovery')).toMatchObject(fourTimes({ state: 'needs_person' }));
  await recoverMesh(mesh.client, PATIENCE_MS);
  expect(await each(mesh, 'recovery')).toMatchObject(fourTimes({ state: 'needs_person' }));
  expect(mesh.models()).toMatchObject(fourTimes({ starts: 1, alive: false }));

  await startModel(mesh.client, PATIENCE_MS);
  await expect.poll(() => problems(mesh)).toEqual([]);
});

linuxTest('a stop that reached one rank in an outage outlives the restart of its agent', async () => {
  const mesh = await servingMesh({ auto_recover: QUICK });
  mesh.switch.fabricCarriesTcp = false;
  for (const rank of [0, 2, 3]) mesh.host(rank).dropAddress();
  expect(await stopModel(mesh.client, true)).toEqual([1]);
  await mesh.stop([1]);
  await mesh.start([1]);
  for (const rank of [0, 2, 3]) mesh.host(rank).restoreAddress();
  await expect.poll(() => problems(mesh)).toEqual([]);
  expect(await each(mesh, 'model_wanted')).toEqual(fourTimes('stopped'));
  expect(mesh.models()).toMatchObject(fourTimes({ starts: 1, alive: false }));
});

linuxTest('a stop that cannot be kept on disk stops the model, and says so', async () => {
  const mesh = await servingMesh();
  await expect.poll(() => existsSync(join(mesh.folder, 'lib-2', 'memory-r2.json'))).toBe(true);
  await expect.poll(() => mkdirSync(join(mesh.folder, 'lib-2', 'memory-r2.json.new'))).toBeUndefined();
  await expect(stopModel(mesh.client)).rejects.toThrow(/rank 2 .*cannot write .*memory-r2/);
  await expect.poll(() => alive(mesh)).toEqual(fourTimes(false));
});

linuxTest('a stop ends a start that waits for before_start, and a later start works', async () => {
  const mesh = await idleMesh({ before_start: ['sh', '-c', ': > waiting; until [ -e go ]; do sleep 0.05; done'] });
  await mesh.start();
  const starting = startModel(mesh.client, PATIENCE_MS).catch((error) => error.message);
  await expect.poll(() => existsSync(join(mesh.folder, 'waiting'))).toBe(true);
  await stopModel(mesh.client);
  writeFileSync(join(mesh.folder, 'go'), '');
  expect(await starting).toMatch('a stop was asked for');
  expect(mesh.models()).toMatchObject(fourTimes({ starts: 0 }));
  await startModel(mesh.client, PATIENCE_MS);
});

linuxTest('a stop ends a start that waits for the gate, and one whose last command is on its way', async () => {
  const mesh = await idleMesh();
  await mesh.start([0, 1, 2]);
  const [poll, command] = [mesh.client.poll.bind(mesh.client), mesh.client.command.bind(mesh.client)];
  let polls = 0;
  mesh.client.poll = (ranks) => poll(ranks).finally(() => polls++);
  const starting = startModel(mesh.client, PATIENCE_MS).catch((error) => error.message);
  await expect.poll(() => polls).toBeGreaterThan(0);
  await stopModel(mesh.client, true);
  await mesh.start([3]);
  expect(await starting).toMatch('a stop was asked for');

  let stopping;
  mesh.client.command = async (rank, sent) => {
    if (sent.action === 'start') await (stopping ??= stopModel(mesh.client));
    return command(rank, sent);
  };
  await expect(startModel(mesh.client, PATIENCE_MS)).rejects.toThrow('a stop was asked for');
  expect(mesh.models()).toMatchObject(fourTimes({ starts: 0 }));
});

linuxTest('a recover during the back-off brings the model back sooner', async () => {
  const mesh = await servingMesh({ auto_recover: { backoff_seconds: 3600, settle_seconds: 0 } });
  process.kill(mesh.models()[3].pid, 'SIGKILL');
  await untilFailed(mesh);
  await recoverMesh(mesh.client, PATIENCE_MS);
  await expect.poll(() => mesh.models()).toMatchObject(fourTimes({ starts: 2, alive: true }));
});

linuxTest('without auto_recover, a model that should run is trouble until someone starts or stops it', async () => {
  const mesh = await servingMesh();
  process.kill(mesh.models()[3].pid, 'SIGKILL');
  await untilFailed(mesh);
  await recoverMesh(mesh.client, PATIENCE_MS);
  expect(await problems(mesh)).toEqual([expect.stringContaining('the model should run and does not')]);
  await stopModel(mesh.client);
  expect(await problems(mesh)).toEqual([]);
});

linuxTest('a fabric fault inside a planned outage stops the model all round the ring', async () => {
  const mesh = await servingMesh({ max_planned_outage_seconds: 600 });
  await announceOutage(mesh.client, 600_000, 'a new switch');
  mesh.switch.up = false;
  mesh.host(1).link('enp1s0f0np0').mtu = 1500;
  await expect.poll(() => alive(mesh)).toEqual(fourTimes(false));
  mesh.switch.up = true;
  expect(await each(mesh, 'error')).toEqual(fourTimes(expect.stringContaining('has MTU 1500')));
});

linuxTest.each([
  ['vanishes', (probe) => rmSync(probe)],
  ['calls one that is missing', (probe) => renameSync(`${probe}.broken`, probe)],
])('a liveness program that %s is a problem, and costs no model', async (_, spoil) => {
  const probe = join(scratchDir(), 'probe');
  writeFileSync(probe, '#!/bin/sh\n', { mode: 0o700 });
  writeFileSync(`${probe}.broken`, '#!/bin/sh\nno-such-program\n', { mode: 0o700 });
  const mesh = await servingMesh({ liveness: { run: [probe], after_seconds: 0, every_seconds: 0.1, failures: 1 } });
  spoil(probe);
  await expect.poll(() => problems(mesh)).toEqual(fourTimes(expect.stringContaining('liveness cannot be run')));
  expect(alive(mesh)).toEqual(fourTimes(true));
});

linuxTest('a GID that has moved asks for a person with the cure, and the model is back once it is cured', async () => {
  const mesh = await servingMesh({ auto_recover: QUICK });
  const { sysfs, spec } = mesh.host(2);
  const move = (from, to) => {
    for (const entry of ['gids', 'gid_attrs/ndevs', 'gid_attrs/types']) {
      const path = `${spec.ports[0].rdmaDevice}/ports/1/${entry}`;
      sysfs.set(`${path}/${to}`, sysfs.get(`${path}/${from}`)).delete(`${path}/${from}`);
    }
  };
  move(3, 5);
  await expect.poll(async () => (await meshStatus(mesh.client)).needsPerson).toMatch(/rank 2: .*ip addr add/);
  move(5, 3);
  await expect.poll(() => mesh.models()).toMatchObject(fourTimes({ starts: 2, alive: true }));
});
