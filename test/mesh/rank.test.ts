import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { judgeGraceStop, objectionToStart } from '../../src/core/mesh/commands.js';
import { gateObjections } from '../../src/core/mesh/health.js';
import { disarm, expectStop, initialState, mayStartAnew, observe } from '../../src/core/mesh/rank.js';

const generation = (rank) => `${rank}`.repeat(32);
const HEALTH = { phase: 'armed', local_ready: true, model: 'running', view_digest: 'view', held: [], latches: [] };
const answer = (rank, health = {}) => ({
  rank,
  kind: 'answered',
  health: { ...HEALTH, generation: generation(rank), ...health },
});
const silent = (rank) => ({ rank, kind: 'silent', error: 'timed out' });
const untrusted = (rank) => ({ rank, kind: 'untrusted', error: 'its signature is wrong' });
const all = (health = {}) => [1, 2, 3].map((rank) => answer(rank, health));

const HEARD = { peers: all() };
const SILENCE = { peers: [silent(1), answer(2), answer(3)] };
const PASSED = { network: { result: 'passed' } };
const ABSENT = { network: { result: 'address_absent', detail: '10.20.0.11 is absent from enP7s7' } };

const ready = (graceMs = 300_000) => ({ ...initialState(generation(0), graceMs), ready: true });
const serving = (graceMs = 300_000) => ({ ...observe(ready(graceMs), HEARD, 0), intent: 'run', model: 'running' });
const after = (state, ...steps) => steps.reduce((current, [now, seen]) => observe(current, seen, now), state);
const outcome = (state) => state.failure?.reason ?? state.phase;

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
      expect(after(degraded, [T + grace, { ...otherRecovery, model: 'running' }])).toEqual(degraded);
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
    { peer_health_degraded: true },
    { management_degraded: true },
    { docker_status_degraded: true },
    { view_digest: 'another' },
    { held: ['operation'] },
  ];
  for (const unfit of [silent(0), untrusted(0), ...flaws.map((flaw) => answer(0, flaw))]) {
    expect(gateObjections([unfit, ...others], 'view')).toEqual([expect.stringMatching(/^rank 0 /)]);
  }
});
