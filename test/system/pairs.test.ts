// Features that were built apart, where they meet.
import { join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { HOUR } from '../../src/core/time.js';
import { checkRecord } from '../../src/sim/checker.js';
import { calendarIn } from '../chaos/calendar.js';
import { startScheduler } from '../chaos/scheduler.js';
import { each, fourTimes, linuxTest, servingMesh } from '../mesh/support.js';
import { doneTo, install, packageIn, redfishSite } from '../redfish/support.js';
import { rolloutsOf, versionsIn } from '../rollout/support.js';
import { eventually } from '../support/eventually.js';
import { firmware, PATIENT, power } from '../support/operator.js';
import { startStack } from '../support/stack.js';

let site, scheduler;
beforeAll(async () => {
  scheduler = await startScheduler(() => undefined);
  site = await startStack({
    sim: { racks: 4, tenancy: 0 },
    site: {
      guards: [{ kind: 'nico' }, scheduler.guard],
      safeguard: { pollInterval: '300ms' },
      budget: { per: [{ by: 'rack', maxUnavailable: 4 }] },
    },
  });
});
afterAll(() => site.stop().then(scheduler.stop));

const eventsOn = (rack) => site.sim.record.filter(({ node }) => rack.nodes.some(({ id }) => id === node));

test.concurrent('a patient rollout passes over a unit whose window is closed, and leaves it in service', async () => {
  const [closed, open] = [site.nextRack(), site.nextRack()];
  const reopen = calendarIn(site.siteFile).close(closed.id);
  const rollouts = rolloutsOf(site);
  const id = await rollouts.start([closed, open], PATIENT);
  await eventually(() => expect(versionsIn(site.sim, open)).toEqual(['2.0.0']));
  expect(eventsOn(closed)).toEqual([]);
  reopen();
  await rollouts.until(id, 'Completed');
  expect(checkRecord(eventsOn(closed))).toEqual([]);
});

test.concurrent('an urgent fix takes a booked tray, and the patient work books it again', async () => {
  const { trays, switches } = site.nextRack();
  scheduler.startJob(trays[0].id, { limitMs: HOUR / 2, ends: 'never' });
  const patient = await site.schedule(switches[0], [firmware()], PATIENT);
  await site.until(patient, /booked from/);
  const urgent = await site.schedule(trays[1], [firmware('2.0.1')], { options: { priority: 'urgent' } });
  await site.until(urgent, 'Completed');
  await site.until(patient, /booked from/);
  expect([site.sim.firmwareOf(trays[1].id), site.sim.mutations(switches[0].id)]).toEqual(['2.0.1', []]);
  await site.abort(patient);
  await site.until(patient, 'Cancelled');
  expect([...scheduler.bookings.keys()].filter((key) => key.startsWith(patient))).toEqual([]);
});

test("a repair passes a group's budget that its held tray has spent", async () => {
  const own = await startStack({ sim: { racks: 1 }, site: { budget: { per: [{ by: 'rack', maxUnavailable: 1 }] } } });
  onTestFinished(own.stop);
  const [broken, other] = own.nextRack().trays;
  own.sim.failOnce(broken.id, 'firmware');
  const held = await own.schedule(broken);
  await own.until(held, 'Held');
  const waiting = await own.schedule(other, [power]);
  await own.until(waiting, /rack r1 may have at most 1 tray out/);
  await own.until(await own.schedule(broken, [firmware('2.0.1')], { repairs: [{ value: held }] }), 'Completed');
  await own.until(waiting, 'Completed');
  expect(checkRecord(own.sim.record, { budget: 1 }).filter(({ rule }) => rule === 'budget')).toEqual([]);
});

linuxTest('firmware through the BMC of one rank stops the whole mesh first, and brings it back', async () => {
  const mesh = await servingMesh();
  const own = await startStack({
    sim: { racks: 1, tenancy: 0 },
    async site(parts) {
      const servers = await redfishSite(parts, new Map(), () => 'ami');
      const nodes = parts.sim.rack('r1').trays.map(({ id }) => id);
      const guards = [...servers.guards, { kind: 'mesh', config: mesh.host(0).spec.config, nodes }];
      return { ...servers, guards, safeguard: { grace: '500ms', onGraceExpiry: 'evict' } };
    },
  });
  onTestFinished(own.stop);
  const { trays } = own.nextRack();
  const letGo = own.sim.holdJob(trays[1].id);
  const id = await own.schedule(trays[1], [install(packageIn(join(own.dir, 'images'), { BMC: '2.0.0' }, 'bmc-reset'))]);
  await eventually(() => expect(own.sim.mutations()).not.toEqual([]));
  expect(mesh.models()).toMatchObject(fourTimes({ cleanStops: 1, alive: false }));
  letGo();
  await own.until(id, 'Completed');
  expect(trays.map((tray) => doneTo(own.sim, tray))).toEqual(['', 'firmware bmc-reset', '', '']);
  expect(await each(mesh, 'phase')).toEqual(fourTimes('armed'));
});
