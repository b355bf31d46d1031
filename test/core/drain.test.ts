import { describe, expect, test } from 'vitest';
import * as fc from 'fast-check';
import { calendarOf } from '../../src/core/calendar/aim.js';
import { DAYS } from '../../src/core/calendar/openings.js';
import { decideDrain, reconsider } from '../../src/core/drain/decide.js';
import { estimateDrains, estimatePatient } from '../../src/core/drain/estimate.js';
import { forecastOf } from '../../src/core/drain/forecast.js';
import { DAY, HOUR, MINUTE } from '../../src/core/time.js';
import { priceOf } from '../../src/core/drain/price.js';
import { planRound } from '../../src/core/drain/round.js';
import { trayUseOf } from '../../src/core/drain/tray-use.js';

const NOW = Date.UTC(2027, 0, 4);
const at = (hours) => NOW + hours * HOUR;
/** A job that started so many hours ago, and has so many left if it has a limit. */
const job = (age, left?, gpus?) => ({ start: at(-age), end: left === undefined ? undefined : at(left), gpus });
const tray = (...users) => ({ gpus: 4, users });
/** Four trays, of which the first have these users. */
const domain = (...users) => [0, 1, 2, 3].map((index) => (users[index] ? tray(users[index]) : tray()));
const filledBy = (user) => domain(user, user, user, user);
const terms = (more = {}) => ({ waitingSince: NOW, canBook: false, workMs: HOUR, graceMs: 4 * HOUR, ...more });
const booking = (more = {}) => terms({ canBook: true, ...more });
const LONG_AGO = { waitingSince: at(-30 * 24) };

test.each([
  ['an idle tray', [{ state: 'serving' }], []],
  ['a guarded tray', [{ state: 'guarded', blocker: 'a note' }], []],
  ['only a blocker', [{ state: 'serving', blocker: 'job 1' }], [job(1)]],
  ['a draining tray', [{ state: 'draining' }], [job(1)]],
  ['no answer', [{ state: 'serving', unanswered: 'timed out' }], [job(1)]],
  ['both times', [{ state: 'serving', busySince: at(-5), freeAt: at(2) }], [job(5, 2)]],
  ['listed users', [{ state: 'serving', users: [{ startedAt: at(-3), endsAt: at(1), gpus: 2 }] }], [job(3, 1, 2)]],
  ['two guards', [{ state: 'serving', freeAt: at(2) }, { state: 'draining' }], [job(1, 2), job(1)]],
])('the users of %s', (_, reports, users) => {
  expect(trayUseOf(reports, 4, at(-1))).toEqual({ gpus: 4, users });
});

test.each([
  ['empty trays', domain(), 0, 0, false],
  ['one job with a limit', domain(job(1, 10)), 10, 120, false],
  ['two jobs', domain(job(1, 10), job(1, 4)), 10, 104, false],
  ['a job that fills the domain', filledBy(job(1, 10)), 10, 0, false],
  ['a job with no limit, which stays as long again plus an hour', domain(job(5)), 6, 72, true],
  ['a job past its limit', domain(job(5, -1)), 1, 12, false],
  ['a job on one GPU of a tray', [tray(job(1, 10, 1))], 10, 30, false],
  ['users that share a tray and give no GPUs', [tray(job(1, 10), job(1, 8))], 10, 0, false],
])('the forecast of %s', (_, trays, hours, idleGpuHours, isGuess) => {
  expect(forecastOf(trays, NOW)).toMatchObject({ freeAt: at(hours), idleGpuHours, isGuess });
});

test('the price rises with waiting, faster with a time to finish by, and stays a number', () => {
  expect(priceOf(72, terms(), at(24))).toBeGreaterThan(priceOf(72, terms(), NOW));
  expect(priceOf(72, terms({ finishBy: at(48) }), at(24))).toBeGreaterThan(10 * priceOf(72, terms(), at(24)));
  expect(priceOf(72, terms(), NOW + 5000 * DAY)).toBeLessThan(Infinity);
  expect(priceOf(72, terms({ finishBy: at(-1) }), NOW)).toBeLessThan(Infinity);
});

describe('work that waits', () => {
  test.each([
    ['drains empty trays', domain(), booking(), 'drain'],
    ['drains when it has no trays to empty', [], booking(), 'drain'],
    ['drains behind a job that is about to end', domain(job(1, 0.1)), terms(), 'drain'],
    ['waits for trays that no job has come to for hours', domain(job(9, 0.1)), terms(), 'wait'],
    ['waits behind a job of three days', domain(job(1, 72)), terms(), 'wait'],
    ['waits behind it although it could book', domain(job(1, 72)), booking(), 'wait'],
    ['waits behind a new pod with no limit', domain(job(0)), terms(), 'wait'],
    ['waits for a domain that one long job fills', filledBy(job(24, 72)), terms(), 'wait'],
    ['waits for a single tray with days to go', [tray(job(24, 72))], terms(), 'wait'],
    ['books behind a job of an hour', domain(job(0, 1)), booking(), 'book', 1],
    ['does not starve', domain(job(100)), terms(LONG_AGO), 'drain'],
    ['books at the last end once the price allows', domain(job(1, 8), job(1, 3)), booking(LONG_AGO), 'book', 8],
    ['waits while there is ample time to finish', domain(job(1, 72)), terms({ finishBy: at(900) }), 'wait'],
    ['goes at once when time is short', domain(job(20, 10)), terms({ finishBy: at(12) }), 'drain'],
    ['books early enough to finish in time', domain(job(20, 72)), booking({ finishBy: at(6) }), 'book', 5],
    ['drains in place of booking near that time', domain(job(1, 72)), booking({ finishBy: at(1.5) }), 'drain'],
    ['drains when that time has passed', domain(job(1, 72)), booking({ finishBy: at(-1) }), 'drain'],
  ])('%s', (_, trays, given, action, from?) => {
    const decision = decideDrain(trays, given, NOW);
    expect([decision.action, decision.hold?.bookedFrom]).toEqual([action, from && at(from)]);
    expect(JSON.parse(JSON.stringify(decision))).toEqual(decision);
  });
});

describe('on second thoughts, work', () => {
  const booked = (from, due = from) => ({ bookedFrom: at(from), dueAt: at(due) });
  const drained = (due) => ({ dueAt: at(due) });
  test.each([
    ['keeps a booking that is right', domain(job(1, 5)), booked(5), LONG_AGO, 'keep', booked(5)],
    ['pulls it in when a job ends early', domain(job(1, 2)), booked(5), LONG_AGO, 'move', booked(2, 5)],
    ['moves it out when a limit is raised', domain(job(1, 9)), booked(5), LONG_AGO, 'move', booked(9)],
    ['drains once the trays are empty', domain(), booked(5), {}, 'drain', drained(5)],
    ['drains once the booking has begun', domain(job(1, 2)), booked(0), LONG_AGO, 'drain', drained(0)],
    ['drains near the time to finish by', domain(job(1, 5)), booked(5), { finishBy: at(1.5) }, 'drain', drained(5)],
    ['keeps a drain within the grace', domain(job(9)), drained(-3), LONG_AGO, 'keep', drained(-3)],
    ['keeps empty trays past the grace', domain(), drained(-5), {}, 'keep', drained(-5)],
  ])('%s', (_, trays, hold, more, action, after) => {
    expect(reconsider(trays, hold, booking(more), NOW)).toMatchObject({ action, hold: after });
  });

  test.each([
    ['grace', domain(job(9)), drained(-4), LONG_AGO],
    ['grace', domain(job(9)), booked(2, -4), LONG_AGO],
    ['cost', domain(job(30, 72)), booked(1), {}],
    ['cost', domain(job(30)), drained(1), {}],
  ])('gives back for the %s', (why, trays, hold, more) => {
    expect(reconsider(trays, hold, booking(more), NOW)).toMatchObject({ action: 'give-back', why });
  });

  test('moves a booking a few times a day, however often it is asked', () => {
    const trays = domain(job(24, 240));
    let { hold } = decideDrain(trays, booking(LONG_AGO), NOW);
    let moves = 0;
    for (let now = NOW; now < at(120); now += 5 * MINUTE) {
      const thought = reconsider(trays, hold, booking(LONG_AGO), now);
      expect(thought.hold.bookedFrom).toBeGreaterThan(now);
      if (thought.action === 'move') moves++;
      hold = thought.hold;
    }
    expect(moves).toBeLessThan(40);
  });
});

describe('a round of a rollout', () => {
  const units = { busy: domain(job(24, 72)), soon: domain(job(1, 0.1)), idle: domain(), spare: domain() };
  const named = (...ids) => ids.map((id) => ({ id, trays: units[id] }));
  const round = (waiting, room, going = []) => ({
    waiting: named(...waiting),
    going: named(...going),
    room,
    atOnce: { trays: 12, units: 3 },
  });
  const taken = (...input) => planRound(...input, NOW).take.map(({ id }) => id);

  test.each([
    ['takes the cheapest as its canary', { trays: 12, units: 1 }, {}, ['idle']],
    ['leaves room unused sooner than pay too much', { trays: 12, units: 3 }, {}, ['idle', 'soon']],
    ['keeps to the budget', { trays: 7, units: 3 }, {}, ['idle']],
    ['takes nothing without room', { trays: 0, units: 3 }, {}, []],
    ['takes the dear one in the end', { trays: 12, units: 3 }, LONG_AGO, ['idle', 'soon', 'busy']],
    ['takes it at once to finish in time', { trays: 12, units: 3 }, { finishBy: at(80) }, ['idle', 'soon', 'busy']],
  ])('%s', (_, room, more, ids) => {
    expect(taken(round(['busy', 'soon', 'idle'], room), terms(more))).toEqual(ids);
  });

  test('names the next unit, and gives each operation terms on which it keeps its trays', () => {
    const { take, next } = planRound(round(['busy', 'soon'], { trays: 12, units: 3 }), booking(), NOW);
    expect(next).toMatchObject({ id: 'busy', decision: { action: 'wait' } });
    expect(reconsider(units.soon, take[0].hold, take[0].terms, NOW).action).toBe('keep');
  });

  test('has a dear unit make way for a cheap one, but not one that is being updated', () => {
    const full = { trays: 0, units: 0 };
    expect(planRound(round(['idle'], full, ['busy', 'spare']), terms(LONG_AGO), NOW).giveBack).toEqual(['busy']);
    expect(planRound(round(['idle'], full, ['spare']), terms(LONG_AGO), NOW).giveBack).toEqual([]);
  });

  test('by tray, takes each tray that is idle', () => {
    const waiting = domain(job(5, 72), undefined, job(30)).map((one, index) => ({ id: `t${index}`, trays: [one] }));
    const room = { trays: 4, units: 4 };
    expect(taken({ waiting, going: [], room, atOnce: room }, terms())).toEqual(['t1', 't3']);
  });
});

describe('the estimate', () => {
  test('of an operation prices both ways to drain', () => {
    const { now, patient, isGuess, longestWaitMs } = estimateDrains([{ trays: domain(job(1, 72)) }], terms(), NOW);
    expect(now).toEqual({ idleGpuHours: 864, startsAt: NOW, endsAt: at(73) });
    expect([isGuess, longestWaitMs, patient.endsAt]).toEqual([false, 72 * HOUR, at(73)]);
    expect(patient.idleGpuHours).toBeLessThan(86);
  });

  test('says when the work will really go', () => {
    const trays = domain(job(1, 72));
    const { startsAt } = estimatePatient(trays, booking(), NOW);
    expect(decideDrain(trays, booking(), startsAt).action).toBe('book');
    expect(decideDrain(trays, booking(), NOW + 0.85 * (startsAt - NOW)).action).toBe('wait');
  });

  test('promises no saving where no user has a limit', () => {
    const { now, patient, isGuess } = estimateDrains([{ trays: domain(job(9)) }], booking(), NOW);
    expect([isGuess, patient.idleGpuHours]).toEqual([true, now.idleGpuHours]);
  });

  test('of a rollout takes its units in turns that fit the budget', () => {
    const units = Array(6).fill({ trays: domain(job(1, 9)) });
    const { now } = estimateDrains(units, terms(), NOW, { trays: 8, units: 5 });
    expect(now).toEqual({ idleGpuHours: 6 * 108, startsAt: NOW, endsAt: at(30) });
  });
});

test('an estimate finds a time at which the work would go, however short the windows are', () => {
  const hours = (max) => fc.integer({ min: 0, max });
  const jobs = fc.array(fc.tuple(hours(100), fc.option(hours(100), { nil: undefined })), { maxLength: 4 });
  const days = fc.subarray([...DAYS], { minLength: 1 });
  fc.assert(
    fc.property(jobs, days, hours(22), fc.boolean(), (users, days, opens, canBook) => {
      const calendar = calendarOf([[{ days, from: opens * 60, to: opens * 60 + 60, zone: 'UTC', needsMs: 0 }]], []);
      const trays = domain(...users.map(([age, left]) => job(age, left)));
      expect(estimatePatient(trays, terms({ calendar, canBook }), NOW).startsAt).toBeLessThan(NOW + 30 * DAY);
    }),
    { seed: 1, numRuns: 100 },
  );
});
