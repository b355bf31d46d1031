import { expect, test } from 'vitest';
import { impactedNodes, scopeOf } from '../../src/core/request/scope.js';
import { blockingAlerts, UNKNOWN_HEALTH } from '../../src/core/site/health.js';
import { fabricOf } from '../../src/core/site/impact.js';
import { indexTopology } from '../../src/core/site/topology.js';

const KINDS = { t: 'compute', s: 'switch', p: 'power_shelf' };
/** "r1-t1 d1 loop" is a tray in rack r1, domain d1 and group loop. A dash is no domain. */
function site(...lines) {
  return indexTopology(
    lines.map((line) => {
      const [id, domain = '-', ...groups] = line.split(' ');
      const [rack, name] = id.split('-');
      return { id, kind: KINDS[name[0]], rack: rack || undefined, domain: domain === '-' ? undefined : domain, groups };
    }),
  );
}
function impact(topology, targets, extras = []) {
  const scope = (ids) => scopeOf(ids.map((id) => topology.nodes.get(id)));
  return impactedNodes(topology, { scope: scope(targets), extraSafeguardNodes: scope(extras) });
}
const ids = (nodes) => nodes.map(({ id }) => id).join(' ');

const hall = site(
  ...['r1-t1 d1', 'r1-s1 d1', 'r1-t2 d2', 'r1-s2 d2', 'r1-p1'],
  ...['r2-t1 d3', 'r2-s1 d3', 'r2-p1', 'r3-t1 d3', 'r3-s1 d3', 'r3-p1'],
  ...['r4-t1 d4 a', 'r4-t2 d4 a b', 'r4-t3 d4', 'r5-t1 d5 b', 'r5-s1 d5'],
);

test.for([
  ['a tray impacts nothing else', ['r1-t1'], [], 'r1-t1'],
  ['a switch impacts its half of a split rack', ['r1-s1'], [], 'r1-s1 r1-t1'],
  ['a switch impacts its domain across racks', ['r2-s1'], [], 'r2-s1 r2-t1 r3-s1 r3-t1'],
  ["a shelf impacts its rack and its switches' domains", ['r2-p1'], [], 'r2-p1 r2-s1 r2-t1 r3-s1 r3-t1'],
  ['groups grow to a fixed point', ['r4-t1'], [], 'r4-t1 r4-t2 r5-t1'],
  ['an extra switch is guarded without its domain', ['r1-t1'], ['r2-s1'], 'r1-t1 r2-s1'],
  ["an extra node's group comes with it", ['r1-t1'], ['r5-t1'], 'r1-t1 r4-t1 r4-t2 r5-t1'],
])('%s', ([, targets, extras, expected]) => {
  expect(ids(impact(hall, targets, extras))).toBe(expected);
});

test('each node says why it is there', () => {
  expect(impact(hall, ['r2-p1']).map(({ why }) => why)).toEqual([
    'is a target',
    'is fed by r2-p1',
    'is fed by r2-p1',
    'shares an NVLink domain with r2-s1',
    'shares an NVLink domain with r2-s1',
  ]);
});

test('a shelf that names what it feeds impacts that, and not its rack', () => {
  const nodes = [...hall.nodes.values()].map((node) =>
    node.id === 'r1-p1' ? { ...node, feeds: ['r3', 'r4-t3'] } : node,
  );
  expect(ids(impact(indexTopology(nodes), ['r1-p1']))).toBe('r1-p1 r2-s1 r2-t1 r3-p1 r3-s1 r3-t1 r4-t3');
});

test('doubt widens', () => {
  const vague = site('r1-s1', 'r1-t1 d1', 'r1-p1', 'r2-t1 d1', 'r2-t2', 'r2-s1 d2', 'r3-t1 d3', '-s9');
  expect(ids(impact(vague, ['r1-s1']))).toBe('r1-p1 r1-s1 r1-t1 r2-t1 r2-t2');
  expect(ids(impact(vague, ['r2-s1']))).toBe('r2-s1 r2-t2');
  expect(() => impact(vague, ['-s9'])).toThrow('no rack or NVLink domain for -s9');
});

test.for([
  ['a switch with no domain, in a rack of switches', ['r1-s1', 'r1-s2', 'r2-t1 d1'], false],
  ['a shelf in a rack of shelves', ['r1-p1', 'r1-p2', 'r2-t1 d1'], false],
  ["a switch whose domain is not that of its rack's trays", ['r1-s1 old', 'r1-t1 d1'], false],
  ['a switch beside one that has a domain', ['r1-s1', 'r1-s2 d1', 'r2-t1 d1'], true],
  ['a switch whose domain has no trays yet', ['r1-s1 new', 'r2-t1 d1'], true],
  ['a shelf on a site with no trays', ['r1-p1'], true],
])('the impact of %s, in %j, is known: %s', ([, lines, isKnown]) => {
  const find = () => impact(site(...lines), [lines[0].split(' ')[0]]);
  if (isKnown) expect(find()).not.toEqual([]);
  else expect(find).toThrow('that leads to a tray, so the impact is unknown');
});

test('a fabric is never guessed', () => {
  const old = site('r1-s1', 'r1-t1 d1', 'r2-s1', 'r2-t1 d1', 'r3-s1', 'r3-t1 d2', 'r3-t2 d3');
  expect(ids(fabricOf(old, old.nodes.get('r1-s1')))).toBe('r1-s1 r2-s1');
  expect(fabricOf(old, old.nodes.get('r3-s1'))).toBeUndefined();
});

test('an alert is ignored only if all its classifications are', () => {
  const [leak, fan, bare] = [['Hardware', 'Leak'], ['Hardware'], []].map((classifications) => ({
    id: 'x',
    classifications,
  }));
  const all = [leak, fan, bare, UNKNOWN_HEALTH];
  expect(blockingAlerts(all, ['Hardware'])).toEqual([leak, bare, UNKNOWN_HEALTH]);
  expect(blockingAlerts(all, ['Unclassified', 'UnknownHealth'])).toEqual([leak, fan]);
});
