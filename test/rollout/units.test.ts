import { expect, test } from 'vitest';
import { storedBytes } from '../../src/core/request/request.js';
import { planUnits, stillToDo, targetsOf } from '../../src/core/rollout/units.js';
import { impactOf } from '../../src/core/site/impact.js';
import { indexTopology } from '../../src/core/site/topology.js';

const flashing = (...kinds) => ({ firmware: { kinds, components: [] }, skipped: [] });
const EVERYTHING = flashing('compute', 'switch', 'power_shelf');

/** An NVL72 rack. `place` may move a node to another domain or put it in groups. */
function rack(name, place = () => ({})) {
  return Object.entries({ compute: 18, switch: 9, power_shelf: 8 }).flatMap(([kind, amount]) =>
    Array.from({ length: amount }, (_, at) => {
      const node = { id: `${name}-${kind}-${at}`, kind, rack: name, groups: [] };
      return kind === 'power_shelf' ? node : { ...node, domain: name, ...place(at, kind) };
    }),
  );
}
const split = (name) => rack(name, (at) => ({ domain: `${name}-${at % 2}` }));

function unitsOf(nodes, work = EVERYTHING, limit = undefined) {
  const topology = indexTopology(nodes);
  const units = planUnits(topology, nodes, new Set(topology.racks.keys()), work, limit);
  return { units, topology, targets: units.map((unit) => targetsOf(topology, unit, work)) };
}

test('joined racks, groups and shelves merge what they disturb together, and no node is in two units', () => {
  const inLoop = (at, kind) => ({ groups: at === 0 && kind === 'compute' ? ['loop'] : [] });
  const nodes = [
    rack('r1'),
    rack('r2', inLoop),
    rack('r3', () => ({ domain: 'r1' })),
    rack('r4', inLoop),
    split('r10'),
  ].flat();
  const { units, topology, targets } = unitsOf(nodes);
  expect(units.map(({ label }) => label)).toEqual(['r1, r3', 'r2, r4', 'r10']);
  const impacted = targets.flatMap((own) => [...impactOf(topology, own).keys()]);
  expect(impacted.sort()).toEqual(nodes.map(({ id }) => id).sort());
});

test('shelves with nothing to do do not join the halves of a rack', () => {
  expect(unitsOf(split('r1'), flashing('compute', 'switch')).units).toEqual([
    { label: 'r1 (1 of 2)', domains: ['r1-0'] },
    { label: 'r1 (2 of 2)', domains: ['r1-1'] },
  ]);
});

test('trays alone are cut to fit the budget, and a domain that could never fit is named', () => {
  expect(unitsOf(rack('r1'), flashing('compute'), 8).targets.map(({ length }) => length)).toEqual([8, 8, 2]);
  expect(() => unitsOf(rack('r1'), EVERYTHING, 8)).toThrow(
    'r1 takes out 18 trays at once, and budget.maxUnavailable allows 8',
  );
});

test('a unit past the limit of one operation is named', () => {
  const nodes = Array.from({ length: 80 }, (_, at) => rack(`r${at}`, () => ({ groups: ['hall'] }))).flat();
  expect(() => unitsOf(nodes)).toThrow(/scope: r0.* impacts \d+ nodes at once, and the limit of one operation is 2500/);
});

test('the units of 3,000 racks take under 120 kB', () => {
  const { units } = unitsOf(Array.from({ length: 3000 }, (_, at) => rack(`r${at}`)).flat());
  expect(units).toHaveLength(3000);
  expect(storedBytes(units)).toBeLessThan(120_000);
});

test('trays that only restart go with the switches of their unit', () => {
  const work = { nvos: {}, power: true, skipped: [] };
  const [tray, first, second] = rack('r1').slice(17, 20);
  expect(stillToDo(work, [tray, first, second], new Set())).toEqual([]);
  expect(stillToDo(work, [tray, first, second], new Set([second.id]))).toEqual([tray, second]);
});
