// When the baseline tries a device again that has refused its login.
import { expect, test } from 'vitest';
import { deviceKey, MOST_REFUSALS, pausesOf, withLogins, worthTellingSince } from '../../src/core/drift/logins.js';
import { DAY, HOUR, MINUTE } from '../../src/core/time.js';

const START = Date.UTC(2027, 0, 1);
const refuse = (known, at, keys = ['a'], hint = 7) =>
  withLogins(known, { at, refused: keys.map((key) => ({ key, hint })), accepted: [] });
const isPaused = (known, at, key = 'a', hint = 7) => pausesOf(known, at)(key, () => hint);

test('surveys every minute try a wrong password six times in two days', () => {
  let known = {};
  const tries = [];
  for (let at = START; at < START + 2 * DAY; at += MINUTE) {
    if (isPaused(known, at)) continue;
    tries.push((at - START) / HOUR);
    known = refuse(refuse(known, at), at);
  }
  expect(tries).toEqual([0, 0.25, 1.25, 5.25, 21.25, 45.25]);
});

test('another login, another device and another address are tried at once', () => {
  const known = refuse({}, START);
  expect([isPaused(known, START), isPaused(known, START, 'a', 8), isPaused(known, START, 'b')]).toEqual([
    true,
    false,
    false,
  ]);
  expect(deviceKey({ id: 'a', bmcIp: '192.0.2.1' })).not.toBe(deviceKey({ id: 'a', bmcIp: '192.0.2.2' }));
});

test('workers that have different wrong passwords do not take turns', () => {
  const known = refuse(refuse({}, START), START + MINUTE, ['a'], 8);
  expect([7, 8].map((hint) => isPaused(known, START + 2 * MINUTE, 'a', hint))).toEqual([true, true]);
});

test('with more refusals than it can remember, their login is tried on no device', () => {
  const keys = Array.from({ length: MOST_REFUSALS + 1 }, (_, at) => deviceKey({ id: `node-${at}` }));
  const known = refuse({}, START, keys);
  expect([Object.keys(known).length, JSON.stringify(known).length < 200_000]).toEqual([MOST_REFUSALS, true]);
  expect([isPaused(known, START, keys.at(-1)), isPaused(known, START, keys.at(-1), 8)]).toEqual([true, false]);
});

test('nobody hears of one refusal by a node that is being worked on', () => {
  const once = refuse({}, START);
  const twice = refuse(once, START + HOUR);
  expect([worthTellingSince(once.a, false), worthTellingSince(once.a, true), worthTellingSince(twice.a, true)]).toEqual(
    [START, undefined, START],
  );
});
