// The calendar in the price, and which trays are steered.
import { test, expect, describe } from 'vitest';
import { windows } from '../../src/config/calendar.js';
import { calendarOf } from '../../src/core/calendar/aim.js';
import { decideDrain } from '../../src/core/drain/decide.js';
import { estimateDrains } from '../../src/core/drain/estimate.js';
import { chooseSteers, steerLimit } from '../../src/core/drain/steer.js';
import { HOUR } from '../../src/core/time.js';
import { addedWeightOf, stepToSteer } from '../../src/drivers/guards/slurm/steer.js';

/** A Monday. */
const NOW = Date.UTC(2027, 0, 4);
const at = (hours) => NOW + hours * HOUR;
const job = (age, left?) => ({ start: at(-age), end: left === undefined ? undefined : at(left) });
const domain = (...users) => [0, 1, 2, 3].map((index) => ({ gpus: 4, users: users[index] ? [users[index]] : [] }));
const open = (from, to, days?) => calendarOf([windows.parse([{ from, to, days, zone: 'UTC' }])], []);
const [IN_THREE_HOURS, ON_SUNDAY] = [open('03:00', '05:00'), open('03:00', '05:00', ['sun'])];
const FROZEN = calendarOf([], [{ from: at(-1), to: at(2), reason: 'a launch' }]);
const terms = (calendar, canBook, waitedH = 0) => ({
  calendar,
  canBook,
  waitingSince: at(-waitedH),
  workMs: HOUR,
  graceMs: 4 * HOUR,
});

test.each([
  ['leaves empty trays in service until it opens', domain(), terms(IN_THREE_HOURS, false, 999), 'wait'],
  ['counts the wait for it as idle', domain(job(0, 0.1)), terms(IN_THREE_HOURS, false), 'wait'],
  ['books from the opening, and not from the last end', domain(job(0, 1)), terms(IN_THREE_HOURS, true, 72), 'book', 3],
  [
    'books for the next opening if a job outlasts this one',
    domain(job(9, 6)),
    terms(IN_THREE_HOURS, true, 999),
    'book',
    27,
  ],
  ['books empty trays once an opening has gone by', domain(), terms(IN_THREE_HOURS, true, 999), 'book', 3],
  ['drains nothing days ahead, whatever the price', domain(job(0, 1)), terms(ON_SUNDAY, false, 999), 'wait'],
  ['books nothing days ahead either', domain(job(0, 1)), terms(ON_SUNDAY, true, 999), 'wait'],
  ['takes nothing in a freeze', domain(job(0, 1)), terms(FROZEN, true, 999), 'wait'],
  ['drains empty trays while it is open', domain(), terms(open('23:00', '01:00'), true), 'drain'],
])('with a calendar, patient work %s', (_, trays, given, action, from?) => {
  const decision = decideDrain(trays, given, NOW);
  expect([decision.action, decision.hold?.bookedFrom]).toEqual([action, from && at(from)]);
});

test.each([
  ['empty trays', domain(), IN_THREE_HOURS, [0, 4], [0, 4]],
  ['a job that ends before it', domain(job(0, 1)), IN_THREE_HOURS, [44, 4], [0, 4]],
  ['a job that ends in it', domain(job(0, 4)), IN_THREE_HOURS, [48, 5], [1.3, 5]],
  ['an opening next Sunday', domain(job(0, 1)), ON_SUNDAY, [0, 148], [0, 148]],
])('both estimates allow for the window, with %s', (_, trays, calendar, ...expected) => {
  const { now, patient } = estimateDrains([{ trays, calendar }], terms(undefined, false), NOW);
  for (const [way, { idleGpuHours, endsAt }] of [now, patient].entries()) {
    expect(Math.abs(idleGpuHours - expected[way][0])).toBeLessThan(0.3);
    expect(endsAt).toBe(at(expected[way][1]));
  }
});

test('a rollout of more units than fit one opening ends in the next', () => {
  const units = Array(3).fill({ trays: domain(), calendar: IN_THREE_HOURS });
  expect(estimateDrains(units, terms(undefined, false), NOW, { trays: 4, units: 9 }).patient.endsAt).toBe(at(28));
});

describe('steering', () => {
  const work = (name, user, more = {}) => ({
    names: [1, 2, 3, 4].map((tray) => name + tray),
    trays: domain(user),
    canBook: true,
    waitingSince: NOW,
    ...more,
  });
  const [soon, later, last] = [work('a', job(9, 2)), work('b', job(9, 2.5)), work('c', job(99, 70))];

  test.each([
    ['takes the cheapest first', [last, later, soon], [], 8, 'ab'],
    ['takes work whole or not at all', [soon, later], [], 7, 'a'],
    ['stays with work that is nearly as cheap', [soon, later], later.names, 4, 'b'],
    ['leaves work that has become far dearer', [soon, last], last.names, 4, 'a'],
    ['counts a tray once for two requests', [soon, { ...soon }, later], [], 8, 'aab'],
    ['puts work that starts next month last', [{ ...soon, waitingSince: at(720) }, last], [], 4, 'c'],
  ])('%s', (_, candidates, steered, limit, expected) => {
    expect(
      chooseSteers(candidates, new Set(steered), limit, NOW)
        .map(({ names }) => names[0][0])
        .join(''),
    ).toBe(expected);
  });

  test('goes up to the budget, or a tenth of the trays', () => {
    expect([steerLimit(720, 36), steerLimit(720), steerLimit(3)]).toEqual([36, 72, 1]);
  });

  const [ours, theirs] = ['steering@a.1', 'steering@b.2'].map(addedWeightOf);
  test.each([
    ['adds to the weight that it finds', 70, true, 70 + ours],
    ['adds only once', 70 + ours, true, undefined],
    ['gives back what it found', 70 + ours, false, 70],
    ['leaves a weight that someone has set since', 500, false, undefined],
    ["leaves another namespace's steer", 70 + theirs, false, undefined],
    ["leaves Slurm's highest weight", 2 ** 32 - 2, false, undefined],
    ['cannot add to a very high weight', 2 ** 23, true, undefined],
  ])('by weight %s', (_, weight, isWanted, next) => {
    expect(stepToSteer({ weight }, ours, isWanted)).toEqual(next && [`weight=${next}`]);
  });
});
