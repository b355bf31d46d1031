// The rules of patient work, from the request to the report.
import { describe, expect, test } from 'vitest';
import { HOUR } from '../../src/core/time.js';
import { foreseeDrain } from '../../src/core/operation/before-drain.js';
import { advanceDrain, newDrain } from '../../src/core/operation/drain.js';
import { nodesToKeepClosed } from '../../src/core/operation/openings.js';
import { takeOrder } from '../../src/core/operation/orders.js';
import { advanceBooking, giveWay, newBooking, takeBookingAnswer } from '../../src/core/operation/patience.js';
import { finish, nodesToRelease } from '../../src/core/operation/release.js';
import { trayTimeOf } from '../../src/core/operation/tray-time.js';
import { chooseDrain } from '../../src/core/request/drain-choice.js';
import { newRolloutRecord, recordNews } from '../../src/core/rollout/record.js';
import { decideRound, openRound, roundRequestOf } from '../../src/core/rollout/rounds.js';
import { idsIn, idsOf, operationOn, TIMINGS } from './operation-model.js';

const patience = { since: 0, gpusPerTray: 4 };
function patientOperation(phase, more = {}, timings = {}) {
  const op = operationOn('t1 t3', { phase, timings });
  op.input.patience = { ...patience, ...more };
  return op;
}

test.for([
  ['now', {}, 'now evict 1000'],
  ['patient', {}, 'patient fail 1000'],
  ['patient', { drain: 'now', graceSeconds: 0 }, 'now evict 0'],
  ['patient', { repairs: ['held'] }, 'now evict 1000'],
  ['now', { finishBy: 9 }, 'patient fail 1000'],
  ['now', { drain: 'patient', onGraceExpiry: 'evict', graceSeconds: 60 }, 'patient evict 60000'],
])('on a site that drains %s and evicts, the request %o is %s', ([drain, request, expected]) => {
  const site = { drain, gpusPerTray: 4, timings: { ...TIMINGS, onGraceExpiry: 'evict' } };
  const { patience, timings } = chooseDrain({ repairs: [], ...request }, site, 0);
  expect(`${patience ? 'patient' : 'now'} ${timings.onGraceExpiry} ${timings.graceMs}`).toBe(expected);
});

test('a reading before the grant settles no target', () => {
  const op = patientOperation('waiting');
  const before = JSON.stringify(op.record);
  foreseeDrain(op, new Map([['firmware', new Map(['t1', 't3'].map((id) => [id, { matches: 'fully' }]))]]));
  expect([op.patient.ids, JSON.stringify(op.record)]).toEqual([[], before]);
});

describe('a booking', () => {
  const from = (bookedFrom) => ({ thought: { action: 'keep', hold: { bookedFrom, dueAt: 9 } } });
  function booked() {
    const op = patientOperation('waiting');
    const booking = newBooking(op.record.nodes);
    advanceBooking(op, booking, from(9));
    takeBookingAnswer(op, booking, []);
    return { op, booking };
  }

  test.for([
    ['stands', from(9), 0, 'wait'],
    ['has moved', from(5), 0, 'book'],
    ['is an hour old', from(9), HOUR, 'book'],
    ['is gone', { ...from(9), showsBookings: true, isLoose: true }, 0, 'book'],
    ['is not reported by its guard', { ...from(9), isLoose: true }, 0, 'wait'],
    ['is due', from(undefined), 0, 'drain'],
    ['has become dear', { thought: { action: 'give-back', why: 'cost' } }, 0, 'stop'],
  ])('that %s', ([, seen, now, step]) => {
    const { op, booking } = booked();
    expect(advanceBooking(Object.assign(op, { now }), booking, seen)).toBe(step);
  });

  test('is released on every way out, and its nodes are not kept closed', () => {
    const { op } = booked();
    expect([nodesToRelease(op), nodesToKeepClosed(op)]).toEqual([op.record.nodes, []]);
  });

  test('drains the nodes that are refused, and is given up if it keeps failing', () => {
    const { op, booking } = booked();
    expect(idsOf(takeBookingAnswer(op, booking, [{ id: 't2', note: 'theirs' }]))).toBe('t2');
    expect(idsIn(op, 'draining')).toBe('t2');
    const mayBookAt = (now) => (
      takeBookingAnswer(Object.assign(op, { now }), booking, { error: 'no' }),
      op.patient.mayBook
    );
    expect([0, TIMINGS.returnTimeoutMs - 1, TIMINGS.returnTimeoutMs].map(mayBookAt)).toEqual([true, true, false]);
  });
});

describe('a patient drain', () => {
  const unguarded = [{ id: 't1', note: 'job 1', draining: true }];
  test.for([
    ['is within the grace', 5, {}, {}, {}, undefined],
    ['is past the grace', 10, {}, {}, {}, 'requeue'],
    ['has become dear', 5, { isTooDear: true }, {}, {}, 'requeue'],
    ['of a rollout is past the grace', 10, {}, { turns: 1 }, {}, 'gave-way'],
    ['may evict', 10, {}, {}, { onGraceExpiry: 'evict' }, undefined],
  ])('that %s', ([, now, seen, more, timings, stop]) => {
    const op = Object.assign(patientOperation('draining', more, timings), { now });
    advanceDrain(op, newDrain(op, 10, { dueAt: 0 }), { unguarded, ...seen });
    expect(op.stop?.kind).toBe(stop);
  });

  test('counts a user as evicted only once it has been asked for and has gone', () => {
    const op = patientOperation('draining', {}, { onGraceExpiry: 'evict' });
    const drain = newDrain(op, 10);
    const see = (now, ...evictable) => advanceDrain(Object.assign(op, { now }), drain, { unguarded, evictable });
    see(5, 'a', 'b', 'c');
    see(10, 'b', 'c');
    see(11, 'c');
    expect([op.record.evicted, op.record.audit.slice(1).map(({ values }) => values.users)]).toEqual([['b'], ['b; c']]);
  });

  test('gives way to its rollout only before it is empty, and not over an abort', () => {
    const gaveWay = (phase, more, then = (op) => op) => {
      const op = patientOperation(phase, more);
      giveWay(op);
      then(op);
      return (finish(op), op.record.gaveWay);
    };
    const abort = (op) => takeOrder(op, { action: 'abort', reason: '' }, { name: 'admin' });
    expect(gaveWay('booked', { turns: 1 })).toBe(true);
    expect([gaveWay('guarded', { turns: 1 }), gaveWay('booked', {}), gaveWay('booked', { turns: 1 }, abort)]).toEqual(
      Array(3).fill(undefined),
    );
  });
});

describe('a patient rollout', () => {
  const input = {
    units: Array(5).fill({}),
    pace: { canary: 1, waveSize: 2 },
    accepted: {},
    patience,
    timings: TIMINGS,
  };

  test('has room for the canary, and then for a unit whenever one ends', () => {
    const record = newRolloutRecord(input);
    const roomAfter = (...news) => {
      recordNews(
        record,
        news.map(([unit, state]) => ({ unit, state })),
      );
      return (openRound(record, input.pace), record.room);
    };
    expect([
      roomAfter(),
      roomAfter([3, 'In Progress']),
      roomAfter([3, 'Completed']),
      roomAfter([0, 'Scheduled'], [1, 'In Progress']),
      roomAfter([1, 'Completed']),
    ]).toEqual([1, 0, 2, 0, 1]);

    recordNews(record, [{ unit: 0, state: 'Cancelled', gaveWayAt: 100 }]);
    expect(roundRequestOf(input, record, 100)).toMatchObject({ standings: 'w-w-w', resting: [[0, 300]] });
  });

  const idle = { trays: [{ gpus: 4, users: [] }], canBook: false };
  const [sick, busy] = [{ ...idle, isBlocked: true }, { trays: [{ gpus: 4, users: [{ start: 0, end: 99 * HOUR }] }] }];
  test.for([
    ['passes over a blocked unit', [sick, busy], {}, 0, []],
    ['takes blocked units last', [sick, sick], {}, 0, [0, 1]],
    ['leaves a unit that rests', [idle, idle], { resting: [[0, 9]] }, 0, [1]],
    ["counts other work's trays", [idle, idle, idle], { standings: 'wwg' }, 2, [0]],
  ])('%s', ([, units, request, out, take]) => {
    const given = { patience, waveSize: 5, budget: { limit: 3, out } };
    const moves = decideRound(
      { standings: 'ww', resting: [], room: 5, ...request },
      new Map(units.entries()),
      given,
      0,
    );
    expect(moves.take).toEqual(take);
  });
});

test("the trays' time is split by what they waited for", () => {
  const node = (kind, times) => ({ kind, timeline: Object.entries(times) });
  const nodes = [
    node('compute', { waiting: 0, booked: 1, draining: 3, guarded: 4, returning: 40, returned: 42 }),
    node('compute', { waiting: 0, draining: 3, guarded: 10, held: 40 }),
    {
      kind: 'switch',
      timeline: [
        ['guarded', 3],
        ['updating', 10],
        ['guarded', 30],
      ],
    },
  ];
  expect(trayTimeOf(nodes, 100)).toEqual({ booked: 2, working: 8, idle: 6, updating: 40, checking: 22, held: 60 });
});
