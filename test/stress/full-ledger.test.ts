import pMap from 'p-map';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { checkRecord } from '../../src/sim/checker.js';
import { crowdOf, runsOfLedger, startLedger } from '../support/ledger.js';
import { firmware, stateOf } from '../support/operator.js';
import { startStack } from '../support/stack.js';

let site;
beforeAll(async () => {
  // Room for five claims, and a new run every few messages.
  site = await startStack({ before: startLedger({ capacityBytes: 800, rolloverEvents: 60 }) });
});
afterAll(() => site.stop());

test('a full ledger that keeps rolling over delays work, and loses and repeats none', async () => {
  const { trays } = site.nextRack();
  const letGo = trays.map(({ id }) => site.sim.holdJob(id));
  // Those that wait outside the ledger get in in any order, and only a forced flash takes a tray back.
  const flash = (at) => firmware(`2.0.${at}`, { forceUpdate: true });
  const send = (at) => site.schedule(trays[at % 4], [flash(at)], { idempotencyToken: `job ${at}` });
  const ids = await pMap(crowdOf(12), send, { concurrency: 1 });
  await site.until(ids.at(-1), /waiting for room in the ledger/);

  for (const release of letGo) release();
  await pMap(ids, (id) => site.until(id, (status) => stateOf(status) === 'Completed', 80_000));
  expect(await runsOfLedger(site.temporal)).toBeGreaterThan(2);
  expect(await pMap(crowdOf(12), send)).toEqual(ids);
  expect([site.sim.mutations().length, checkRecord(site.sim.record)]).toEqual([12, []]);
});
