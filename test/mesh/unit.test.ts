// No systemd runs in the tests, so a stand-in answers as `systemctl` does.
import { expect, test } from 'vitest';
import { isUnitRunning, unitFault } from '../../src/core/mesh/unit.js';
import { readGate } from '../../src/mesh/protocol/gate.js';
import { startModel, stopModel } from '../../src/mesh/protocol/start-stop.js';
import { each, idleMesh, linuxTest, PATIENCE_MS } from './support.js';

const FIT = {
  LoadState: 'loaded',
  ActiveState: 'inactive',
  Job: '',
  Restart: 'no',
  RemainAfterExit: 'no',
  KillMode: 'control-group',
  UnitFileState: 'static',
  TriggeredBy: '',
};

test.each([
  [undefined, {}],
  [undefined, { KillMode: 'mixed', UnitFileState: 'disabled' }],
  ['is not-found', { LoadState: 'not-found' }],
  ['Restart=on-failure', { Restart: 'on-failure' }],
  ['is enabled', { UnitFileState: 'enabled-runtime' }],
  ['started by vllm.timer', { TriggeredBy: 'vllm.timer' }],
  ['RemainAfterExit=yes', { RemainAfterExit: 'yes' }],
  ['KillMode=process', { KillMode: 'process' }],
])('a unit has the fault %s with %j', (fault, change) => {
  expect(unitFault({ ...FIT, ...change })).toEqual(fault && expect.stringContaining(fault));
});

test('a unit is stopped only if it is inactive or has failed, and no answer is not a stop', () => {
  const states = ['active', 'activating', 'deactivating', 'reloading', 'maintenance', 'inactive', 'failed'];
  expect(states.filter((ActiveState) => !isUnitRunning({ ActiveState }))).toEqual(['inactive', 'failed']);
  expect(() => isUnitRunning({})).toThrow('no ActiveState');
});

/** A start stays queued until the test lets it run, as behind a unit that is slow to start. */
async function unitPair() {
  const mesh = await idleMesh({ model_command: undefined, model_unit: 'vllm.service' }, 2);
  const units = mesh.hosts.map((host) => {
    const unit = { properties: { ...FIT }, answers: true, endings: [] };
    const real = host.run.bind(host);
    host.run = async (argv) => {
      const [program, verb] = argv;
      if (program !== 'systemctl') return real(argv);
      if (!unit.answers) throw new Error('Failed to connect to bus');
      const { properties } = unit;
      const runs = properties.ActiveState === 'active';
      if (verb === 'show')
        return Object.entries(properties)
          .map((entry) => `${entry.join('=')}\n`)
          .join('');
      if (verb === 'kill' && !runs) throw new Error('Failed to kill unit vllm.service: No matching processes to kill');
      properties.Job = verb === 'start' ? '17' : '';
      if (runs && verb !== 'start') {
        properties.ActiveState = verb === 'kill' ? 'failed' : 'inactive';
        unit.endings.push(verb);
      }
      return '';
    };
    return unit;
  });
  const runJobs = () =>
    units.forEach(({ properties }) => Object.assign(properties, { Job: '', ActiveState: 'active' }));
  return { mesh, units, runJobs };
}

linuxTest('a unit is started, stopped on purpose, and killed when its part on a peer exits', async () => {
  const { mesh, units, runJobs } = await unitPair();
  await mesh.start();
  await startModel(mesh.client, PATIENCE_MS);
  runJobs();
  await stopModel(mesh.client);
  await startModel(mesh.client, PATIENCE_MS);
  runJobs();

  units[0].answers = false;
  await expect
    .poll(async () => (await readGate(mesh.client)).objections)
    .toEqual([expect.stringMatching(/cannot tell/)]);
  units[0].answers = true;
  units[1].properties.ActiveState = 'failed';
  await expect.poll(() => each(mesh, 'phase')).toEqual(['failed', 'failed']);
  expect((await each(mesh, 'reason'))[1]).toBe('model_exit');
  expect(units.map(({ endings }) => endings)).toEqual([['stop', 'kill'], ['stop']]);
});

linuxTest('a fault takes back a start that is still queued', async () => {
  const { mesh, units } = await unitPair();
  await mesh.start();
  await startModel(mesh.client, PATIENCE_MS);
  mesh.host(0).link('enp1s0f0np0').carrier = false;
  await expect.poll(() => each(mesh, 'phase')).toEqual(['failed', 'failed']);
  expect(units.map(({ properties }) => properties.Job)).toEqual(['', '']);
});

linuxTest('an agent does not start beside a unit that systemd would restart', async () => {
  const { mesh, units } = await unitPair();
  units[0].properties.Restart = 'always';
  await expect(mesh.start([0])).rejects.toThrow('model_unit: vllm.service has Restart=always');
});
