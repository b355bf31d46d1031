import { expect, onTestFinished, test, vi } from 'vitest';
import { Intake, restAfterMs } from '../../src/api/intake.js';

test('requests wait while the workers are behind, and past their patience are refused with nothing stored', async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const intake = new Intake();
  const [started, takeUp] = [[], []];
  const admit = (name) =>
    intake.admit(
      async () => void started.push(name),
      () => new Promise((resolve) => takeUp.push(resolve)),
    );

  await expect(intake.admit(() => Promise.reject(new Error('refused')), vi.fn())).rejects.toThrow('refused');
  await Promise.all(['a', 'b', 'c'].map(admit));
  const [fourth, fifth] = [admit('d'), admit('e').catch(({ code }) => code)];
  takeUp[0]();
  await vi.advanceTimersByTimeAsync(1);
  await fourth;
  await vi.advanceTimersByTimeAsync(10_000);
  expect([await fifth, started]).toEqual(['RESOURCE_EXHAUSTED', ['a', 'b', 'c', 'd']]);
});

test.for([
  [40, 0],
  [100, 0],
  [200, 600],
  [2900, 2000],
])('after a take-up of %i ms, the next request waits %i ms', ([tookMs, restMs]) => {
  expect(restAfterMs(tookMs)).toBe(restMs);
});
