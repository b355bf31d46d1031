// Shared drains, priorities and budgets per group together, over random histories.
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { Crowd, GROUP_OF } from './ledger-model.js';

const DAY = 86_400_000;
const DOMAINS = [
  ['t0', 't1', 't2', 's0'],
  ['t3', 't4', 's1'],
  ['t5', 't6', 't7', 's2'],
];
const TRAYS = DOMAINS.flat().filter((name) => name[0] === 't');
/** The nodes of a request, and its targets. */
const REQUESTS = [
  ...TRAYS.map((tray) => [[tray], [tray]]),
  ...DOMAINS.flatMap((domain) => [
    [domain, domain.slice(-1)],
    [domain, domain.slice(-1)],
    [domain, domain],
  ]),
  [['t2', 't3'], ['t2']],
  [
    [...DOMAINS[0], ...DOMAINS[1]],
    ['s0', 's1'],
  ],
];
const ACTIONS =
  'arrive arrive arrive arrive arrive mark touch touch touch finish finish finish cancel fail retry free pause resume resume countTrays rollOver wait';
const step = fc.record({
  do: fc.constantFrom(...ACTIONS.split(' ')),
  request: fc.constantFrom(...REQUESTS),
  priority: fc.constantFrom(undefined, undefined, undefined, 'urgent', 'low'),
  pick: fc.nat(),
});
const site = fc.record({
  limit: fc.constantFrom(undefined, 5, 8),
  per: fc.constantFrom(undefined, { row: 4, customer: 3 }, { row: 3 }),
  startingMax: fc.constantFrom(2, 32),
});

const overlaps = (a, b) => a.some((name) => b.includes(name));
const holders = (crowd) => crowd.in('granted', 'working', 'lending', 'held');
const traysOf = (ops) => ops.flatMap(({ nodes }) => nodes).filter((name) => name[0] === 't');

function play(crowd, world, { do: action, request: [nodes, targets], priority, pick }) {
  const one = (states, act) => {
    const ops = crowd.in(...states);
    if (ops.length > 0) act(ops[pick % ops.length]);
  };
  const actions = {
    // One in ten is release 0.1.0's.
    arrive: () => crowd.arrive(nodes, pick % 10 ? { shares: true, priority } : {}, pick % 10 ? targets : nodes),
    mark: () => one(['granted'], (op) => crowd.hold(op, {})),
    touch: () => one(['granted'], (op) => crowd.touch(op)),
    finish: () => one(['working'], (op) => crowd.finish(op)),
    cancel: () => one(['waiting', 'granted', 'lending'], (op) => crowd.end(op)),
    fail: () => one(['working'], (op) => crowd.fail(op)),
    retry: () => one(['held'], (op) => crowd.touch(op)),
    free: () => one(['held'], (op) => crowd.end(op)),
    pause: () => pick % 3 || crowd.event({ kind: 'pause', pause: { cause: 'admin', givesBack: pick % 2 === 0 } }),
    resume: () => crowd.event({ kind: 'resume' }),
    countTrays: () => world.limit && crowd.countTrays(world.limit, (world.down = pick % 2 ? [] : [TRAYS[pick % 8]])),
    wait: () => ((crowd.now += DAY / 2), crowd.event({ kind: 'tick' })),
    rollOver() {
      for (const act of crowd.rollOver().map((reply) => crowd.hear(reply))) act?.();
    },
  };
  actions[action]();
}

function check({ onGrant = () => undefined, afterStep = () => undefined, atEnd = () => undefined }) {
  const seen = { rides: 0, recalls: 0 };
  const property = fc.property(site, fc.array(step, { minLength: 30, maxLength: 80 }), (options, steps) => {
    const world = { ...options, per: options.limit && options.per, down: [] };
    const crowd = new Crowd(world);
    crowd.onGrant = (op) => {
      const under = holders(crowd).filter((other) => other !== op && overlaps(other.nodes, op.nodes));
      if (under.length > 0) seen[under[0].state === 'lending' ? 'rides' : 'recalls']++;
      onGrant(crowd, op, world);
    };
    for (const each of steps) {
      play(crowd, world, each);
      afterStep(crowd, world);
    }
    atEnd(crowd, world);
  });
  fc.assert(property, { seed: 20_261_229, numRuns: 150, endOnFailure: true });
  expect(Math.min(seen.rides, seen.recalls)).toBeGreaterThan(5);
}

/** Mends the site, and lets every holder take one step. */
function advance(crowd, world) {
  if (world.limit) crowd.countTrays(world.limit, (world.down = []));
  if (crowd.ledger.pause) crowd.event({ kind: 'resume' });
  for (const op of crowd.in('held')) crowd.end(op);
  for (const op of crowd.in('working')) crowd.finish(op);
  for (const op of crowd.in('granted')) if (op.state === 'granted') crowd.touch(op);
}

test('no two operations work on or hold one node, and no grant takes a group or the site past its budget', () => {
  check({
    afterStep(crowd) {
      const nodes = crowd.in('working', 'held').flatMap((op) => op.nodes);
      expect(new Set(nodes).size).toBe(nodes.length);
    },
    onGrant(crowd, op, { limit = Infinity, per = {}, down }) {
      const before = new Set([...down, ...traysOf(holders(crowd))]);
      const added = traysOf([op]).filter((tray) => !before.has(tray));
      const out = [...before, ...added];
      if (added.length > 0) expect(out.length).toBeLessThanOrEqual(limit);
      for (const [by, most] of Object.entries(per))
        for (const tray of added)
          expect(out.filter((other) => GROUP_OF[by](other) === GROUP_OF[by](tray)).length).toBeLessThanOrEqual(most);
    },
  });
});

test('only urgent work passes an older request that updates the same node and could run', () => {
  check({
    onGrant(crowd, op) {
      const couldRun = ({ answer }) => !(answer?.wait?.for === 'held' || answer?.wait?.stuck);
      const passed = crowd
        .in('waiting')
        .filter((other) => other.terms.since < op.terms.since && overlaps(other.targets, op.targets));
      const isParked = ({ id }) =>
        [...crowd.ledger.parked.values()].some((lot) => [...lot].some((claim) => claim.id === id));
      if (op.terms.priority !== 'urgent')
        expect(passed.filter((other) => couldRun(other) && !isParked(other))).toEqual([]);
    },
  });
});

test('once the site is mended everything ends, and the ledger keeps nothing', () => {
  check({
    atEnd(crowd, world) {
      for (let round = 0; round < 2 * crowd.ops.size + 2; round++) advance(crowd, world);
      expect(crowd.in('ended')).toHaveLength(crowd.ops.size);
      const { claims, queues, groupLines, riders, recallsToSend, groups } = crowd.ledger;
      expect([claims, queues, groupLines, riders, recallsToSend, groups.counts].map(({ size }) => size)).toEqual(
        Array(6).fill(0),
      );
    },
  });
});

test('while urgent work keeps arriving, every claim ends, and every host gives its nodes back', () => {
  check({
    atEnd(crowd, world) {
      const old = [...crowd.ops.values()];
      for (let round = 0; round < 300 && old.some(({ state }) => state !== 'ended'); round++) {
        const [nodes, targets] = REQUESTS[(7 * round) % REQUESTS.length];
        crowd.arrive(nodes, { shares: true, priority: 'urgent' }, targets);
        crowd.now += DAY / 8;
        advance(crowd, world);
      }
      expect(old.filter(({ state }) => state !== 'ended')).toEqual([]);
    },
  });
});
