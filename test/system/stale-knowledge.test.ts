import { Client } from '@temporalio/client';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { readNodesOut, restoreMarks } from '../../src/app/marks.js';
import { nodesOutQuery } from '../../src/app/messages/operation.js';
import { LEDGER_ID } from '../../src/core/names.js';
import { inNamespace } from '../../src/app/namespace-guards.js';
import { createNicoGuard } from '../../src/drivers/guards/nico.js';
import { watchMarks } from '../../src/server/watch-marks.js';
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

test('a mark that a repair has removed is not put back for a held operation that has not heard of it yet', async () => {
  const own = await startStack({ sim: { racks: 1 } });
  onTestFinished(own.stop);
  const [repaired, stillHeld] = own.nextRack().trays;
  for (const { id } of [repaired, stillHeld]) own.sim.failOnce(id, 'firmware');
  const held = await own.schedule([repaired, stillHeld]);
  await own.until(held, 'Held');
  const earlier = await readNodesOut(own.temporal, held);
  await own.until(await own.schedule(repaired, [firmware()], { repairs: [{ value: held }] }), 'Completed');

  // To this watch, the operation answers as it did before the repair.
  const query = (input, next) => (input.queryType === nodesOutQuery.name ? Promise.resolve(earlier) : next(input));
  const temporal = new Client({ connection: own.temporal.connection, interceptors: { workflow: [{ query }] } });
  const guard = createNicoGuard({ address: own.sim.nicoAddress });
  onTestFinished(() => guard.close?.());
  await restoreMarks({ temporal, guards: inNamespace([guard], temporal) }, held);
  expect([repaired, stillHeld].map(({ id }) => own.sim.marksOn(id))).toEqual([[], [held]]);
});

test('an operation that gives no answer has its opened nodes closed again, but not those that it has given up', async () => {
  const own = await startStack({ sim: { racks: 1 } });
  onTestFinished(own.stop);
  const [returned, repaired, opened] = own.nextRack().trays;
  for (const { id } of [repaired, opened]) own.sim.failOnce(id, 'firmware');
  const held = await own.schedule([returned, repaired, opened]);
  await own.until(held, 'Held');
  await own.until(await own.schedule(repaired, [firmware()], { repairs: [{ value: held }] }), 'Completed');

  const query = (input, next) =>
    input.queryType === nodesOutQuery.name ? Promise.reject(new Error('no answer')) : next(input);
  const temporal = new Client({ connection: own.temporal.connection, interceptors: { workflow: [{ query }] } });
  // A guard of its own, which the site's worker does not watch.
  const marks = new Set();
  const guard = {
    name: 'it',
    status: async (_, nodes) =>
      nodes.map(({ id }) => ({ id, state: marks.has(id) ? 'idle' : 'serving', marked: marks.has(id), alerts: [] })),
    guard: async (_, nodes) => nodes.forEach(({ id }) => marks.add(id)),
    release: async (_, nodes) => nodes.forEach(({ id }) => marks.delete(id)),
  };
  onTestFinished(watchMarks({ temporal, guards: [guard] }, 100));
  await own.until(held, /opened/);
  expect([...marks]).toEqual([opened.id]);
});
