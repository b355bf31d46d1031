import { describe, expect, test } from 'vitest';
import { freezes, windows } from '../../src/config/calendar.js';
import { aimDrain, calendarOf, missedOpening } from '../../src/core/calendar/aim.js';
import { windowsFor } from '../../src/core/calendar/calendar.js';
import { outlastClosure } from '../../src/core/operation/windows.js';
import { operationOn } from './operation-model.js';

const HOUR = 3_600_000;
const NIGHTS = { from: '22:00', to: '06:00', zone: 'Europe/Berlin' };
const [A, B, NEITHER] = ['A', 'B', 'C'].map((row) => ({ id: row, kind: 'compute', labels: { row } }));
const at = Date.parse;
const iso = (time) => time && new Date(time).toISOString().replace(':00.000', '');

function calendar(written, frozen = [], nodes = [A]) {
  const site = { windows: windows.parse(written), freezes: freezes.parse(frozen) };
  return calendarOf(windowsFor(site, nodes), site.freezes);
}

test.for([
  ['before it opens', NIGHTS, '2027-01-11T12:00Z', '2027-01-11T21:00Z', '2027-01-12T05:00Z'],
  ['after midnight', NIGHTS, '2027-01-12T01:00Z', '2027-01-12T01:00Z', '2027-01-12T05:00Z'],
  ['as it closes', NIGHTS, '2027-01-12T05:00Z', '2027-01-12T21:00Z', '2027-01-13T05:00Z'],
  ['with too little left', { ...NIGHTS, needs: '2h' }, '2027-01-12T03:01Z', '2027-01-12T21:00Z', '2027-01-13T03:00Z'],
  [
    'on the morning after its last day',
    { ...NIGHTS, days: ['Thursday'] },
    '2027-01-15T04:00Z',
    '2027-01-15T04:00Z',
    '2027-01-15T05:00Z',
  ],
  ['on a day off', { ...NIGHTS, days: ['mon'] }, '2027-01-15T22:00Z', '2027-01-18T21:00Z', '2027-01-19T05:00Z'],
  ['the night the clocks go forward', NIGHTS, '2027-03-27T12:00Z', '2027-03-27T21:00Z', '2027-03-28T04:00Z'],
  ['the night after', NIGHTS, '2027-03-28T12:00Z', '2027-03-28T20:00Z', '2027-03-29T04:00Z'],
  ['the night they go back', NIGHTS, '2027-10-30T12:00Z', '2027-10-30T20:00Z', '2027-10-31T05:00Z'],
  [
    'in the hour that is skipped',
    { ...NIGHTS, from: '02:30' },
    '2027-03-28T00:00Z',
    '2027-03-28T01:30Z',
    '2027-03-28T04:00Z',
  ],
  [
    'in the hour that comes twice',
    { ...NIGHTS, from: '02:30' },
    '2027-10-30T23:00Z',
    '2027-10-31T00:30Z',
    '2027-10-31T05:00Z',
  ],
  [
    'on a night that is too short for once',
    { ...NIGHTS, needs: '7h 30m' },
    '2027-03-27T12:00Z',
    '2027-03-28T20:00Z',
    '2027-03-28T20:30Z',
  ],
  [
    'all day',
    { from: '0:00', to: '24:00', zone: 'UTC', days: ['sat'] },
    '2027-01-15T12:00Z',
    '2027-01-16T00:00Z',
    '2027-01-17T00:00Z',
  ],
])('a window %s', ([, window, now, from, until]) => {
  const open = calendar([window]).openTimeFrom(at(now));
  expect([iso(open.from), iso(open.until)]).toEqual([from, until]);
});

const ALL_DAY = { from: '00:00', to: '24:00', zone: 'UTC', needs: '4h' };
const utc = (from, to, more = {}) => ({ from, to, zone: 'UTC', ...more });

// The 16th is a Saturday.
test.for([
  ['the days of a weekend', [{ ...ALL_DAY, days: ['sat', 'sun'] }], '16T21:00', '16T21:00', '17T20:00'],
  ['a weekend that is nearly over', [{ ...ALL_DAY, days: ['sat', 'sun'] }], '17T20:00', '23T00:00', '24T20:00'],
  ['days that lie apart', [{ ...ALL_DAY, days: ['sat', 'mon'] }], '16T21:00', '18T00:00', '18T20:00'],
  [
    'two windows',
    [
      { ...ALL_DAY, days: ['sun'] },
      { ...ALL_DAY, days: ['sat'] },
    ],
    '16T21:00',
    '16T21:00',
    '17T20:00',
  ],
  [
    'two zones',
    [utc('18:00', '21:00', { needs: '2h' }), { ...NIGHTS, needs: '1h' }],
    '16T20:00',
    '16T20:00',
    '17T04:00',
  ],
  [
    'windows too short alone',
    [utc('22:00', '24:00', { needs: '3h' }), utc('00:00', '04:00', { needs: '3h' })],
    '16T12:00',
    '16T22:00',
    '17T01:00',
  ],
  [
    'one inside another',
    [utc('08:00', '20:00', { needs: '4h' }), utc('09:00', '10:00')],
    '16T09:30',
    '16T09:30',
    '16T16:00',
  ],
  [
    'a short one after',
    [utc('00:00', '06:00', { needs: '4h' }), utc('06:00', '07:00')],
    '16T03:00',
    '16T06:00',
    '16T07:00',
  ],
  [
    'a minute apart',
    [utc('00:00', '05:59', { needs: '4h' }), utc('06:00', '12:00')],
    '16T02:00',
    '16T06:00',
    '16T12:00',
  ],
  [
    "another row's",
    [utc('00:00', '06:00', { needs: '4h' }), utc('06:00', '12:00', { where: { row: 'B' } })],
    '16T02:00',
    '17T00:00',
    '17T02:00',
  ],
])('openings are one if they touch: %s', ([, written, now, from, until]) => {
  const open = calendar(written).openTimeFrom(at(`2027-01-${now}Z`));
  expect([iso(open.from), iso(open.until)]).toEqual([`2027-01-${from}Z`, `2027-01-${until}Z`]);
});

test.for([
  [[ALL_DAY]],
  [[{ ...ALL_DAY, zone: 'Europe/Berlin', needs: '1d' }]],
  [
    [
      { ...NIGHTS, needs: '4h' },
      { ...NIGHTS, from: '06:00', to: '22:00', needs: '4h' },
    ],
  ],
])('a calendar that is always open never closes, also as the clocks change: %j', ([written]) => {
  for (let time = at('2027-03-26T00:00Z'); time < at('2027-03-30T00:00Z'); time += 3 * HOUR)
    expect(calendar(written).openTimeFrom(time).from).toBe(time);
});

test('a window that is long enough only with one that this node lacks is never open', () => {
  const written = [utc('00:00', '02:00', { needs: '3h' }), utc('02:00', '06:00', { where: { row: 'B' } })];
  expect([A, B].map((node) => iso(calendar(written, [], [node]).openTimeFrom(at('2027-01-16T00:00Z'))?.from))).toEqual([
    undefined,
    '2027-01-16T00:00Z',
  ]);
});

test('every node must be in one of its own windows, and a node that none names is always', () => {
  const rows = [
    { from: '01:00', to: '04:00', zone: 'UTC', where: { row: 'a' } },
    { from: '03:00', to: '05:00', zone: 'UTC', where: { row: 'B' } },
  ];
  const opens = (written, nodes) => iso(calendar(written, [], nodes).openTimeFrom(at('2027-01-11T00:00Z'))?.from);
  expect([[A], [A, B], [NEITHER]].map((nodes) => opens(rows, nodes))).toEqual([
    '2027-01-11T01:00Z',
    '2027-01-11T03:00Z',
    '2027-01-11T00:00Z',
  ]);
  expect(opens([rows[0], { ...rows[1], from: '04:00' }], [A, B])).toBeUndefined();
});

test('a wait says which window or freeze, and until when', () => {
  const freeze = { from: '2027-01-11T00:00Z', to: '2027-01-12 23:00 +00:00', reason: 'launch' };
  const why = (frozen) => calendar([NIGHTS], frozen).openTimeFrom(at('2027-01-11T12:00Z')).why;
  expect(why([])).toContain('window opens Mon 22:00 Europe/Berlin');
  expect(why([freeze])).toBe('the freeze "launch" ends at 2027-01-12T23:00:00.000Z');
});

describe('a drain', () => {
  test.for([
    ['of idle nodes waits for the opening', '20:00', [], false, 'waits'],
    ['of busy nodes waits until one grace before it', '16:59', [undefined], false, 'waits'],
    ['of busy nodes begins then', '17:00', [undefined], false, '2027-01-11T21:00Z'],
    ['begins early if its users will leave in the window', '09:00', ['2027-01-13T23:00Z'], true, '2027-01-13T23:00Z'],
    ['that is patient leaves the wait to its price', '09:00', ['2027-01-13T12:00Z'], true, '2027-01-13T21:00Z'],
    ['that is not patient looks only one grace ahead', '09:00', ['2027-01-13T23:00Z'], false, 'waits'],
  ])('%s', ([, time, ends, isPatient, expected]) => {
    const emptying = { usersEnd: ends.map((end) => end && at(end)), graceMs: 4 * HOUR, isPatient };
    expect(iso(aimDrain(calendar([NIGHTS]), emptying, at(`2027-01-11T${time}Z`)).aimAt) ?? 'waits').toBe(expected);
  });

  test.for([
    ['2027-01-11T18:00Z', [], undefined],
    ['2027-01-12T04:59Z', [], undefined],
    ['2027-01-12T05:00Z', [], 'window'],
    ['2027-01-11T18:00Z', [{ from: '2027-01-11T20:00Z', to: '2027-01-13T00:00Z', reason: 'launch' }], 'freeze'],
  ])('that aims at 21:00, at %s and with the freezes %j, has missed: %s', ([now, frozen, missed]) => {
    expect(missedOpening(calendar([NIGHTS], frozen), at('2027-01-11T21:00Z'), at(now))?.missed).toBe(missed);
  });

  test('is kept after two missed openings, but not through a freeze', () => {
    const op = operationOn('t1');
    op.aim.at = 1;
    const isKept = ['window', 'freeze', 'window', 'window', 'freeze'].map((missed) =>
      outlastClosure(op, { why: '', opensAt: 2, missed }),
    );
    expect(isKept).toEqual([false, false, true, true, false]);
  });
});

test.for([
  [{ ...NIGHTS, zone: 'CEST' }, /time zone.*Europe\/Berlin/],
  [{ ...NIGHTS, zone: 'BST' }, /Area\/City, such as Europe\/London/],
  [{ ...NIGHTS, zone: 'est' }, /America\/New_York/],
  [{ ...NIGHTS, zone: 'Singapore' }, /Asia\/Singapore/],
  [{ ...NIGHTS, zone: 'America/Los Angeles' }, /America\/Los_Angeles/],
  [{ ...NIGHTS, zone: 'Etc/GMT+1' }, /Area\/City/],
  [{ ...NIGHTS, zone: '+01:00' }, /Area\/City/],
  [{ ...NIGHTS, from: '10pm' }, /time of day/],
  [{ ...NIGHTS, days: ['mo'] }, /one of mon/],
  [{ ...NIGHTS, needs: '8h' }, /length of the window/],
])('the window %j is refused', ([window, message]) => {
  expect(windows.safeParse([window]).error.message).toMatch(message);
});

test.for(['UTC', 'Etc/UTC', 'Asia/Kolkata', 'America/Argentina/Buenos_Aires', 'US/Pacific'])('%s is a zone', (zone) => {
  expect(windows.parse([{ ...NIGHTS, zone }])[0].zone).toBe(zone);
});
