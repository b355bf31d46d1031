// The whole product: the API, the workflows, the simulated NICo and RMS, and four real agents.
import { statSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { checkRecord } from '../../../src/sim/checker.js';
import { startStack } from '../../support/stack.js';
import { rankWorkflow } from '../../mesh/rank-workflow.js';
import { each, fourTimes, linuxTest, servingMesh } from '../../mesh/support.js';

linuxTest("firmware on one rank's node stops the model cleanly on all, and brings the mesh back", async () => {
  const mesh = await servingMesh();
  const site = await startStack({
    sim: { racks: 1 },
    site: ({ sim }) => ({
      guards: [
        { kind: 'nico', evictionWipesHosts: true },
        { kind: 'mesh', config: mesh.host(0).spec.config, nodes: idsOf(sim.rack('r1').trays) },
      ],
      safeguard: { grace: '500ms', onGraceExpiry: 'evict' },
    }),
  });
  onTestFinished(site.stop);
  const { trays } = site.sim.rack('r1');

  const finishFlash = site.sim.holdJob(trays[1].id);
  const id = await site.schedule(trays[1]);
  await expect.poll(() => site.sim.mutations()).toMatchObject([{ node: trays[1].id }]);
  const lastWords = mesh.hosts.map((_, rank) => statSync(join(mesh.folder, `model-${rank}.log`)).mtimeMs);
  expect(Math.max(...lastWords)).toBeLessThanOrEqual(site.sim.mutations()[0].at);
  // The update reboots the host.
  await mesh.stop([1]);
  await mesh.start([1]);
  finishFlash();

  const { results } = await site.until(id, 'Completed');
  expect(results.map(({ nodeId }) => nodeId).sort()).toEqual(idsOf(trays).sort());
  expect(trays.map((tray) => site.sim.firmwareOf(tray.id))).toEqual(['1.0.0', '2.0.0', '1.0.0', '1.0.0']);
  expect(checkRecord(site.sim.record)).toEqual([]);
  expect(mesh.models()).toMatchObject(fourTimes({ starts: 1, cleanStops: 1, alive: false }));
  expect(await each(mesh, 'phase')).toEqual(fourTimes('armed'));

  const ranks = trays.map((tray, rank) => ({ rank, nodeId: tray.id, condition: 'armed', heldBy: [] }));
  await expect
    .poll(() => site.api.getMeshStatus({ nodeId: trays[3].id }))
    .toMatchObject({ meshes: [{ gateOpen: true, ranks }] });
  await expect(site.api.getMeshStatus({ nodeId: 'stranger' })).rejects.toThrow('NOT_FOUND');

  // The same worker reaches the agents with the key of its site file.
  const workflow = rankWorkflow(site.temporal, mesh.client.mesh.id, 0);
  const [generation] = await each(mesh, 'generation');
  await workflow.report({ generation, latches: { peer: { since: 0, detail: 'long ago' } } });
  await expect.poll(workflow.story).toMatch(/the agent declined/);
});

const idsOf = (nodes) => nodes.map(({ id }) => id);
