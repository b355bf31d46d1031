import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { storeLedger } from '../../src/core/ledger/stored.js';
import { Crowd } from './ledger-model.js';

const NODES = ['t0', 't1', 't2', 't3', 't4', 't5', 't6', 't7', 's0', 's1'];
const nodes = fc.uniqueArray(fc.constantFrom(...NODES), { minLength: 1, maxLength: 5 });
const step = fc.record({
  do: fc.constantFrom(
    ...[
      'arrive',
      'arrive',
      'arrive',
      'arrive',
      'later',
      'skip',
      'repair',
      'touch',
      'touch',
      'touch',
      'end',
      'end',
      'cancel',
    ],
    ...[
      'fail',
      'retry',
      'free',
      'pause',
      'resume',
      'resume',
      'countTrays',
      'repeat',
      'repeat',
      'rollOver',
      'wait',
      'knock',
    ],
  ),
  nodes,
  pick: fc.nat(),
});
const site = fc.record({
  limit: fc.option(fc.integer({ min: 2, max: 6 }), { nil: undefined }),
  failuresInARow: fc.constantFrom(2, 1000),
  startingMax: fc.constantFrom(2, 32),
  capacityBytes: fc.constantFrom(1200, 1_000_000),
});

const overlaps = (a, b) => a.nodes.some((name) => b.nodes.includes(name));
const trays = (names) => names.filter((name) => name[0] === 't');
const isOrdinary = ({ terms }) => !terms.skipExclusion && !terms.repairs;
const holders = (crowd) => crowd.in('granted', 'working', 'held');

function play(crowd, world, { do: action, nodes, pick }) {
  const one = (states, act) => {
    const ops = crowd.in(...states);
    if (ops.length > 0) act(ops[pick % ops.length]);
  };
  const actions = {
    arrive: () => crowd.arrive(nodes),
    later: () => crowd.arrive(nodes, pick % 2 ? { startAt: crowd.now + 20 } : { expireAt: crowd.now + 20 }),
    skip: () => crowd.arrive(nodes, { skipExclusion: true }),
    repair: () => one(['held'], (op) => crowd.arrive([...new Set([op.nodes[0], ...nodes])], { repairs: [op.id] })),
    touch: () => one(['granted'], (op) => crowd.touch(op)),
    end: () => one(['granted', 'working'], (op) => crowd.end(op)),
    cancel: () => one(['waiting', 'outside'], (op) => crowd.end(op)),
    fail: () => one(['working'], (op) => crowd.fail(op, op.nodes.slice(0, 1 + (pick % op.nodes.length)))),
    retry: () => one(['held'], (op) => crowd.touch(op)),
    free: () => one(['held'], (op) => crowd.end(op)),
    knock: () => one(['outside'], (op) => crowd.want(op)),
    pause: () => crowd.event({ kind: 'pause', pause: { cause: 'admin', by: 'a test', reason: '', at: crowd.now } }),
    resume: () => crowd.event({ kind: 'resume' }),
    countTrays: () => world.limit && world.setDown(trays(nodes).slice(0, pick % 3)),
    wait: () => ((crowd.now += 15), crowd.event({ kind: 'tick' })),
    rollOver() {
      crowd.event({ kind: 'tick' });
      expect(crowd.rollOver()).toEqual([]);
    },
    repeat() {
      if (crowd.sent.length === 0) return;
      crowd.event({ kind: 'tick' });
      const before = JSON.stringify(storeLedger(crowd.ledger, 0));
      expect(crowd.event(crowd.sent[pick % crowd.sent.length])).toEqual([]);
      expect(JSON.stringify(storeLedger(crowd.ledger, 0))).toBe(before);
    },
  };
  actions[action]();
}

/** Runs random histories, with `onGrant` called at each grant and `afterStep` after each step. */
function check({ onGrant = () => undefined, afterStep = () => undefined, atEnd = () => undefined }) {
  let grants = 0;
  const property = fc.property(site, fc.array(step, { minLength: 20, maxLength: 90 }), (options, steps) => {
    const crowd = new Crowd(options);
    const world = {
      ...options,
      down: [],
      setDown(down) {
        world.down = down;
        crowd.countTrays(options.limit, down);
      },
    };
    crowd.onGrant = (op) => (grants++, onGrant(crowd, op, world));
    for (const each of steps) {
      play(crowd, world, each);
      afterStep(crowd, world);
    }
    atEnd(crowd, world);
  });
  fc.assert(property, { seed: 20_261_225, numRuns: 400 });
  expect(grants).toBeGreaterThan(1000);
}

test('exclusion: a node is granted twice only by a bypass, or on loan to a repair of its holder', () => {
  check({
    onGrant(crowd, op) {
      const others = holders(crowd).filter((other) => other !== op && overlaps(other, op));
      const lenders = others.filter(({ id, state }) => state === 'held' && op.terms.repairs?.includes(id));
      if (!op.terms.skipExclusion) expect(others).toEqual(lenders);
    },
    afterStep(crowd) {
      const working = crowd
        .in('working', 'held')
        .filter(({ terms }) => !terms.skipExclusion)
        .flatMap(({ nodes }) => nodes);
      expect(new Set(working).size).toBe(working.length);
    },
  });
});

test('budget: no ordinary grant that adds a tray takes the site past it', () => {
  check({
    onGrant(crowd, op, { limit = Infinity, down }) {
      const out = new Set([...down, ...holders(crowd).flatMap(({ nodes }) => trays(nodes))]);
      const after = new Set([...out, ...trays(op.nodes)]);
      if (isOrdinary(op) && after.size > out.size) expect(after.size).toBeLessThanOrEqual(limit);
    },
  });
});

test('pause, breaker and time: nothing is granted out of its time, and only a repair passes the breaker', () => {
  check({
    onGrant({ ledger, now }, { terms }) {
      expect(ledger.pause === undefined || (ledger.pause.cause === 'breaker' && terms.repairs !== undefined)).toBe(
        true,
      );
      expect(now >= (terms.startAt ?? 0) && now < (terms.expireAt ?? Infinity)).toBe(true);
    },
  });
});

test('no starvation: a claim is overtaken on its nodes only while it waits for something that no work will end', () => {
  check({
    onGrant(crowd, op, { limit = Infinity, down }) {
      if (!isOrdinary(op)) return;
      const held = crowd.in('held').flatMap(({ nodes }) => nodes);
      const passed = crowd.in('waiting').filter((other) => other.terms.since < op.terms.since && overlaps(other, op));
      const hasExcuse = ({ nodes, terms }) =>
        nodes.some((name) => held.includes(name)) ||
        crowd.now < (terms.startAt ?? 0) ||
        new Set([...down, ...trays(held), ...trays(nodes)]).size > limit;
      expect(passed.filter((other) => !hasExcuse(other))).toEqual([]);
    },
  });
});

test('no idling: with budget and slots to spare, a claim that overlaps no holder and no older claim is never left waiting', () => {
  check({
    afterStep(crowd, { limit, startingMax }) {
      crowd.event({ kind: 'tick' });
      if (limit !== undefined || crowd.ledger.pause || crowd.in('granted').length >= startingMax) return;
      const waiting = crowd.in('waiting').filter(({ terms }) => crowd.now >= (terms.startAt ?? 0));
      const isAhead = (other, op) => other !== op && (other.terms.repairs || other.terms.since < op.terms.since);
      const idle = waiting.filter(
        (op) =>
          ![...holders(crowd), ...waiting.filter((other) => isAhead(other, op))].some((other) => overlaps(other, op)),
      );
      expect(idle).toEqual([]);
    },
  });
});

test('no deadlock: once the site is mended everything ends, and the ledger keeps nothing', () => {
  check({
    afterStep({ ledger }, { capacityBytes }) {
      const ordinary = [...ledger.claims.values()].filter(({ repairs }) => !repairs);
      expect(
        JSON.stringify(
          storeLedger({ ...ledger, claims: new Map(ordinary.map((claim) => [claim.id, claim])) }, 0).claims,
        ).length,
      ).toBeLessThan(capacityBytes);
    },
    atEnd(crowd, world) {
      crowd.now += 100;
      if (world.limit) world.setDown([]);
      crowd.event({ kind: 'resume' });
      for (let round = 0; round < crowd.ops.size; round++) {
        for (const op of holders(crowd)) crowd.end(op);
        for (const op of crowd.in('outside')) crowd.want(op);
      }
      for (const op of holders(crowd)) crowd.end(op);
      expect(crowd.in('ended')).toHaveLength(crowd.ops.size);
      const { claims, holders: byNode, queues, parked, waits, out, budgetLine, bytes } = crowd.ledger;
      expect([
        claims.size,
        byNode.size,
        queues.size,
        parked.size,
        waits.size,
        out.size,
        budgetLine.length,
        bytes,
      ]).toEqual(Array(8).fill(0));
    },
  });
});
