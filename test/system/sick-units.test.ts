// A rollout on a fleet that has a dead tray, and busy ones.
import { afterAll, beforeAll, expect, test } from 'vitest';
import { checkRecord } from '../../src/sim/checker.js';
import { eventually } from '../support/eventually.js';
import { firmware, nvos, reasonOf, scopeOf, stateOf } from '../support/operator.js';
import { startStack } from '../support/stack.js';

let site;
beforeAll(async () => {
  site = await startStack({ sim: { racks: 12 }, site: { safeguard: { pollInterval: '200ms' } } });
});
afterAll(async () => {
  await site.stop();
  expect(checkRecord(site.sim.record)).toEqual([]);
});

async function roll(targets, activities, { options = undefined, drain = undefined } = {}) {
  const rollout = { request: { scope: scopeOf(targets), activities }, waveSize: 1 };
  const { rolloutId } = await site.api.startRolloutWithOptions({ rollout, options, drain });
  const read = () => site.api.getRollout({ rolloutId });
  return { rolloutId, read, until: (state) => eventually(async () => expect(stateOf(await read())).toBe(state)) };
}
const updated = (nodes) => nodes.map(({ id }) => site.sim.mutations(id).length);

test.concurrent('a unit with a sick tray holds up no wave, and is tried again at the end', async () => {
  const racks = [site.nextRack(), site.nextRack(), site.nextRack()];
  const switches = racks.map((rack) => rack.switches[0]);
  site.sim.raiseAlert(racks[0].trays[1].id, { id: 'Fan' });
  const { read, until } = await roll(switches, [nvos()]);
  await eventually(async () => expect(reasonOf(await read())).toMatch(/2 of 3 units done.*waiting for the health/));
  expect(updated(switches)).toEqual([0, 1, 1]);
  site.sim.clearAlert(racks[0].trays[1].id);
  await until('Completed');
  expect(updated(switches)).toEqual([1, 1, 1]);
});

test.concurrent('in work on trays alone only the sick tray waits, and an excluded one is left out', async () => {
  const trays = [site.nextRack(), site.nextRack()].flatMap((rack) => rack.trays);
  for (const { id } of [trays[1], trays[5]]) site.sim.raiseAlert(id, { id: 'Fan' });
  const { until } = await roll(trays, [firmware('2.0.0', { forceUpdate: true })], {
    options: { excludeNodeIds: [trays[5].id] },
  });
  await eventually(() => expect(updated(trays)).toEqual([1, 0, 1, 1, 1, 0, 1, 1]));
  site.sim.clearAlert(trays[1].id);
  await until('Completed');
  expect(updated(trays)).toEqual([1, 1, 1, 1, 1, 0, 1, 1]);
});

test.concurrent('a resume runs again a unit that was only busy', async () => {
  const trays = [site.nextRack().trays[1], site.nextRack().trays[1]];
  site.sim.tenantStays(trays[0].id);
  const { rolloutId, until } = await roll(trays, [firmware()], { drain: { graceSeconds: 2 } });
  await until('Held');
  site.sim.tenantLeaves(trays[0].id);
  await site.api.resumeRollout({ rolloutId });
  await until('Completed');
  expect(updated(trays)).toEqual([1, 1]);
});

test.concurrent('a pause that gives back returns a draining unit, which goes again on resume', async () => {
  const [, tray] = site.nextRack().trays;
  site.sim.tenantStays(tray.id);
  const { rolloutId, until } = await roll([tray], [firmware()]);
  await eventually(() => expect(site.sim.marksOn(tray.id)).toHaveLength(1));
  await site.api.pauseRollout({ rolloutId, giveBack: true });
  await until('Held');
  expect(site.sim.marksOn(tray.id)).toEqual([]);
  site.sim.tenantLeaves(tray.id);
  await site.api.resumeRollout({ rolloutId });
  await until('Completed');
});
