import { expect, test } from 'vitest';
import { canWaitToBeShown, isWorthAuditing } from '../../src/core/audit.js';
import { DAY, HOUR } from '../../src/core/time.js';

const refused = (amount, at = 0) => Array.from({ length: amount }, () => ({ at, dropped: 'it is not paused' }));

test.each([
  ['the first entry', refused(1), [], false],
  ['the twentieth refusal', refused(20), refused(19), false],
  ['the one after it', refused(21), refused(20), true],
  ['an order that has an effect, after many refusals', [...refused(30), { at: 0 }], refused(20), false],
  ['a refusal just within the hour', refused(50, HOUR - 1), refused(50), true],
  ['a refusal an hour later', refused(50, HOUR), refused(50), false],
  ["a new run's first refusal, under the last run's memo", refused(1), refused(50), false],
])('whether %s can wait to be shown', (_, audit, shown, canWait) => {
  expect(canWaitToBeShown(audit, shown)).toBe(canWait);
});

const order = (name, at = 0, dropped = 'no') => ({ at, caller: { name }, action: 'retry', dropped });
const times = (amount, entry) => Array(amount).fill(entry);

test.each([
  ["a caller's twentieth", times(19, order('al')), order('al'), true],
  ['the one after it', times(20, order('al')), order('al', DAY - 1), false],
  ['the same a day later', times(20, order('al')), order('al', DAY), true],
  ["another caller's first", times(50, order('al')), order('bo'), true],
  ['another order of the same caller', times(50, order('al')), { ...order('al'), action: 'abort' }, true],
  ["a caller's second, in a full list", [...times(49, order('al')), order('bo')], order('bo'), false],
  [
    'the first refusal after many that were obeyed',
    times(30, { ...order('al'), dropped: undefined }),
    order('al'),
    true,
  ],
])('whether %s is worth a signal', (_, audit, entry, isWorth) => {
  expect(isWorthAuditing(audit, entry)).toBe(isWorth);
});
