// Four real agents on loopback: failed stops, the site's programs and automatic recovery.
import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { checkRank } from '../../../src/cli/mesh/check.js';
import { announceOutage } from '../../../src/mesh/protocol/planned-outage.js';
import { startModel, stopModel } from '../../../src/mesh/protocol/start-stop.js';
import { meshStatus } from '../../../src/mesh/protocol/status.js';
import {
  alive,
  each,
  editJson,
  fourTimes,
  idleMesh,
  linuxTest,
  PATIENCE_MS,
  serve,
  servingMesh,
} from '../../mesh/support.js';

const QUICK = { max_tries: 2, backoff_seconds: 0, settle_seconds: 0.1 };
const UNLESS_FULL = ['sh', '-c', 'echo ran >> runs; if [ -e full ]; then echo "no memory" >&2; exit 1; fi'];

/** Loses one kind of command on its way to one rank. */
function lose(client, lostRank, action) {
  const real = client.command.bind(client);
  client.command = (rank, command) =>
    rank === lostRank && command.action === action ? Promise.reject(new Error('lost')) : real(rank, command);
}

linuxTest('a stop or a planned outage that misses one rank is taken back on the others', async () => {
  const mesh = await servingMesh({ max_planned_outage_seconds: 600 });
  lose(mesh.client, 1, 'expect-outage');
  await expect(announceOutage(mesh.client, 600_000, 'a new switch')).rejects.toThrow('the grace is unchanged');
  expect(await each(mesh, 'planned_outage')).toEqual(fourTimes(undefined));

  lose(mesh.client, 1, 'quiesce');
  await expect(stopModel(mesh.client)).rejects.toThrow(/nothing was stopped.*--reachable/);
  // A rank that still expected the stop would refuse this.
  await startModel(mesh.client, PATIENCE_MS);
  expect(mesh.models()).toMatchObject(fourTimes({ starts: 1, alive: true }));
});

linuxTest('a stop of the reachable ranks is joined by the one that was cut off, and no recovery follows', async () => {
  const mesh = await servingMesh({ auto_recover: QUICK });
  mesh.switch.fabricCarriesTcp = false;
  mesh.host(1).dropAddress();
  await expect(stopModel(mesh.client)).rejects.toThrow(/rank 1 is silent.*mnme mesh stop --reachable/);
  expect(await stopModel(mesh.client, true)).toEqual([0, 2, 3]);
  expect(alive(mesh)).toEqual([false, true, false, false]);
  mesh.host(1).restoreAddress();
  await expect.poll(() => mesh.models()).toMatchObject(fourTimes({ starts: 1, cleanStops: 1, alive: false }));
  await expect.poll(async () => (await meshStatus(mesh.client)).problems).toEqual([]);
});

linuxTest('before_start must pass on every rank, and two starts at once launch the model once', async () => {
  const mesh = await idleMesh();
  editJson(mesh.host(2).spec.config, (service) => (service.before_start = UNLESS_FULL));
  writeFileSync(join(mesh.folder, 'full'), '');
  await mesh.start();
  await expect(startModel(mesh.client, PATIENCE_MS)).rejects.toThrow(/rank 2 .*before_start failed: .*no memory/);
  const [, , generation] = await each(mesh, 'generation');
  expect(
    await mesh.client.command(2, { action: 'start', generation, attempt: generation, stops: 0, automatic: false }),
  ).toMatchObject({ done: false });
  expect(await each(mesh, 'model')).toEqual(fourTimes('stopped'));

  rmSync(join(mesh.folder, 'full'));
  await Promise.all([startModel(mesh.client, PATIENCE_MS), startModel(mesh.client, PATIENCE_MS)]);
  await expect.poll(() => mesh.models()).toMatchObject(fourTimes({ starts: 1, alive: true }));
});

linuxTest(
  'a crashed model comes back, until before_start has used up the tries and a person is asked for',
  async () => {
    const mesh = await idleMesh({ auto_recover: { ...QUICK, max_tries: 3 } });
    editJson(mesh.host(2).spec.config, (service) => (service.before_start = UNLESS_FULL));
    await serve(mesh);
    process.kill(mesh.models()[3].pid, 'SIGKILL');
    await expect.poll(() => mesh.models()).toMatchObject(fourTimes({ starts: 2, alive: true }));

    writeFileSync(join(mesh.folder, 'full'), '');
    process.kill(mesh.models()[0].pid, 'SIGKILL');
    await expect
      .poll(() => meshStatus(mesh.client))
      .toMatchObject({
        needsPerson: expect.stringMatching(/gave up after 3 tries.*no memory/),
        ranks: fourTimes({ condition: 'needs_person' }),
      });
    expect(readFileSync(join(mesh.folder, 'runs'), 'utf8')).toBe('ran\n'.repeat(4));
    expect(mesh.models()).toMatchObject(fourTimes({ starts: 2, alive: false }));
  },
);

linuxTest('the check names every fault of a host at once, and changes nothing', async () => {
  const mesh = await idleMesh({ before_start: UNLESS_FULL, liveness: ['./absent'], grace_second: 1 });
  const host = mesh.host(0);
  host.link('enp1s0f0np0').mtu = 1500;
  host.link('enp1s0f1np1').carrier = false;
  const findings = await checkRank(host.spec.config, host);
  expect(findings.filter(({ status }) => status === 'failure').map(({ check }) => check)).toEqual([
    'liveness',
    'enp1s0f0np0',
    'enp1s0f1np1',
  ]);
  expect(findings[1]).toMatchObject({ status: 'warning', detail: expect.stringContaining('"grace_seconds"?') });
  expect([host.changes, existsSync(host.spec.stateDir), existsSync(join(mesh.folder, 'runs'))]).toEqual([
    [],
    false,
    false,
  ]);
});
