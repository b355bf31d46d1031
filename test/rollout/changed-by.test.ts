// From --changed-by to an accepted rollout, at a size that no test could flash. Only the record is a stand-in.
import { randomUUID } from 'node:crypto';
import { expect, onTestFinished, test, vi } from 'vitest';
import { listChangedNodes } from '../../src/api/rollouts-going-back.js';
import { prepareRollout, rolloutFrom } from '../../src/api/rollouts-start.js';
import { findChangedScope } from '../../src/cli/client/changed-by.js';
import { operationIdFor } from '../../src/core/ids.js';
import { targetsOf } from '../../src/core/rollout/units.js';
import { indexTopology } from '../../src/core/site/topology.js';
import { StartRolloutWithOptionsRequest } from '../../src/gen/mnme/v1/rollout.js';
import { firmware } from '../support/operator.js';

test('the nodes that 3,000 units changed fit in one rollout, which has no others', async () => {
  const quiet = vi.spyOn(console, 'error').mockImplementation(() => undefined);
  onTestFinished(() => quiet.mockRestore());
  const racks = Array.from({ length: 3000 }, (_, rack) =>
    Object.entries({ compute: 9, switch: 2, power_shelf: 1 }).flatMap(([kind, amount]) =>
      Array.from({ length: amount }, (_, at) => {
        // As long as NICo's ids, so that the names alone would pass a rollout's limit.
        return { id: `${rack}-${kind}-${at}`.padEnd(59, 'x'), kind, rack: `r${rack}`, domain: `d${rack}`, groups: [] };
      }),
    ),
  );
  // No shelves, and in some racks not every tray.
  const changed = racks.map((nodes, at) => nodes.slice(at % 100 === 0 ? 1 : 0, -1));
  const id = randomUUID();
  const answers = new Map<string, object>(
    changed.map((nodes, unit) => [
      operationIdFor(id, { unit }),
      { nodes: nodes.map((node) => ({ ...node, results: [{ activity: 'firmware', outcome: 'succeeded' }] })) },
    ]),
  );
  const record = { state: 'Held', units: racks.map(() => ({ state: 'Completed', wave: 1 })) };
  const follower = {
    readRollout: async () => ({ input: { id }, record }),
    readOperation: async (operation) => ({ record: answers.get(operation) }),
  };
  const topology = indexTopology(racks.flat());
  const site = { drain: 'now', timings: {}, workDefaults: {}, groupBudgets: [], checks: [], requireSiteFile() {} };
  const calendar = () => ({ windows: [], freezes: [] });
  const backend = { ...site, calendar, follower, inventory: { topology: async () => topology } };

  const { scope, kinds } = await findChangedScope({ listChangedNodes: (page) => listChangedNodes(backend, page) }, id);
  const request = { scope, activities: [firmware('1.0.0', { forceUpdate: true })] };
  const wire = StartRolloutWithOptionsRequest.create({ rollout: { request }, kinds: kinds.join() });
  const { units, work } = await prepareRollout(backend, randomUUID(), rolloutFrom(wire), { name: 'ada' });
  const idsOf = (nodes) => nodes.map((node) => node.id).sort();
  expect(idsOf(units.flatMap((unit) => targetsOf(topology, unit, work)))).toEqual(idsOf(changed.flat()));
});
