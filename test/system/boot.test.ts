import { afterAll, beforeAll, expect, test } from 'vitest';
import { startCheck } from '../support/check.js';
import { firmware, nodeIn } from '../support/operator.js';
import { startStack } from '../support/stack.js';
import { fileGuard, fileSite } from './file-site.js';

let site, guard, check;
beforeAll(async () => {
  check = await startCheck(() => undefined);
  site = await startStack({ site: fileSite(['guard'], { checks: [check.config] }) });
  guard = fileGuard(site.dir, 'guard');
});
afterAll(() => Promise.all([site.stop(), check.stop()]));

const tray = (id) => ({ id, kind: 'compute' });
const checksOf = (id) => check.runs.filter(({ operationId }) => operationId === id);

test.concurrent('a tray that RMS has flashed is neither checked nor returned until it has booted', async () => {
  const forget = guard.set('boot r1-t1', 'first');
  const id = await site.schedule(tray('r1-t1'));
  await site.until(id, /command has not seen it boot/);
  forget();
  await site.until(id, /knew its last boot reports no new one/);
  expect([site.sim.mutations('r1-t1').length, guard.marksOn('r1-t1'), checksOf(id).length]).toEqual([1, 1, 0]);

  guard.set('boot r1-t1', 'second');
  await site.until(id, 'Completed');
  expect([guard.marksOn('r1-t1'), checksOf(id).length]).toEqual([0, 1]);
});

test.concurrent('no boot is awaited after a flash that failed, or that RMS skipped', async () => {
  guard.set('boot r2-t1', 'first');
  site.sim.failOnce('r2-t1', 'firmware');
  const id = await site.schedule(tray('r2-t1'));
  await site.until(id, 'Held');
  const repair = await site.schedule(tray('r2-t1'), [firmware('1.0.0')], { repairs: [{ value: id }] });
  expect(nodeIn(await site.until(repair, 'Completed'), tray('r2-t1')).activities[0].outcome).toBe('OUTCOME_SUCCEEDED');
  expect([site.sim.mutations('r2-t1').length, guard.marksOn('r2-t1')]).toEqual([1, 0]);
});
