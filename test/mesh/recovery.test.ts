// Four ranks' state machines on a virtual clock, taking turns in any order and judged by what they launched.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { objectionToStart } from '../../src/core/mesh/commands.js';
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
    this.update(rank, (state) => this.newAgent(state));
  }

  poll(from, rank) {
    if (this.cutOff.has(from) || this.cutOff.has(rank)) return { rank, kind: 'silent', error: 'timed out' };
    if (this.wrongKey.has(from) !== this.wrongKey.has(rank)) return { rank, kind: 'untrusted', error: 'another key' };
    const marks = { operations: (kind) => (kind === 'held' && this.held.has(rank) ? ['operation'] : []) };
    return {
      rank,
      kind: 'answered',
      health: currentHealth({ state: this.states[rank], parts: { config: { rank }, marks } }),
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
    const fault = this.badPort.has(rank) ? 'no carrier' : undefined;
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
  'reset by hand': (mesh, rank) =>
    mesh.update(rank, (state, now) => (state.phase === 'failed' ? resetByHand(state, now) : beginPlannedStop(state))),
};

test.for(Object.keys(VETOES))('no model is started after a %s on any one rank, at any moment of a recovery', (veto) => {
  check(
    fc.property(orders, fault, rank, rank, fc.nat(5), (orders, fault, faulty, vetoing, delay) => {
      const mesh = new VirtualMesh(orders);
      FAULTS[fault](mesh, faulty);
      VETOES[veto](mesh.run(delay), vetoing);
      expect(mesh.run(25).launches).toEqual(everywhere([]));
      if (veto === 'wrong key') expect(mesh.conditions.join()).toContain('needs_person');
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

test('waiting for a host to be mended uses up no try, and keeps the reason on show', () => {
  const mesh = new VirtualMesh();
  during(mesh, mesh.badPort, 2, 100);
  expect(mesh.states[2].failure.reason).toBe('fabric_fault');
  expect(recoveryStatusOf(mesh.states[0]).detail).toBe('try 1 of 3: rank 2 has yet to pass its checks');
  expect(mesh.run(15).conditions).toEqual(SERVING);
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
