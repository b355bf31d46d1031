// Four ranks' state machines on a virtual clock, taking turns in any order and judged by what they launched.
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { objectionToStart } from '../../src/core/mesh/commands.js';
import { describeMovedGid } from '../../src/core/mesh/links.js';
import { memoryOf, recall } from '../../src/core/mesh/memory.js';
import { beginLaunch, beginPlannedStop } from '../../src/core/mesh/model.js';
import { fail, finishStopping, initialState, nextGeneration } from '../../src/core/mesh/rank-state.js';
import { beginExit, mayStartAnew, observe, resetByHand } from '../../src/core/mesh/rank.js';
import {
  awaitsAutomaticStart,
  forgetFailures,
  isAutomaticStartDue,
  recoveryStatusOf,
} from '../../src/core/mesh/recovery.js';
import { currentHealth } from '../../src/mesh/agent/health.js';

const RULES = { maxTries: 3, backoffMs: 2000, settleMs: 4000, stableMs: 600_000 };
const GRACE_MS = 5000;
const RANKS = [0, 1, 2, 3];

class VirtualMesh {
  now = 0;
  generations = 0;
  /** When the model was launched by a recovery, on each rank. */
  launches = RANKS.map(() => []);
  cutOff = new Set();
  wrongKey = new Set();
  badPort = new Set();
  portFault = 'no carrier';
  held = new Set();
  states = [];

  /** `orders` says in which order the ranks take their turns, round after round. */
  constructor(
    private readonly orders = [RANKS],
    rulesOf: (rank: number) => object | undefined = () => RULES,
  ) {
    this.states = RANKS.map((rank) => this.newAgent({ rank, graceMs: GRACE_MS, recoveryRules: rulesOf(rank) }));
    this.run(2);
    for (const rank of RANKS) this.update(rank, (state) => beginLaunch(state, this.now));
    this.run(2);
  }

  newAgent(settings) {
    return { ...initialState(`${++this.generations}`, settings), ready: true };
  }

  update(rank, change) {
    this.states[rank] = change(this.states[rank], this.now);
  }

  crash(rank) {
    this.update(rank, (state) => observe(state, { model: 'stopped' }, this.now));
  }

  restart(rank) {
    this.update(rank, (state, now) => recall(this.newAgent(state), memoryOf(state, now, now), now, now));
  }

  poll(from, rank) {
    if (this.cutOff.has(from) || this.cutOff.has(rank)) return { rank, kind: 'silent', error: 'timed out' };
    if (this.wrongKey.has(from) !== this.wrongKey.has(rank)) return { rank, kind: 'untrusted', error: 'another key' };
    const marks = { operations: (kind) => (kind === 'held' && this.held.has(rank) ? ['operation'] : []) };
    return {
      rank,
      kind: 'answered',
      health: currentHealth({ state: this.states[rank], parts: { config: { links: { ports: [] } }, marks } }),
    };
  }

  run(seconds) {
    for (let round = 0; round < seconds; round++) {
      for (const rank of this.orders[(this.now / 1000) % this.orders.length]) {
        this.now += 250;
        this.turn(rank);
      }
    }
    return this;
  }

  /** What an agent does in a round. */
  turn(rank) {
    const state = this.states[rank];
    const fault = this.badPort.has(rank) ? this.portFault : undefined;
    if (state.phase === 'stopping') return this.update(rank, finishStopping);
    if (mayStartAnew(state))
      return this.update(rank, () => ({ ...nextGeneration(state, `${++this.generations}`), ready: true }));
    const seen = {
      peers: RANKS.filter((peer) => peer !== rank).map((peer) => this.poll(rank, peer)),
      held: this.held.has(rank),
      model: state.intent === 'run' ? 'running' : 'stopped',
      ...(state.phase === 'failed'
        ? { host: { fault } }
        : { network: fault ? { result: 'fabric_fault', detail: fault } : { result: 'passed' } }),
    };
    this.update(rank, () => observe(state, seen, this.now));
    if (isAutomaticStartDue(this.states[rank], this.now)) this.startAutomatically(rank);
  }

  startAutomatically(starter) {
    const willing = RANKS.filter((rank) => {
      const state = this.states[rank];
      return !objectionToStart(state, state.generation, this.held.has(rank)) && awaitsAutomaticStart(state);
    });
    for (const rank of willing) {
      this.update(rank, beginLaunch);
      this.launches[rank].push(this.now);
    }
    if (willing.length < 4) this.update(starter, (state) => fail(state, 'start_failed', 'a rank refused'));
  }

  get conditions() {
    return this.states.map((state) => `${state.phase} ${state.intent} ${recoveryStatusOf(state)?.state}`);
  }
}

const everywhere = (value) => RANKS.map(() => value);
const SERVING = everywhere('armed run ready');
const IDLE = everywhere('armed none ready');
const orders = fc.array(fc.shuffledSubarray(RANKS, { minLength: 4 }), { minLength: 1, maxLength: 5 });
const rank = fc.constantFrom(...RANKS);
const check = (property) => fc.assert(property, { seed: 19, numRuns: 15 });

function during(mesh, set, rank, seconds) {
  set.add(rank);
  mesh.run(seconds);
  set.delete(rank);
}

const FAULTS = {
  crash: (mesh, rank) => mesh.crash(rank),
  outage: (mesh, rank) => during(mesh, mesh.cutOff, rank, 8),
  cable: (mesh, rank) => during(mesh, mesh.badPort, rank, 8),
  'killed agent': (mesh, rank) => mesh.restart(rank),
  'power cut': (mesh) => RANKS.forEach((rank) => mesh.restart(rank)),
};
const fault = fc.constantFrom(...Object.keys(FAULTS));

test('after any one fault the model is started once on every rank, and not before the gate has settled', () => {
  check(
    fc.property(orders, fault, rank, (orders, fault, rank) => {
      const mesh = new VirtualMesh(orders);
      FAULTS[fault](mesh, rank);
      const mended = mesh.now;
      expect(mesh.run(25).conditions).toEqual(SERVING);
      expect(mesh.launches).toEqual(everywhere([mesh.launches[0][0]]));
      expect(mesh.launches[0][0]).toBeGreaterThan(mended + RULES.settleMs);
    }),
  );
});

test('faults that keep coming get the allowed tries, whichever agents restart, and then every rank asks for a person', () => {
  check(
    fc.property(orders, fc.array(fc.tuple(fault, rank), { minLength: 4, maxLength: 4 }), (orders, faults) => {
      const mesh = new VirtualMesh(orders);
      for (const [fault, rank] of faults) {
        FAULTS[fault](mesh, rank);
        mesh.run(25);
      }
      expect(mesh.launches.map(({ length }) => length)).toEqual(everywhere(RULES.maxTries));
      expect(mesh.states.map((state) => recoveryStatusOf(state).state)).toEqual(everywhere('needs_person'));
    }),
  );
});

const VETOES = {
  'planned stop': (mesh, rank) => mesh.update(rank, beginPlannedStop),
  mark: (mesh, rank) => during(mesh, mesh.held, rank, 3),
  'wrong key': (mesh, rank) => during(mesh, mesh.wrongKey, rank, 3),
  'stop and restart': (mesh, rank) => [mesh.update(rank, beginPlannedStop), mesh.restart(rank)],
  'deliberate exit': (mesh, rank) => [mesh.update(rank, beginExit), mesh.restart(rank)],
};

test.for(Object.keys(VETOES))('no model is started after a %s on any one rank, at any moment of a recovery', (veto) => {
  check(
    fc.property(orders, fault, rank, rank, fc.nat(5), (orders, fault, faulty, vetoing, delay) => {
      const mesh = new VirtualMesh(orders);
      FAULTS[fault](mesh, faulty);
      VETOES[veto](mesh.run(delay), vetoing);
      expect(mesh.run(25).launches).toEqual(everywhere([]));
      if (veto === 'wrong key' || veto === 'deliberate exit') expect(mesh.conditions.join()).toContain('needs_person');
      else expect(mesh.conditions).toEqual(IDLE);
    }),
  );
});

test.for([
  [
    'management_mismatch on rank 2',
    (state, now) => observe(state, { network: { result: 'management_mismatch', detail: 'moved' } }, now),
  ],
  ['the agent of rank 2 was told to exit', beginExit],
])('"%s" is remembered by the peers, although that agent is restarted', ([why, strike]) => {
  const mesh = new VirtualMesh();
  mesh.update(2, strike);
  mesh.run(2).restart(2);
  expect(mesh.run(25).launches).toEqual(everywhere([]));
  expect(recoveryStatusOf(mesh.states[0])).toMatchObject({
    state: 'needs_person',
    detail: expect.stringContaining(why),
  });
});

test('a rank without auto_recover is named, and nothing is started', () => {
  const mesh = new VirtualMesh([RANKS], (rank) => (rank === 3 ? undefined : RULES));
  mesh.crash(1);
  expect(mesh.run(25).states.map(({ phase }) => phase)).toEqual(everywhere('failed'));
  expect(recoveryStatusOf(mesh.states[0]).detail).toBe('rank 3 does not have auto_recover');
});

test('a reset by hand at any moment of a recovery leaves it to bring the model back', () => {
  check(
    fc.property(orders, fault, fc.nat(4), (orders, fault, delay) => {
      const mesh = new VirtualMesh(orders);
      FAULTS[fault](mesh, 1);
      mesh.run(delay);
      for (const rank of RANKS)
        mesh.update(rank, (state, now) => (state.phase === 'failed' ? resetByHand(state, now) : state));
      expect(mesh.run(25).conditions).toEqual(SERVING);
    }),
  );
});

test('after a recovery has given up, a reset by hand arms the mesh, and the model is left to a person', () => {
  const mesh = new VirtualMesh();
  during(mesh, mesh.wrongKey, 2, 3);
  for (const rank of RANKS) mesh.update(rank, resetByHand);
  expect(mesh.run(25).conditions).toEqual(everywhere('armed none needs_person'));
});

test.for([
  ['a port', 'badPort', 'rank 2: no carrier'],
  ['a peer', 'cutOff', 'rank 2 does not answer'],
])('a wait for %s asks for a person after one grace, uses up no try, and still ends by itself', ([, set, what]) => {
  const mesh = new VirtualMesh();
  mesh.crash(1);
  mesh[set].add(2);
  expect(recoveryStatusOf(mesh.run(4).states[0])).toMatchObject({ state: 'recovering', detail: `try 1 of 3: ${what}` });
  const overdue = { state: 'needs_person', detail: expect.stringContaining(what), failures: 1 };
  expect(recoveryStatusOf(mesh.run(4).states[0])).toMatchObject(overdue);
  during(mesh, mesh[set], 2, 100);
  expect(mesh.run(15).conditions).toEqual(SERVING);
});

test('a wait for the peers of a rank that has restarted asks for a person too', () => {
  const mesh = new VirtualMesh();
  mesh.cutOff.add(0);
  mesh.restart(0);
  expect(mesh.run(7).conditions[0]).toBe('starting none needs_person');
});

test('a GID that has moved asks for a person at once, on every rank', () => {
  const mesh = new VirtualMesh();
  mesh.portFault = describeMovedGid([], { rdmaDevice: 'roce0', netdev: 'eth0', address: '10.70.0.1' }, 3, 5);
  mesh.badPort.add(2);
  expect(mesh.run(5).conditions).toEqual(everywhere('failed none needs_person'));
});

test('a management link that flaps during each settling ends in giving up, and a start by hand ends that', () => {
  const mesh = new VirtualMesh();
  mesh.crash(1);
  for (let flap = 0; flap < 12; flap++) during(mesh.run(3), mesh.cutOff, 3, 1);
  expect(mesh.run(25).conditions).toEqual(everywhere('armed none needs_person'));
  for (const rank of RANKS) mesh.update(rank, (state, now) => forgetFailures(beginLaunch(state, now), now));
  mesh.run(2).crash(1);
  expect(mesh.run(25).conditions).toEqual(SERVING);
});

test('each try waits twice as long as the last, until the mesh has been stable', () => {
  const mesh = new VirtualMesh([RANKS], () => ({ ...RULES, backoffMs: 10_000, stableMs: 70_000 }));
  const waits = [30, 40, 140, 30].map((seconds) => {
    const crashedAt = mesh.now;
    mesh.crash(0);
    return Math.floor((mesh.run(seconds).launches[0].at(-1) - crashedAt) / 10_000);
  });
  expect(waits).toEqual([1, 2, 4, 1]);
});
