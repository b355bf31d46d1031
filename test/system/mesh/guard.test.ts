import { rmSync } from 'node:fs';
import { expect, test } from 'vitest';
import { Marks } from '../../../src/mesh/agent/marks.js';
import { waitForGate } from '../../../src/mesh/protocol/gate.js';
import { createMeshGuard } from '../../../src/mesh/protocol/guard.js';
import { startModel } from '../../../src/mesh/protocol/start-stop.js';
import { scratchDir } from '../../support/scratch.js';
import { alive, each, fourTimes, linuxTest, PATIENCE_MS, servingMesh } from '../../mesh/support.js';

const NODES = ['n0', 'n1', 'n2', 'n3'].map((id) => ({ id, kind: 'compute' }));

async function guardedMesh() {
  const mesh = await servingMesh();
  const guard = createMeshGuard({ nodes: NODES.map(({ id }) => id), open: () => mesh.client });
  const states = async (operation) => (await guard.status(operation, NODES)).map(({ state }) => state);
  const takeOut = async (operation) => {
    await guard.guard(operation, NODES);
    await guard.evict(operation, NODES);
    await expect.poll(() => states(operation)).toEqual(fourTimes('guarded'));
  };
  return { mesh, guard, states, takeOut };
}

linuxTest('a running model is a user: it drains until evicted, and giving up leaves it running', async () => {
  const { mesh, guard } = await guardedMesh();
  const before = mesh.models();
  expect(await guard.status('a', [{ id: 'stranger', kind: 'compute' }])).toEqual([]);
  const givenUp = () => Promise.reject(new Error('given up'));
  await expect(guard.guard('late', NODES, givenUp)).rejects.toThrow('given up');
  await guard.guard('a', NODES);
  await expect(guard.evict('a', NODES, givenUp)).rejects.toThrow('given up');
  await expect(guard.release('a', NODES, givenUp)).rejects.toThrow('given up');
  const draining = { state: 'draining', marked: true, blocker: 'the model on ranks 0, 1, 2, 3', operations: ['a'] };
  await expect.poll(() => guard.status('a', NODES)).toMatchObject(fourTimes(draining));

  await guard.release('a', NODES);
  await guard.evict('a', NODES);
  await expect.poll(() => guard.status('a', NODES)).toMatchObject(fourTimes({ marked: false, alerts: [] }));
  expect((await waitForGate(mesh.client, PATIENCE_MS)).open).toBe(true);
  expect(mesh.models()).toEqual(before);
});

linuxTest('the mark survives a reboot and refuses starts, and only the last release brings the mesh back', async () => {
  const { mesh, guard, states, takeOut } = await guardedMesh();
  await takeOut('a');
  expect(mesh.models()).toMatchObject(fourTimes({ cleanStops: 1, alive: false }));
  await guard.guard('b', [NODES[2]]);

  await mesh.stop([1]);
  rmSync(mesh.host(1).spec.stateDir, { recursive: true });
  const away = { state: 'serving', marked: true, alerts: [{ id: 'UnknownHealth' }] };
  expect(await guard.status('a', [NODES[1]])).toMatchObject([away]);
  await expect(guard.release('a', [NODES[1]])).rejects.toThrow('rank 1');
  await mesh.start([1]);
  await expect.poll(() => states('a')).toEqual(fourTimes('guarded'));
  await expect(startModel(mesh.client, 0)).rejects.toThrow('rank 1 is held for maintenance a');

  await guard.release('a', NODES);
  expect(await states('b')).toEqual(['serving', 'serving', 'guarded', 'serving']);
  // A rank is guarded once its model is gone, and may still be removing its forwarding.
  await expect.poll(() => mesh.hosts.map((host) => host.objects.size)).toEqual(fourTimes(0));
  await guard.release('b', NODES);
  expect(await each(mesh, 'phase')).toEqual(fourTimes('armed'));

  await startModel(mesh.client, PATIENCE_MS);
  await guard.release('b', NODES);
  await expect.poll(() => alive(mesh)).toEqual(fourTimes(true));
});

linuxTest('a release is not over until the gate opens, and says what keeps it shut', async () => {
  const { mesh, guard, takeOut } = await guardedMesh();
  await takeOut('a');
  mesh.host(3).activeMtu = 1024;
  await expect(guard.release('a', NODES)).rejects.toThrow('active MTU 1024');
  expect(await guard.status('a', NODES)).toMatchObject(fourTimes({ marked: true }));

  mesh.host(3).activeMtu = 4096;
  await guard.release('a', NODES);
  expect(await guard.status('a', NODES)).toMatchObject(fourTimes({ marked: false }));
  expect(await each(mesh, 'phase')).toEqual(fourTimes('armed'));
});

linuxTest('a release is not over if a rank falls silent in the middle of it', async () => {
  const { mesh, guard, takeOut } = await guardedMesh();
  await takeOut('a');
  const poll = mesh.client.poll.bind(mesh.client);
  mesh.client.poll = async () => (await poll()).with(2, { rank: 2, kind: 'silent', error: 'timed out' });
  await expect(guard.release('a', NODES)).rejects.toThrow('rank 2 is silent');
});

linuxTest('a failed mesh is unhealthy, can be maintained, and comes back with the release', async () => {
  const { mesh, guard, takeOut } = await guardedMesh();
  process.kill(mesh.models()[0].pid, 'SIGKILL');
  await expect.poll(() => guard.status('a', NODES)).toMatchObject(fourTimes({ alerts: [{ id: 'MeshFailed' }] }));
  await takeOut('a');
  await guard.release('a', NODES);
  expect(await each(mesh, 'phase')).toEqual(fourTimes('armed'));
});

test('marks that arrive together are all stored, up to the limit', async () => {
  const place = { marksDir: scratchDir(), rank: 0 };
  const marks = new Marks(place);
  const operations = Array.from({ length: 32 }, (_, index) => `operation-${index}`);
  await Promise.all(operations.map((operation) => marks.mark(operation)));
  await expect(marks.mark('more')).rejects.toThrow('32 marks');
  await marks.release(operations[0]);
  await marks.mark('more');
  expect(new Marks(place).operations('held')).toEqual([...operations.slice(1), 'more']);
});
