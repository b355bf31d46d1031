import { afterAll, beforeAll, expect, test } from 'vitest';
import { LEDGER_ID } from '../../src/core/names.js';
import { checkRecord } from '../../src/sim/checker.js';
import { firmware, power } from '../support/operator.js';
import { startStack } from '../support/stack.js';

const AT_ONCE = { dangerSkipConflictExclusion: true, reason: 'a test' };

let site;
beforeAll(async () => {
  // The ledger counts the trays that are down once, and not again.
  site = await startStack({ site: { budget: { maxUnavailable: 1 }, admission: { livenessInterval: '1h' } } });
});
afterAll(() => site.stop());

test('a tray that has recovered since it was counted as down does not get past a spent budget', async () => {
  const [, busy, , recovered] = site.nextRack().trays;
  site.sim.raiseAlert(recovered.id, { id: 'FanFailure' });
  const finishJob = site.sim.holdJob(busy.id);
  const first = await site.schedule(busy, [firmware()], AT_ONCE);
  await site.until(first, /waiting for RMS/);
  await expect.poll(async () => (await site.api.getSiteStatus()).traysOut).toBe(2);

  site.sim.clearAlert(recovered.id);
  const second = await site.schedule(recovered);
  await site.until(second, /budget/);
  finishJob();
  await site.until(second, 'Completed');
  expect(checkRecord(site.sim.record, { budget: 1 })).toEqual([]);
});

test('a rebuilt ledger still knows of a running flash, and lets nobody cut its power', async () => {
  const [, tray] = site.nextRack().trays;
  const finishJob = site.sim.holdJob(tray.id);
  const flash = await site.schedule(tray, [firmware()], AT_ONCE);
  await site.until(flash, /waiting for RMS/);

  await site.temporal.workflow.getHandle(LEDGER_ID).terminate();
  await expect(site.api.resumeSite()).rejects.toThrow(/the ledger is (being restarted|still being rebuilt)/);
  const pauseReason = async () => (await site.api.getSiteStatus()).pause?.reason;
  await expect.poll(pauseReason).toMatch(/has been rebuilt/);
  await site.api.resumeSite();

  const restart = await site.schedule(tray, [power], AT_ONCE);
  await site.until(restart, /to end its work on the same nodes/);
  finishJob();
  await Promise.all([flash, restart].map((id) => site.until(id, 'Completed')));
  expect(checkRecord(site.sim.record, { skippedExclusion: [flash, restart] })).toEqual([]);
});
