import { expect, test } from 'vitest';
import { restAfterCountMs } from '../../src/core/site/budget.js';

test.each([
  ['a quick count', 1000, false, 30_000],
  ['a count of a large site', 20_000, false, 80_000],
  ['a count of a very slow site', 600_000, false, 300_000],
  ['a count that two dead workers failed', 60_000, true, 30_000],
])('the rest after %s', (_, tookMs, failed, restMs) => {
  expect(restAfterCountMs(30_000, { tookMs, failed })).toBe(restMs);
});
