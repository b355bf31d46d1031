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
])('in a flood, after a take-up of %i ms, the next request waits %i ms', ([tookMs, restMs]) => {
  expect(restAfterMs(tookMs, 51)).toBe(restMs);
});

test('busy workers get no batch refused, each time that one comes, and a flood is slowed', async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const intake = new Intake();
  const slowly = () => new Promise((resolve) => setTimeout(resolve, 300));
  const admittedOf = async (amount) => {
    const sent = Promise.allSettled(Array.from({ length: amount }, () => intake.admit(async () => {}, slowly)));
    await vi.advanceTimersByTimeAsync(20_000);
    return (await sent).filter(({ status }) => status === 'fulfilled').length;
  };

  expect([await admittedOf(50), await admittedOf(50)]).toEqual([50, 50]);
  expect(await admittedOf(100)).toBeLessThan(70);
});
