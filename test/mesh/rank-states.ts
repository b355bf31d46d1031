// States of rank 0, and what it may see of the other three.
import { beginLaunch } from '../../src/core/mesh/model.js';
import { initialState } from '../../src/core/mesh/rank-state.js';
import { observe } from '../../src/core/mesh/rank.js';

export const generation = (rank) => `${rank}`.repeat(32);
const HEALTH = { phase: 'armed', local_ready: true, model: 'running', view_digest: 'view', held: [], latches: [] };
export const answer = (rank, health = {}) => ({
  rank,
  kind: 'answered',
  health: { ...HEALTH, generation: generation(rank), ...health },
});
export const silent = (rank) => ({ rank, kind: 'silent', error: 'timed out' });
export const untrusted = (rank) => ({ rank, kind: 'untrusted', error: 'its signature is wrong' });
export const all = (health = {}) => [1, 2, 3].map((rank) => answer(rank, health));

export const HEARD = { peers: all() };
export const SILENCE = { peers: [silent(1), answer(2), answer(3)] };
export const PASSED = { network: { result: 'passed' } };
export const ABSENT = { network: { result: 'address_absent', detail: '10.20.0.11 is absent from enP7s7' } };

export const ready = (graceMs = 300_000, rules = {}) => ({
  ...initialState(generation(0), { rank: 0, graceMs, ...rules }),
  ready: true,
});
export const serving = (graceMs = 300_000, rules = {}) => ({
  ...beginLaunch(observe(ready(graceMs, rules), HEARD, 0), 0),
  model: 'running',
});
export const after = (state, ...steps) => steps.reduce((current, [now, seen]) => observe(current, seen, now), state);
export const outcome = (state) => state.failure?.reason ?? state.phase;
