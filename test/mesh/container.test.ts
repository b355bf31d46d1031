// No Docker engine runs in the tests, so a stand-in answers as the `docker` command does.
import { expect } from 'vitest';
import { cleanUp } from '../../src/mesh/agent/agent.js';
import { loadRankConfig } from '../../src/mesh/protocol/config.js';
import { passGate, readGate } from '../../src/mesh/protocol/gate.js';
import { startModel, stopModel } from '../../src/mesh/protocol/start-stop.js';
import { each, fourTimes, idleMesh, linuxTest, PATIENCE_MS, quiet } from './support.js';

const IMAGE = `sha256:${'a'.repeat(64)}`;

async function containerMesh() {
  const mesh = await idleMesh({ model_command: undefined, container_id: 'c'.repeat(64), container_image: IMAGE });
  const containers = mesh.hosts.map((host, rank) => {
    const about = { Image: IMAGE, Name: `/ring-r${rank}`, HostConfig: { RestartPolicy: { Name: 'no' } } };
    const container = { about, running: false, engineUp: true, refused: 0, endings: [] };
    const real = host.run.bind(host);
    host.run = async (argv) => {
      const [program, verb] = argv;
      if (program !== 'docker') return real(argv);
      if (!container.engineUp && ++container.refused) throw new Error('Cannot connect to the Docker daemon');
      if (verb === 'inspect') return argv.includes('--format') ? `${container.running}\n` : JSON.stringify([about]);
      if (verb === 'kill' && !container.running) throw new Error('Cannot kill container: it is not running');
      container.running = verb === 'start';
      if (!container.running) container.endings.push(verb);
      return '';
    };
    return container;
  });
  return Object.assign(mesh, { containers });
}

linuxTest('while Docker does not answer, the model is not taken to have exited, nor to have stopped', async () => {
  const mesh = await containerMesh();
  const [container] = mesh.containers;
  await mesh.start();
  await startModel(mesh.client, PATIENCE_MS);

  container.engineUp = false;
  await expect.poll(() => container.refused).toBeGreaterThan(2);
  expect(await each(mesh, 'phase')).toEqual(fourTimes('armed'));
  expect((await readGate(mesh.client)).objections).toContain('rank 0 cannot tell whether its model runs');

  mesh.host(0).link('enp1s0f0np0').mtu = 1500;
  await expect.poll(() => each(mesh, 'phase')).toEqual(['stopping', 'failed', 'failed', 'failed']);
  expect(mesh.host(0).objects.size).toBe(8);
  container.engineUp = true;
  await expect.poll(() => mesh.host(0).objects.size).toBe(0);
  expect(mesh.containers).toMatchObject(fourTimes({ running: false, endings: ['kill'] }));
});

linuxTest('a container that is started behind the gate is killed, also on a rank that has failed', async () => {
  const mesh = await containerMesh();
  const [container] = mesh.containers;
  await mesh.start();
  await startModel(mesh.client, PATIENCE_MS);
  await stopModel(mesh.client);

  container.running = true;
  await expect.poll(async () => (await each(mesh, 'phase'))[0]).toBe('failed');
  expect((await each(mesh, 'reason'))[0]).toBe('model_unexpected');
  container.running = true;
  await expect.poll(() => container.endings).toEqual(['stop', 'kill', 'kill']);
});

linuxTest('a model that runs before the agent does is left alone, also by the clean-up', async () => {
  const mesh = await containerMesh();
  const host = mesh.host(0);
  mesh.containers[0].running = true;
  await expect(mesh.start([0])).rejects.toThrow('running already');
  expect(await cleanUp(loadRankConfig(host.spec.config), host, quiet)).toEqual([expect.stringMatching(/no agent/)]);
  expect([mesh.containers[0].running, host.changes]).toEqual([true, []]);
});

linuxTest('a container that is changed after the agent has started closes the very next gate', async () => {
  const mesh = await containerMesh();
  mesh.timing.checkMs = PATIENCE_MS;
  await mesh.start();
  await passGate(mesh.client, PATIENCE_MS);
  const { about } = mesh.containers[2];
  about.Name = '/other';
  await expect(passGate(mesh.client, 0)).rejects.toThrow(/rank 2 has the wrong container .*named other/);
  about.Name = '/ring-r2';
  await mesh.client.command(2, { action: 'inspect' });
  await passGate(mesh.client, PATIENCE_MS);
  about.HostConfig.RestartPolicy.Name = 'always';
  await expect(startModel(mesh.client, 0)).rejects.toThrow('restart policy "always"');
  expect(mesh.containers).toMatchObject(fourTimes({ running: false, endings: [] }));
});

linuxTest('a fabric fault that no check has seen yet closes the very next gate', async () => {
  const mesh = await containerMesh();
  mesh.timing.checkMs = PATIENCE_MS;
  await mesh.start();
  await passGate(mesh.client, PATIENCE_MS);
  mesh.host(1).link('enp1s0f0np0').carrier = false;
  await expect(passGate(mesh.client, 0)).rejects.toThrow('has no carrier');
});

linuxTest.each([
  ['container_image', { Image: `sha256:${'b'.repeat(64)}` }],
  ['is named other, not ring-r0', { Name: '/other' }],
  ['restart policy "always"', { HostConfig: { RestartPolicy: { Name: 'always' } } }],
])('a container is refused with "%s"', async (message, change) => {
  const mesh = await containerMesh();
  Object.assign(mesh.containers[0].about, change);
  await expect(mesh.start([0])).rejects.toThrow(message);
});
