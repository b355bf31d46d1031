import { rmSync } from 'node:fs';
import { expect, onTestFinished } from 'vitest';
import { linuxTest, servingMesh } from '../../mesh/support.js';
import { startReceiver } from '../../support/receiver.js';
import { startStack } from '../../support/stack.js';

linuxTest('a mesh that loses a rank is told of, and needs a person on the fleet page', async () => {
  const mesh = await servingMesh();
  let receiver, nodes;
  const site = await startStack({
    sim: { racks: 1 },
    web: true,
    async site({ dir, sim }) {
      receiver = await startReceiver(dir);
      nodes = sim.rack('r1').trays.map(({ id }) => id);
      return { guards: [{ kind: 'mesh', config: mesh.host(0).spec.config, nodes }], notify: [receiver.entry('json')] };
    },
  });
  onTestFinished(() => site.stop().then(receiver.close));
  await mesh.stop([1]);

  await expect.poll(() => receiver.json).toMatchObject([{ type: 'mesh', nodes, command: 'mnme mesh status' }]);
  const overview = async () => (await fetch(`${site.webUrl}/overview`)).json();
  await expect.poll(overview).toMatchObject({ fleet: { chores: [{ kind: 'Mesh', title: mesh.client.mesh.id }] } });

  rmSync(mesh.host(0).spec.config);
  await expect.poll(() => JSON.stringify(receiver.json.at(-1))).toMatch(/cannot read .*rank-0\.json/);
});
