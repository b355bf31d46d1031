import { expect, test } from 'vitest';
import { planWork } from '../../src/core/request/plan-work.js';
import { storedBytes } from '../../src/core/request/request.js';
import { chooseTargets } from '../../src/core/request/targets.js';
import { findTargets, findWork } from '../../src/core/rollout/scope.js';
import { planUnits, stillToDo, targetsOf, withRepairs } from '../../src/core/rollout/units.js';
import { impactOf } from '../../src/core/site/impact.js';
import { indexTopology } from '../../src/core/site/topology.js';
import { manifestFor } from '../../src/sim/manifest.js';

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

function finish(steps) {
  for (let step = steps.next(); ; step = steps.next()) if (step.done) return step.value;
}

function unitsOf(nodes, work = EVERYTHING, limit = undefined) {
  const topology = indexTopology(nodes);
  const units = finish(planUnits(topology, nodes, new Set(topology.racks.keys()), work, limit));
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

test('units with held nodes repair their holders, and go first', () => {
  const { units, topology } = unitsOf([rack('r1'), rack('r2')].flat());
  const repairing = (holders) => finish(withRepairs(units, topology, EVERYTHING, new Map(holders)));
  expect(repairing([0, 1].map((at) => [`r2-compute-${at}`, 'held']))).toEqual([
    { label: 'r2', racks: ['r2'], repairs: ['held'] },
    { label: 'r1', racks: ['r1'] },
  ]);
  const many = Array.from({ length: 9 }, (_, at) => [`r1-compute-${at}`, `held ${at}`]);
  expect(() => repairing(many)).toThrow('r1 has nodes of 9 held operations');
});

const NO_NODES = { racks: [], machineIds: [], switchIds: [], powerShelfIds: [] };
const outcomeOf = (work) => {
  try {
    return work();
  } catch (error) {
    return error.message;
  }
};

test.each([
  [{ racks: ['r2'], machineIds: ['r1-compute-1', 'r2-compute-1'] }, {}],
  [{ racks: ['r1'] }, { where: { kind: 'switch' }, exclude: ['r1-switch-0'] }],
  [{}, { where: { rack: 'R2' } }],
  [{}, { where: { row: 'A' } }],
  [{ racks: ['r1', 'r9'], switchIds: ['r1-compute-1', 'nobody'] }, {}],
  [{ racks: ['r1'] }, { exclude: ['nobody'] }],
  [{ switchIds: ['r1-switch-0'] }, { exclude: ['r1-switch-0'] }],
])('in steps, %j and %j give the targets or the refusal that an operation would get', (scope, narrowing) => {
  const topology = indexTopology([rack('r1'), rack('r2')].flat());
  const selection = { scope: { ...NO_NODES, ...scope }, ...narrowing };
  expect(outcomeOf(() => finish(findTargets(topology, selection)))).toEqual(
    outcomeOf(() => chooseTargets(topology, selection)),
  );
});

const FLASH = { kind: 'firmware', manifest: manifestFor('2.0.0'), components: [], force: false };
test.each([
  ['firmware', [FLASH], {}, undefined],
  ['all activities', [], {}, undefined],
  ['named nodes with no work', [{ kind: 'power' }], { switchIds: ['r1-switch-0', 'r1-switch-1'] }, undefined],
  ['trays of another updater', [FLASH], {}, 'redfish'],
])('in steps, %s give the work or the refusal that an operation would get', (_, asked, named, updater) => {
  const targets = rack('r1', (at, kind) => ({ updater: kind === 'compute' && at < 5 ? updater : undefined }));
  const given = [asked, targets, { manifest: () => FLASH.manifest }, { ...NO_NODES, ...named }] as const;
  expect(outcomeOf(() => finish(findWork(...given)))).toEqual(outcomeOf(() => planWork(...given)));
});
