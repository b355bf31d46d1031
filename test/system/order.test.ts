// Shared drains, priorities and pauses that give back, as the site records them.
import { afterAll, beforeAll, expect, test } from 'vitest';
import { checkRecord } from '../../src/sim/checker.js';
import { eventually } from '../support/eventually.js';
import { firmware, nvos, power, scopeOf } from '../support/operator.js';
import { startStack } from '../support/stack.js';

let site;
beforeAll(async () => {
  site = await startStack({ sim: { racks: 12 }, site: { safeguard: { pollInterval: '200ms' } } });
});
afterAll(async () => {
  await site.stop();
  expect(checkRecord(site.sim.record)).toEqual([]);
});

const arrivalsOn = ({ id }) =>
  site.sim.record.filter(({ type, node }) => type === 'tenant-arrived' && node === id).length;
const versionsOn = ({ id }) => site.sim.mutations(id).map(({ version, kind }) => version ?? kind);
const busy = (tray) => (site.sim.tenantStays(tray.id), () => site.sim.tenantLeaves(tray.id));

test.concurrent('ten requests that wait on a tray share one drain, in their order', async () => {
  const { trays, switches } = site.nextRack();
  const leave = busy(trays[1]);
  const ids = [await site.schedule(switches[0], [nvos()])];
  await site.until(ids[0], /tenant/);
  const versions = Array.from({ length: 9 }, (_, at) => `2.0.${at}`);
  for (const version of versions) ids.push(await site.schedule(trays[0], [firmware(version)]));
  await site.until(ids.at(-1), /ahead in the queue/);
  leave();
  for (const id of ids) await site.until(id, 'Completed', 90_000);
  // Its tenant takes the tray whenever it is open.
  await eventually(() => expect([arrivalsOn(trays[0]), versionsOn(trays[0])]).toEqual([1, versions]));
});

test.concurrent('work that comes after the nodes are empty waits for the next drain', async () => {
  const [tray] = site.nextRack().trays;
  const letGo = site.sim.holdJob(tray.id);
  await site.until(await site.schedule(tray), /waiting for RMS/);
  const late = await site.schedule(tray, [power]);
  await site.until(late, /which is working on/);
  letGo();
  await site.until(late, 'Completed');
  await eventually(() => expect(arrivalsOn(tray)).toBe(2));
});

test.concurrent('a rider that is sick steps out, and the nodes go back', async () => {
  const { trays, switches } = site.nextRack();
  const leave = busy(trays[1]);
  site.sim.raiseAlert(trays[3].id, { id: 'Fan', classifications: ['Hardware'] });
  const host = await site.schedule(switches[0], [nvos()], { ignoredHealthAlertClassifications: ['Hardware'] });
  await site.until(host, /tenant/);
  const rider = await site.schedule(trays[3]);
  await site.until(rider, /waiting for operation/);
  leave();
  await site.until(host, 'Completed');
  await site.until(rider, /health of/);
  expect(site.sim.marksOn(trays[3].id)).toEqual([]);
  await site.cancel(rider);
});

test.concurrent('urgent work takes a tray from a drain with no gap, and that drain queues again', async () => {
  const { trays, switches } = site.nextRack();
  const leave = busy(trays[1]);
  const routine = await site.schedule(switches[0], [nvos()]);
  await site.until(routine, /^waiting for 1 node/);
  const letGo = site.sim.holdJob(trays[0].id);
  const fix = await site.schedule(trays[0], [firmware()], { options: { priority: 'urgent' } });
  await site.until(routine, new RegExp(`waiting for operation ${fix}`));
  expect([arrivalsOn(trays[0]), site.sim.marksOn(trays[1].id)]).toEqual([0, []]);
  letGo();
  leave();
  for (const id of [fix, routine]) await site.until(id, 'Completed');
});

test.concurrent('the plan of a later request names a waiting one that would overwrite it', async () => {
  const [tray] = site.nextRack().trays;
  const older = await site.schedule(tray, [firmware('1.5.0', { forceUpdate: true })], {
    startTime: new Date('2100-01-01'),
  });
  const request = { scope: scopeOf(tray), activities: [firmware()] };
  await eventually(async () =>
    expect((await site.api.planMultiNodeMaintenance({ request })).warnings.join()).toContain(older),
  );
  await site.cancel(older);
});

test('a pause that gives back returns the nodes that are only draining', async () => {
  const [tray] = site.nextRack().trays;
  const leave = busy(tray);
  const id = await site.schedule(tray);
  await site.until(id, /tenant/);
  await site.api.pauseSite({ reason: 'a test', giveBack: true });
  await site.until(id, /mnme resume/);
  expect(site.sim.marksOn(tray.id)).toEqual([]);
  await site.api.resumeSite({});
  leave();
  await site.until(id, 'Completed');
});
