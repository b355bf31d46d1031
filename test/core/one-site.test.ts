import { expect, test } from 'vitest';
import { flagReplaced, refuseOtherMachines } from '../../src/core/operation/own-machines.js';
import { checksToRun, lackingChecks } from '../../src/core/operation/promised-checks.js';
import { storedBytes } from '../../src/core/request/request.js';
import { toImpacted } from '../../src/core/request/scope.js';
import { ROLLOUT_LIMITS } from '../../src/core/rollout/input.js';
import { machinesOfUnits, ownTargets } from '../../src/core/rollout/own-machines.js';
import { bindTo, objectionToFirstSite, objectionToSite } from '../../src/core/site/binding.js';
import { digestsOf, inForce, keysThatDiffer, troublesOf } from '../../src/core/site/processes.js';
import { indexTopology } from '../../src/core/site/topology.js';

const node = (id, hostname = undefined, bmcIp = undefined, rest = {}) => ({
  id,
  kind: 'compute',
  groups: [],
  hostname,
  bmcIp,
  ...rest,
});
const range = (from, to, net = 1) =>
  Array.from({ length: to - from }, (_, at) => from + at).map((n) =>
    node(`n${n}`, `gpu-${n}`, `${net}.${n >> 16}.${(n >> 8) & 255}.${n & 255}`, { rack: `r${Math.floor(n / 10)}` }),
  );
const seen = (nodes) => ({ source: 'nodes.csv', nodes });
const isAccepted = (before, now) => !objectionToSite('default', bindTo(seen(before)), seen(now));
const impactOf = (nodes) => nodes.map((one) => toImpacted(one, 'a target', true));

test.for([
  ['nothing has changed', node('a', 'h', '1'), node('a', 'h', '1'), true],
  ['its id has changed', node('a', 'h', '1'), node('b', 'H', '1'), true],
  ['only its host name is the same', node('a', 'h', '1'), node('a', 'h', '2'), false],
  ['only its BMC is the same', node('a', 'h', '1'), node('a', 'g', '1'), false],
  ['its BMC is on another port', node('a', 'h', '1'), node('a', 'h', '1', { bmcPort: 8443 }), false],
  ['it has gained a host name', node('a', undefined, '1'), node('b', 'h', '1'), true],
  ['it has gained a BMC', node('a', 'h', undefined, { hostIp: '9' }), node('b', 'h', '1'), true],
  ['each side knows another name, and the id is the same', node('a', 'h'), node('a', undefined, '1'), true],
  ['it has only an id, and that is the same', node('a'), node('a'), true],
  ['it has only an id, and that has changed', node('a'), node('b'), false],
])('a machine of which %s', ([, before, now, matches]) => {
  expect(isAccepted([before], [now])).toBe(matches);
  const work = [{ id: 'x', nodes: impactOf([before]) }];
  const withHostIp = { hostIp: before.hostIp, ...now };
  expect(!objectionToFirstSite('default', work, seen([withHostIp]))).toBe(matches);
});

test.for([
  ['has grown tenfold', range(0, 1000), true],
  ['has lost half', range(50, 100), true],
  ['has lost more than half', range(51, 100), false],
  ['has the same host names and other addresses', range(0, 100, 2), false],
  ['is empty', [], false],
])('a site that %s', ([, now, isSame]) => expect(isAccepted(range(0, 100), now)).toBe(isSame));

test('100,000 nodes are remembered by a small sample, which tells 55% from 45%', () => {
  const all = range(0, 100_000);
  const binding = bindTo(seen(all));
  expect(storedBytes(binding)).toBeLessThan(100_000);
  expect(objectionToSite('default', binding, seen(all.slice(45_000)))).toBeUndefined();
  expect(objectionToSite('default', binding, seen(all.slice(0, 45_000)))).toMatch(/matches 2\d{3} of the 5000/);
});

const [A, B, SHELF] = [node('a', 'ha', '1'), node('b', 'hb', '2'), node('p', undefined, '3')];
test.for([
  ['a host name has changed', [A], [node('a', 'new', '1')], []],
  ['a BMC has changed', [A], [node('a', 'ha', '9')], []],
  ['the BMC has changed, and there are no host names', [SHELF], [node('p', undefined, '9')], []],
  ['both have changed on one node', [A, B], [A, node('b', 'new', '9')], ['b']],
  ['a node has joined', [A], [A, B], []],
  ['both have changed on every node', [A], [node('a', 'new', '9')], /no machine in common/],
  ['its rack is now other nodes', [A], [B], /no machine in common/],
  ["only a shelf's id is left", [A, SHELF], [node('a', 'new', '8'), node('p', undefined, '9')], /no machine in common/],
  ['two nodes have swapped ids', [A, B], [node('a', 'hb', '2'), node('b', 'ha', '1')], /a: .* another machine/],
])('an operation for which %s', ([, before, now, outcome]) => {
  const judge = () => {
    const impact = flagReplaced(impactOf(before), impactOf(now));
    refuseOtherMachines({ impact: impactOf(before), request: { repairs: [] }, work: {} }, impact);
    return impact.filter(({ isReplaced }) => isReplaced).map(({ id }) => id);
  };
  if (outcome instanceof RegExp) expect(judge).toThrow(outcome);
  else expect(judge()).toEqual(outcome);
});

test('a rollout of 10,000 units on 100,000 nodes knows its machines, within the size of its input', () => {
  const topology = indexTopology(range(0, 100_000));
  const units = [...topology.racks.keys()].map((rack) => ({ label: rack, racks: [rack] }));
  const input = { units, work: { power: true } };
  const steps = machinesOfUnits(topology, input);
  let step = steps.next();
  while (!step.done) step = steps.next();
  const rollout = { ...input, machines: step.value };
  expect(storedBytes(rollout)).toBeLessThanOrEqual(ROLLOUT_LIMITS.inputBytes);
  const last = topology.racks.get(units.at(-1).label);
  for (const gone of last) expect(ownTargets(rollout, 9999, last.toSpliced(last.indexOf(gone), 1)).own).toHaveLength(9);
  expect(() => ownTargets(rollout, 9999, topology.racks.get('r0'))).toThrow(/no machine in common/);
});

test.for([
  ['all are there', 'a b', [], 'a b'],
  ['one has been added', 'c a b', [], 'c a b'],
  ['one is lacking', 'b c', [], 'a b c'],
  ['all are lacking', '', [], 'a b'],
  ['one has been dropped', 'b', [{ name: 'a', at: 200 }], 'b'],
  ['one was dropped before the acceptance', 'b', [{ name: 'a', at: 50 }], 'a b'],
  ['one has been dropped, and put back', 'a b', [{ name: 'a', at: 200 }], 'a b'],
])('the checks that run when %s', ([, inFile, dropped, expected]) => {
  const checksOf = (names) => (names.match(/\w/g) ?? []).map((name) => ({ name, timeoutMs: 1 }));
  const [promised, listed] = [{ at: 100, checks: checksOf('a b') }, checksOf(inFile)];
  expect(checksToRun(promised.checks, listed, lackingChecks(promised, listed, dropped))).toEqual(checksOf(expected));
});

const START = { rms: { address: 'a:1' }, guards: [{ kind: 'nico' }], api: { admins: ['x'] } };
test.for([
  [{ budget: { maxUnavailable: 1 }, checks: [{ name: 'a' }], freezes: [{}], api: { admins: ['y'] } }, []],
  [{ notify: [], safeguard: null, temporal: {} }, []],
  [{ rms: { address: 'b:1' }, guards: [] }, ['guards', 'rms.address']],
  [{ api: { admins: ['x'], tls: { ca: 'ca' } }, gpusPerTray: 8 }, ['api.tls.ca', 'gpusPerTray']],
])('after the edit %j, a restart is needed for %j', ([edit, keys]) => {
  const latest = { ...START, ...edit };
  expect(keysThatDiffer(inForce(START, latest), latest)).toEqual(keys);
});

test('site files differ by what they say, and not by the order of their keys', () => {
  const report = (name, written) => ({ name, settings: digestsOf(inForce(written, written)), aheadMs: 0 });
  const file = { rms: { address: 'a:1', insecure: true } };
  const same = [report('one', file), report('two', { checks: [], rms: { insecure: true, address: 'a:1' } })];
  expect(troublesOf(same, file)).toEqual([]);
  expect(troublesOf([...same, report('three', { ...file, freezes: [{}] })])).toMatchObject([
    { detail: 'processes run on site files that differ in freezes: one, two against three' },
  ]);
});
