import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { judgeGraceStop, objectionToOutage, objectionToStart } from '../../src/core/mesh/commands.js';
import { gateObjections } from '../../src/core/mesh/health.js';
import { memoryOf, recall } from '../../src/core/mesh/memory.js';
import { beginLaunch, beginPlannedStop, cancelExpectedStop, expectStop } from '../../src/core/mesh/model.js';
import { callOffOutage, planOutage } from '../../src/core/mesh/planned-outage.js';
import { meshProblems } from '../../src/core/mesh/problems.js';
import { disarm } from '../../src/core/mesh/rank-state.js';
import { mayStartAnew, observe } from '../../src/core/mesh/rank.js';
import {
  ABSENT,
  after,
  all,
  answer,
  generation,
  HEARD,
  outcome,
  PASSED,
  ready,
  serving,
  SILENCE,
  silent,
  untrusted,
} from './rank-states.js';

describe.each([4000, 300_000])('with a grace of %i ms', (grace) => {
  const T = 1000;
  const latches = [
    { latch: 'peer', outage: SILENCE, recovery: HEARD, other: ABSENT, otherRecovery: PASSED },
    { latch: 'management', outage: ABSENT, recovery: PASSED, other: SILENCE, otherRecovery: HEARD },
  ];

  describe.each(latches)('the $latch latch', ({ latch, outage, recovery, other, otherRecovery }) => {
    const degraded = after(serving(grace), [T, outage]);

    test('leaves the rank alive 0.1 s before the bound, and fails it exactly at the bound', () => {
      const late = after(degraded, [T + grace - 100, outage]);
      expect(late).toMatchObject({ phase: 'armed', latches: { [latch]: { since: T } } });
      expect(outcome(after(late, [T + grace, outage]))).toBe(`${latch}_outage`);
    });

    test('is cleared by its own recovery, and the next outage has the whole grace', () => {
      const again = after(degraded, [T + grace - 100, recovery], [T + grace, outage]);
      expect(outcome(after(again, [T + 2 * grace - 100, outage]))).toBe('armed');
      expect(outcome(after(again, [T + 2 * grace, outage]))).toBe(`${latch}_outage`);
    });

    test('is neither cleared nor restarted as the other comes and goes', () => {
      const state = after(degraded, [T + 1, other], [T + 2, otherRecovery], [T + 3, other]);
      expect(outcome(after(state, [T + grace, { ...outage, ...other }]))).toBe(`${latch}_outage`);
    });

    test('does not lend its age to the other', () => {
      const half = T + grace / 2;
      const state = after(degraded, [half, other], [half + 1, recovery], [half + grace - 100, other]);
      expect(outcome(state)).toBe('armed');
      expect(after(state, [half + grace, other]).phase).toBe('stopping');
    });

    test('is left alone by a round that did not look at it', () => {
      const { phase, latches } = after(degraded, [T + grace, { ...otherRecovery, model: 'running' }]);
      expect([phase, latches]).toEqual(['armed', degraded.latches]);
    });

    test('is not ended by a probe that began before the bound', () => {
      expect(outcome(after(degraded, [T + grace + 1900, { ...outage, probedAt: T + grace - 100 }]))).toBe('armed');
    });

    test.each([
      ['fabric_fault', { network: { result: 'fabric_fault', detail: 'MTU' } }],
      ['management_mismatch', { network: { result: 'management_mismatch', detail: 'another address' } }],
      ['marker_exit', { markerExit: 'gone' }],
      ['model_exit', { model: 'stopped' }],
      ['peer_untrusted', { peers: [silent(1), untrusted(2), answer(3)] }],
      ['peer_not_ready', { peers: [silent(1), answer(2, { local_ready: false }), answer(3)] }],
      ['peer_restarted', { peers: [silent(1), answer(2), answer(3, { generation: generation(9) })] }],
    ])('gives no grace to %s', (reason, fault) => {
      expect(outcome(after(degraded, [T + 1, fault]))).toBe(reason);
    });
  });

  test('a lost address is named as such, although it also silences the peers', () => {
    const state = after(serving(grace), [T, { ...ABSENT, ...SILENCE }], [T + grace, SILENCE]);
    expect(outcome(state)).toBe('management_outage');
  });
});

test('a rank fails exactly when one kind of outage has lasted the grace without a break', () => {
  const round = fc.record({ gap: fc.integer({ min: 1, max: 1500 }), quiet: fc.boolean(), absent: fc.boolean() });
  const property = fc.property(fc.array(round, { maxLength: 60, size: 'max' }), (rounds) => {
    let state = serving(4000);
    const past = [];
    for (const { gap, quiet, absent } of rounds) {
      const now = (past.at(-1)?.now ?? 0) + gap;
      past.push({ now, quiet, absent });
      state = observe(state, { ...(quiet ? SILENCE : HEARD), ...(absent ? ABSENT : PASSED) }, now);
      const lasted = (kind) => past.some((first, i) => now - first.now >= 4000 && past.slice(i).every((r) => r[kind]));
      expect(state.phase).toBe(lasted('quiet') || lasted('absent') ? 'stopping' : 'armed');
      if (state.failure) return;
    }
  });
  fc.assert(property, { seed: 101, numRuns: 200 });
});

test('before it is armed, a rank waits for its peers without limit, and says for whom', () => {
  const state = after(ready(), [0, SILENCE], [1e9, { peers: [untrusted(1), answer(2), answer(3)] }]);
  expect(state).toMatchObject({ phase: 'starting', waitingFor: expect.stringContaining('rank 1 is untrusted') });
  expect(outcome(after(state, [2e9, HEARD]))).toBe('armed');
});

test('a model that nobody asked for is a fault; a planned exit and an unknown state are not', () => {
  expect(outcome(after(ready(), [0, { model: 'running' }]))).toBe('model_unexpected');
  expect(outcome(after(serving(), [1, { model: 'unknown' }]))).toBe('armed');
  const stopped = after({ ...serving(), intent: 'stop' }, [1, { model: 'running' }], [2, { model: 'stopped' }]);
  expect(stopped).toMatchObject({ phase: 'armed', intent: 'none' });
});

test('the warning of a planned stop lapses if no stop follows', () => {
  const warned = expectStop(serving(), 0);
  expect(outcome(after(warned, [59_000, { model: 'running' }], [59_500, { model: 'stopped' }]))).toBe('armed');
  expect(outcome(after(warned, [60_000, { model: 'running' }], [60_500, { model: 'stopped' }]))).toBe('model_exit');
});

test('under a mark, a rank keeps forwarding until the model is gone from every rank', () => {
  const idle = { ...serving(), intent: 'none', model: 'stopped' };
  const gone = all({ model: 'stopped' });
  expect(outcome(after(serving(), [1, { peers: gone, held: true }]))).toBe('armed');
  expect(outcome(after(idle, [1, { peers: all(), held: true }]))).toBe('armed');
  expect(outcome(after(idle, [1, { peers: [silent(1), ...gone.slice(1)], held: true }]))).toBe('armed');
  expect(outcome(after(idle, [1, { peers: gone }]))).toBe('armed');
  expect(outcome(after(idle, [1, { peers: gone, held: true }]))).toBe('disarmed');
});

test('a disarmed rank starts anew only when no mark is left and no peer lives in the old view', () => {
  const may = (seen) => mayStartAnew(after(disarm({ ...serving(), model: 'stopped' }), [1, seen]));
  const resting = all({ phase: 'disarmed' });
  expect(may({})).toBe(false);
  expect(may({ peers: resting, held: true })).toBe(false);
  for (const odd of [
    silent(1),
    answer(1),
    answer(1, { phase: 'failed' }),
    answer(1, { phase: 'disarmed', held: ['a'] }),
  ]) {
    expect(may({ peers: [odd, ...resting.slice(1)] })).toBe(false);
  }
  expect(may({ peers: resting })).toBe(true);
});

test("an order to stop is weighed against the agent's own generation and latch", () => {
  const degraded = after(serving(4000), [0, ABSENT]);
  expect(judgeGraceStop(degraded, generation(7), 5000)).toMatchObject({ done: false });
  expect(judgeGraceStop(serving(4000), generation(0), 5000)).toMatchObject({ done: false });
  expect(judgeGraceStop(degraded, generation(0), 3900)).toMatchObject({ done: false, remaining_ms: 100 });
  expect(judgeGraceStop(degraded, generation(0), 4000)).toBe('probe');
});

test('an agent refuses a launch under a mark, in an outage, or for another generation', () => {
  expect(objectionToStart(serving(), generation(0), false)).toBeUndefined();
  expect(objectionToStart(serving(), generation(0), true)).toMatch(/held/);
  expect(objectionToStart(serving(), generation(1), false)).toMatch(/restarted/);
  expect(objectionToStart(after(serving(), [1, SILENCE]), generation(0), false)).toMatch(/degraded/);
});

test.each([2, 4, 7])('the gate of %i ranks is open only when every one of them is fit', (size) => {
  const others = Array.from({ length: size - 1 }, (_, index) => answer(index + 1));
  expect(gateObjections([answer(0), ...others], 'view')).toEqual([]);
  const flaws = [
    { phase: 'starting' },
    { latches: [{ latch: 'peer' }] },
    { latches: [{ latch: 'management' }] },
    { model: 'unknown' },
    { view_digest: 'another' },
    { held: ['operation'] },
    { container_fault: 'renamed' },
  ];
  for (const unfit of [silent(0), untrusted(0), ...flaws.map((flaw) => answer(0, flaw))]) {
    expect(gateObjections([unfit, ...others], 'view')).toEqual([expect.stringMatching(/^rank 0 /)]);
  }
});

test('the gate is closed to a model that is half running', () => {
  expect(gateObjections([answer(0, { model: 'stopped' }), ...all()], 'view')).toEqual([
    expect.stringMatching(/half running.* rank 0 only/),
  ]);
  expect(gateObjections([answer(0, { model: 'starting' }), ...all()], 'view')).toEqual([]);
  expect(gateObjections(all({ model: 'stopped' }), 'view')).toEqual([]);
});

test.each([
  ['a healthy peer', {}, { phase: 'armed', intent: 'run', latches: { peer: { since: 2 } } }],
  ['a failed peer', { local_ready: false, phase: 'failed' }, { failure: { reason: 'peer_not_ready' } }],
  ['a new generation', { generation: generation(9) }, { failure: { reason: 'peer_restarted' } }],
  ['a planned stop', { model_wanted: 'stopped' }, { phase: 'armed', intent: 'stop', wanted: 'stopped' }],
  ['a peer that has disarmed', { local_ready: false, phase: 'disarmed' }, { phase: 'armed' }],
])('over the fabric, a rank in an outage hears of %s', (_, health, expected) => {
  expect(after(serving(), [1, HEARD], [2, SILENCE], [3, { overFabric: answer(1, health) }])).toMatchObject(expected);
});

test.each([
  [1, ['running', 'running']],
  [1, ['running', undefined]],
  [0, ['running', 'stopped']],
  [0, [undefined, undefined]],
])('an armed mesh without a model has %i problems if its ranks want it %j', (problems, words) => {
  const polls = words.map((model_wanted, rank) => answer(rank, { model: 'stopped', model_wanted }));
  expect(meshProblems(polls, [])).toHaveLength(problems);
});

test('a model whose launch is under way is not called stopped, also once it is to be stopped', () => {
  const idle = after(ready(), [0, HEARD]);
  expect(beginPlannedStop(beginLaunch(idle, 1)).model).toBe('starting');
});

describe('a model that is gone from a peer', () => {
  const gone = (health = {}) => ({ peers: [answer(1, { model: 'stopped', ...health }), answer(2), answer(3)] });

  test('is a fault at once if it was seen there, and otherwise once the start has had time to arrive', () => {
    expect(outcome(after(serving(), [1, HEARD], [2, gone()]))).toBe('model_incomplete');
    expect(outcome(after(serving(), [1, gone()], [29_999, gone()]))).toBe('armed');
    expect(outcome(after(serving(), [1, gone()], [30_000, gone()]))).toBe('model_incomplete');
  });

  test('is followed with a planned stop if that is how it went', () => {
    const state = after(serving(), [1, HEARD], [2, SILENCE], [3, gone({ model_wanted: 'stopped' })]);
    expect(state).toMatchObject({ phase: 'armed', intent: 'stop', wanted: 'stopped' });
  });

  test('is not judged by a poll from before the launch', () => {
    const relaunched = beginLaunch(serving(), 10);
    const early = gone({ model_wanted: 'stopped' });
    expect(after(relaunched, [11, { ...HEARD, probedAt: 9 }], [12, early])).toMatchObject({
      phase: 'armed',
      intent: 'run',
    });
  });
});

test('an exit is excused only by a planned stop that really comes, whatever was announced', () => {
  const step = fc.record({
    gap: fc.integer({ min: 1, max: 20_000 }),
    event: fc.constantFrom('warn', 'take back', 'exit', 'stop', 'look'),
  });
  const property = fc.property(fc.array(step, { maxLength: 8 }), (steps) => {
    let [state, now, exited, stopped] = [serving(), 0, false, false];
    const look = () => (state = observe(state, { model: exited ? 'stopped' : 'running' }, now));
    for (const { gap, event } of steps) {
      now += gap;
      exited ||= event === 'exit';
      stopped ||= event === 'stop' && !state.failure;
      if (event === 'warn') state = expectStop(state, now);
      if (event === 'take back') state = cancelExpectedStop(state);
      if (event === 'stop') state = beginPlannedStop(state);
      look();
    }
    now += 10_000;
    look();
    expect(outcome(state)).toBe(exited && !stopped ? 'model_exit' : 'armed');
  });
  fc.assert(property, { seed: 19, numRuns: 300 });
});

describe('liveness', () => {
  const watched = () => serving(300_000, { livenessRules: { afterMs: 1000, failuresInARow: 3 } });
  const DEAD = { liveness: { fault: 'no answer' } };

  test('does not count while the model loads or is being stopped', () => {
    expect(
      outcome(after(watched(), [1, DEAD], [2, DEAD], [1001, { ...DEAD, probedAt: 999 }], [1002, DEAD], [1003, DEAD])),
    ).toBe('armed');
    expect(outcome(after(expectStop(watched(), 0), [1001, DEAD], [1002, DEAD], [1003, DEAD]))).toBe('armed');
  });

  test('learns nothing of the model from a program that could not be run, and says so', () => {
    const MISSING = { liveness: { fault: 'probe could not be started', didNotRun: true } };
    const blind = after(watched(), [1001, DEAD], [1002, DEAD], [1003, MISSING], [1004, MISSING], [1005, MISSING]);
    expect(blind).toMatchObject({ phase: 'armed', livenessFault: MISSING.liveness.fault });
    expect(after(blind, [1006, { liveness: {} }]).livenessFault).toBeUndefined();
    expect(outcome(after(blind, [1006, DEAD]))).toBe('model_wedged');
  });

  test('stops the mesh exactly when three runs in a row have failed with no outage during any of them', () => {
    const peerDegraded = { peers: [answer(1, { latches: [{ latch: 'peer' }] }), answer(2), answer(3)] };
    const run = fc.record({
      fails: fc.boolean(),
      outage: fc.constantFrom(null, null, null, SILENCE, ABSENT, peerDegraded),
      endsFirst: fc.boolean(),
    });
    const property = fc.property(fc.array(run, { maxLength: 20, size: 'max' }), (runs) => {
      let [state, inARow] = [watched(), 0];
      for (const [index, { fails, outage, endsFirst }] of runs.entries()) {
        const began = 1000 + 10 * index;
        const mended = { ...HEARD, ...PASSED };
        const result = { probedAt: began, liveness: fails ? DEAD.liveness : {} };
        state = after(
          state,
          [began + 1, outage ?? mended],
          [began + 2, endsFirst ? mended : {}],
          [began + 3, result],
          [began + 4, mended],
        );
        inARow = fails && !outage ? inARow + 1 : 0;
        expect(outcome(state)).toBe(inARow === 3 ? 'model_wedged' : 'armed');
        if (state.failure) return;
      }
    });
    fc.assert(property, { seed: 19, numRuns: 200 });
  });
});

describe('a planned outage', () => {
  const ID = 'a'.repeat(32);
  const planned = (forMs) => planOutage(serving(4000), ID, 'a new switch', forMs, 0);
  const agreeing = { planned_outage: { id: ID } };
  const CUT_OFF = { peers: [silent(1), answer(2, agreeing), answer(3, agreeing)] };

  test('ends a grace at the later of its own end and the usual bound, or at the usual bound once called off', () => {
    const time = fc.integer({ min: 1, max: 100_000 });
    const property = fc.property(
      time,
      time,
      fc.constantFrom(CUT_OFF, ABSENT),
      fc.boolean(),
      (forMs, since, outage, calledOff) => {
        let state = after(planned(forMs), [since, outage]);
        state = calledOff
          ? callOffOutage(state, ID)
          : planOutage(callOffOutage(state, 'another'), ID, 'again', forMs, since);
        const bound = Math.max(since + 4000, calledOff ? 0 : forMs);
        expect(outcome(after(state, [bound - 1, outage]))).toBe('armed');
        expect(outcome(after(state, [bound - 1, outage], [bound, outage]))).toMatch(/_outage$/);
      },
    );
    fc.assert(property, { seed: 19, numRuns: 200 });
  });

  test('gives a fabric fault no grace', () => {
    const fault = { network: { result: 'fabric_fault', detail: 'MTU' } };
    expect(outcome(after(planned(60_000), [1, CUT_OFF], [2, fault]))).toBe('fabric_fault');
  });

  test.each([
    ['keeps its end', 20_000, 40_000],
    ['is over if its end has passed', 60_000, undefined],
    ['is no longer than it was announced, if the calendar was set back', -1e9, 60_000],
  ])('after a restart %s', (_, downMs, until) => {
    const memory = memoryOf(planned(60_000), 0, 1e12);
    expect(recall(ready(), memory, 0, 1e12 + downMs).plannedOutage?.until).toBe(until);
  });

  test('is dropped if a peer turns out not to have it', () => {
    expect(after(planned(60_000), [29_999, HEARD], [30_000, CUT_OFF]).plannedOutage).toBeDefined();
    expect(after(planned(60_000), [30_000, HEARD]).plannedOutage).toBeUndefined();
  });

  test.each([
    [undefined, {}],
    [undefined, { ...agreeing, latches: [{}] }],
    ['has no max_planned_outage_seconds', { planned_outage_limit_ms: 0 }],
    ['allows 59 s', { planned_outage_limit_ms: 59_000 }],
    ['planned already', { planned_outage: { id: 'another' } }],
    ['in an outage already', { latches: [{}] }],
  ])('meets the objection %s on a rank with %j', (objection, change) => {
    const { health } = answer(1, { planned_outage_limit_ms: 60_000, ...change });
    expect(objectionToOutage(health, ID, 60_000)).toEqual(objection && expect.stringContaining(objection));
  });
});
