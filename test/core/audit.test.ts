import { expect, test } from 'vitest';
import { canWaitToBeShown } from '../../src/core/audit.js';
import { HOUR } from '../../src/core/time.js';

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
