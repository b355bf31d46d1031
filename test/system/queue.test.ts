import { afterAll, beforeAll, expect, test } from 'vitest';
import { checkRecord } from '../../src/sim/checker.js';
import { firmware, nodeIn, power, reasonOf, stateOf } from '../support/operator.js';
import { startStack } from '../support/stack.js';

let site;
const allowed = { skippedSafeguarding: [], skippedExclusion: [] };
beforeAll(async () => void (site = await startStack({ sim: { racks: 15 } })));
afterAll(async () => {
  await site.stop();
  expect(checkRecord(site.sim.record, allowed)).toEqual([]);
});

const flashing = /waiting for RMS to finish/;
const wasMarkedBy = (id) => site.sim.record.some((event) => event.type === 'mark-placed' && event.operation === id);

test.concurrent('a queued request is cancelled with no effect; a started one is not', async () => {
  const { trays, switches } = site.nextRack();
  const letGo = site.sim.holdJob(trays[0].id);
  const running = await site.schedule(trays[0]);
  await site.until(running, flashing);
  const queued = await site.schedule(switches[0]);
  await site.until(queued, new RegExp(`waiting for operation ${running}, which is working on ${trays[0].id}`));

  expect(stateOf(await site.cancel(queued))).toBe('Cancelled');
  expect(stateOf(await site.cancel(queued))).toBe('Cancelled');
  await expect(site.cancel(running)).rejects.toThrow(/FAILED_PRECONDITION.*In Progress/);
  await site.until(await site.schedule(trays[1]), 'Completed');
  letGo();
  await site.until(running, 'Completed');
  await expect(site.cancel(running)).rejects.toThrow(/FAILED_PRECONDITION.*Completed/);
  expect(wasMarkedBy(queued)).toBe(false);
});

test.concurrent('a sick node keeps its operation waiting, says the way past, and blocks nobody', async () => {
  const { trays, switches } = site.nextRack();
  site.sim.raiseAlert(trays[1].id, { id: 'BmcLeakDetection', classifications: ['Hardware', 'Leak'] });
  const sick = await site.schedule(switches[0], [firmware()], { ignoredHealthAlertClassifications: ['Hardware'] });
  const status = await site.until(sick, /waiting for the health/);
  expect(reasonOf(status)).toMatch(new RegExp(`${trays[1].id}.*Leak.*--ignore-alert`));

  await site.until(await site.schedule(trays[0]), 'Completed');
  expect(wasMarkedBy(sick)).toBe(false);
  site.sim.clearAlert(trays[1].id);
  await site.until(sick, 'Completed');
});

test.concurrent(
  'once its sick node is well, an operation queues again, whatever other work does to the rest',
  async () => {
    const { trays, switches } = site.nextRack();
    site.sim.raiseAlert(trays[1].id, { id: 'BmcSensor' });
    const id = await site.schedule(switches[0]);
    await site.until(id, /waiting for the health/);
    const letGo = site.sim.holdJob(trays[0].id);
    await site.until(await site.schedule(trays[0]), flashing);
    site.sim.raiseAlert(trays[0].id, { id: 'HeartbeatTimeout' });
    site.sim.clearAlert(trays[1].id);

    await site.until(id, /waiting for operation/);
    site.sim.clearAlert(trays[0].id);
    letGo();
    await site.until(id, 'Completed');
  },
);

test.concurrent('a tray that is off on purpose can be ignored, and is left off with its alert', async () => {
  const rack = site.nextRack();
  const off = rack.trays[1];
  site.sim.switchOff(off.id);
  const waiting = await site.schedule(rack.trays, [power]);
  const [, classifications] = /PoweredOff \((.*?)\)/.exec(reasonOf(await site.until(waiting, /PoweredOff/)));
  await site.cancel(waiting);

  const id = await site.schedule(rack.trays, [power], {
    ignoredHealthAlertClassifications: classifications.split(', '),
  });
  expect(nodeIn(await site.until(id, 'Completed'), off).activities).toMatchObject([{ outcome: 'OUTCOME_SKIPPED' }]);
  expect([off.power, site.sim.mutations(off.id).length, site.sim.mutations(rack.trays[0].id).length]).toEqual([
    'off',
    0,
    2,
  ]);
});

test.concurrent('an impact that grows in the queue is asked for whole', async () => {
  const [rack, other] = [site.nextRack(), site.nextRack()];
  const letGo = site.sim.holdJob(rack.trays[0].id);
  await site.until(await site.schedule(rack.trays[0]), flashing);
  const id = await site.schedule(rack.switches[0]);
  await site.until(id, /waiting for operation/);
  site.sim.moveToDomainOf(rack.switches[0].id, other.switches[0].id);
  letGo();
  expect(nodeIn(await site.until(id, 'Completed'), other.trays[0]).phase).toBe('NODE_PHASE_RETURNED');
});

test.concurrent('an impact that grows during the drain is given back, and asked for again', async () => {
  const [rack, other] = [site.nextRack(), site.nextRack()];
  site.sim.tenantStays(rack.trays[0].id);
  const id = await site.schedule(rack.switches[0]);
  await site.until(id, /tenant/);
  site.sim.moveToDomainOf(rack.trays[1].id, other.switches[0].id);
  site.sim.moveToDomainOf(rack.switches[0].id, other.switches[0].id);
  site.sim.tenantLeaves(rack.trays[0].id);
  await site.until(id, 'Completed');

  const events = site.sim.record.filter((event) => event.operation === id && event.node === rack.switches[0].id);
  expect(events.map(({ type }) => type)).toEqual(['mark-placed', 'mark-removed', 'mark-placed', 'mark-removed']);
});

test.concurrent('a start time is waited for, and an expiry ends a request without effect', async () => {
  const { trays } = site.nextRack();
  const startTime = new Date(Date.now() + 4000);
  const later = await site.schedule(trays[0], [firmware()], { startTime });
  const nextYear = await site.schedule(trays[1], [firmware()], { startTime: new Date(Date.now() + 400 * 86_400_000) });
  await site.until(nextYear, /waiting for its start time/);
  site.sim.holdJob(trays[1].id);
  const hog = await site.schedule(trays[1]);
  await site.until(hog, flashing);
  const expiring = await site.schedule(trays[1], [firmware('3.0.0')], { expireTime: new Date(Date.now() + 5000) });

  expect(reasonOf(await site.until(expiring, 'Failed'))).toMatch(/expired/);
  expect(wasMarkedBy(expiring)).toBe(false);
  await site.until(later, 'Completed');
  expect(site.sim.mutations(trays[0].id)[0].at).toBeGreaterThanOrEqual(startTime.getTime());
  await site.cancel(nextYear);
  await site.forceRelease(hog, { evenIfRunning: true });
  await site.until(hog, 'Failed');
});

test.concurrent('skipping safeguarding flashes under a tenant, and still places the alert', async () => {
  const [tray] = site.nextRack().trays;
  site.sim.tenantStays(tray.id);
  const id = await site.schedule(tray, [firmware()], { dangerSkipSafeguarding: true });
  allowed.skippedSafeguarding.push(id);
  await site.until(id, 'Completed');
  expect(site.sim.mutations(tray.id)).toMatchObject([{ inUse: [tray.id], operations: [id] }]);
});

test.concurrent('skipping exclusion starts at once, but never cuts power in mid-flash', async () => {
  const [tray] = site.nextRack().trays;
  const letGo = site.sim.holdJob(tray.id);
  const flash = await site.schedule(tray);
  await site.until(flash, flashing);
  const cycle = await site.schedule(tray, [power], { dangerSkipConflictExclusion: true, reason: 'a test' });
  allowed.skippedExclusion.push(cycle);
  await site.until(cycle, new RegExp(`power is waiting for operation ${flash}`));
  expect(site.sim.marksOn(tray.id).sort()).toEqual([flash, cycle].sort());

  letGo();
  await site.until(cycle, 'Completed');
  expect(site.sim.mutations(tray.id).map(({ kind }) => kind)).toEqual(['firmware', 'power-off', 'power-on']);
});

test.concurrent('a user who comes back is waited for again before the next change', async () => {
  const { trays, switches } = site.nextRack();
  const letGo = site.sim.holdJob(switches[0].id);
  const id = await site.schedule([switches[0], trays[1]], [firmware(), power]);
  await site.until(id, flashing);
  site.sim.tenantStays(trays[3].id);
  letGo();
  await site.until(id, new RegExp(`waiting for 1 node: ${trays[3].id}`));
  site.sim.tenantLeaves(trays[3].id);
  await site.until(id, 'Completed');
  expect(site.sim.mutations(trays[1].id)).toHaveLength(3);
});

test('a pause stops grants and first changes, and everything is judged afresh at the resume', async () => {
  const { trays } = site.nextRack();
  site.sim.tenantStays(trays[0].id);
  const draining = await site.schedule(trays[0]);
  await site.until(draining, /tenant/);
  await site.api.pauseSite({ reason: 'a test' });
  const [fine, sickened] = [await site.schedule(trays[1]), await site.schedule(trays[2])];
  site.sim.tenantLeaves(trays[0].id);
  for (const id of [draining, fine, sickened]) await site.until(id, /waiting for "mnme resume": an admin/);
  expect(trays.flatMap(({ id }) => [...site.sim.marksOn(id), ...site.sim.mutations(id)])).toEqual([]);

  site.sim.raiseAlert(trays[2].id, { id: 'BmcSensor' });
  await site.api.resumeSite({});
  for (const id of [draining, fine]) await site.until(id, 'Completed');
  await site.until(sickened, /BmcSensor \(Unclassified\)/);
});
