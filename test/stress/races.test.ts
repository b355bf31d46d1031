import { setTimeout as sleep } from 'node:timers/promises';
import pMap from 'p-map';
import { expect, onTestFinished, test } from 'vitest';
import { checkRecord } from '../../src/sim/checker.js';
import { eventually } from '../support/eventually.js';
import { crowdOf, runsOfLedger } from '../support/ledger.js';
import { firmware } from '../support/operator.js';
import { startStack } from '../support/stack.js';
import { startWorkerFor } from '../support/worker.js';

const TRAYS = { shape: { trays: 20, switches: 0, shelves: 0 }, tenancy: 0 };
const [RESOURCE_EXHAUSTED, FAILED_PRECONDITION, DEADLINE_EXCEEDED, UNAVAILABLE] = [8, 9, 4, 14];

/** As a client should: again, for as long as the answer says that it may work. */
async function persist(call) {
  for (let tries = 1; ; tries++) {
    try {
      return await call();
    } catch (error) {
      if (tries === 100 || ![RESOURCE_EXHAUSTED, DEADLINE_EXCEEDED, UNAVAILABLE].includes(error.code)) throw error;
      await sleep(1000);
    }
  }
}

const wasCancelled = (site, id) =>
  persist(() => site.cancel(id)).then(
    () => true,
    (error) => (error.code === FAILED_PRECONDITION ? false : Promise.reject(error)),
  );
const endOf = (site, id) =>
  site.temporal.workflow
    .getHandle(`maintenance-${id}`)
    .result()
    .then(
      ({ state }) => state,
      (error) => (error.cause?.name === 'CancelledFailure' ? 'Cancelled' : Promise.reject(error)),
    );
const isLedgerEmpty = (site) =>
  eventually(async () => expect(await site.api.getSiteStatus()).toMatchObject({ ledgerBytes: 0 }));

test('a cancel that races the start, 200 times across worker restarts, either has no effect or is refused', async () => {
  const site = await startStack({ sim: { racks: 10, ...TRAYS }, worker: false });
  let worker = await startWorkerFor(site);
  onTestFinished(() => worker.stop().then(site.stop));
  const trays = site.sim.racks.flatMap((rack) => rack.trays);

  const race = async (tray, at) => {
    const id = await site.schedule(tray);
    if (at % 60 === 59) worker = await worker.stop().then(() => startWorkerFor(site));
    await sleep((at % 10) ** 2 * 10);
    const cancelled = await wasCancelled(site, id);
    expect(await endOf(site, id)).toBe(cancelled ? 'Cancelled' : 'Completed');
    expect(site.sim.record.filter(({ node }) => node === tray.id).length > 0).toBe(!cancelled);
    return cancelled;
  };
  const outcomes = await pMap(trays, race, { concurrency: 4 });

  expect(new Set(outcomes)).toEqual(new Set([true, false]));
  expect(checkRecord(site.sim.record)).toEqual([]);
  await isLedgerEmpty(site);
});

const SUBMITS = Number(process.env.MNME_TEST_SUBMITS ?? 600);

test(`${SUBMITS} submits and cancels from 200 clients roll the ledger over, and each exists once`, async () => {
  const site = await startStack({ sim: { racks: 1, ...TRAYS }, site: { admission: { livenessInterval: '30s' } } });
  onTestFinished(site.stop);
  const { trays } = site.nextRack();

  const submit = async (at) => {
    // They arrive in any order, and only a forced flash takes a tray back to an earlier version.
    const flash = firmware(`2.0.${at}`, { forceUpdate: true });
    const id = await persist(() => site.schedule(trays[at % 20], [flash], { idempotencyToken: `${at}` }));
    return { id, cancelled: at % 10 > 0 && (await wasCancelled(site, id)) };
  };
  const sent = await pMap(crowdOf(SUBMITS), submit, { concurrency: 200 });
  const ends = await pMap(sent, ({ id }) => endOf(site, id), { concurrency: 50 });

  expect(ends).toEqual(sent.map(({ cancelled }) => (cancelled ? 'Cancelled' : 'Completed')));
  expect(site.sim.mutations()).toHaveLength(sent.filter(({ cancelled }) => !cancelled).length);
  await eventually(async () =>
    expect((await site.temporal.workflow.count("WorkflowType = 'maintenance'")).count).toBe(SUBMITS),
  );
  expect(await runsOfLedger(site.temporal)).toBeGreaterThan(1);
  expect(checkRecord(site.sim.record)).toEqual([]);
  await isLedgerEmpty(site);
});
