// What each feature does when it meets another. The site's own record is the judge.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { HOUR } from '../../src/core/time.js';
import { askModelToStop } from '../../src/mesh/protocol/start-stop.js';
import { Closers } from '../../src/server/closers.js';
import { startScheduler } from '../chaos/scheduler.js';
import { alive, each, fourTimes, linuxTest, servingMesh } from '../mesh/support.js';
import { doneTo } from '../redfish/support.js';
import { goBackFrom, rolloutsOf } from '../rollout/support.js';
import { startCheck } from '../support/check.js';
import { eventually } from '../support/eventually.js';
import { firmware, PATIENT, reasonOf } from '../support/operator.js';
import { startReceiver } from '../support/receiver.js';
import { recipe, recipeOf, forRms } from '../support/recipes.js';
import { startStack } from '../support/stack.js';

const RESTART = 'power-off power-on';
const rules = [
  { name: 'bus', when: { alert: 'Xid79' }, try: ['restart', 'hard-restart'] },
  { name: 'memory', when: { alert: 'Ecc' }, try: ['reflash', 'hard-restart'] },
];
const closers = new Closers();
const failsCheck = new Set();
let site, check, scheduler, receiver;

beforeAll(async () => {
  closers.add((check = await startCheck(({ id }) => failsCheck.delete(id) && 'it is too slow')).stop);
  closers.add((scheduler = await startScheduler(() => undefined)).stop);
  site = await startStack({
    sim: { racks: 10, tenancy: 0 },
    async site({ dir, sim }) {
      closers.add((receiver = await startReceiver(dir)).close);
      writeFileSync(join(dir, 'firmware.json'), recipeOf({ driver: '1.0.0' }, forRms('1.0.0')));
      return {
        guards: [{ kind: 'nico' }, scheduler.guard],
        checks: [check.config],
        installers: [
          await sim.addInstaller('driver'),
          { ...(await sim.addInstaller('imex')), together: 'nvlink_domain' },
        ],
        manifests: { firmware: 'firmware.json' },
        remediation: { rules, settle: '500ms' },
        budget: { maxUnavailable: 30 },
        rms: { verifyTimeout: '6s', unknownTimeout: '2s' },
        safeguard: { pollInterval: '500ms', returnTimeout: '8s' },
        notify: [receiver.entry('json', ['held'])],
      };
    },
  });
  closers.add(site.stop);
});
afterAll(() => closers.close());

const done = (node) => doneTo(site.sim, node);
const raise = ({ sim }, { id }, alert = 'Xid79') =>
  sim.raiseAlert(id, { id: alert, classifications: ['Hardware'], curedByRestarts: 1 });
const remediesOf = async ({ api }, { id }) =>
  (await api.getRemediation()).remedies.filter(({ nodeId }) => nodeId === id).toReversed();
const comesTo = (where, tray, ...outcomes) =>
  eventually(async () =>
    expect((await remediesOf(where, tray)).map(({ remedy, outcome }) => `${remedy} ${outcome}`)).toEqual(outcomes),
  );
const has = (keys, { id }) => [...keys].some((key) => key.endsWith(` on ${id}`));

test('a remedy mends a steered tray, and the steer goes only with the work that wanted it', async () => {
  const { trays, switches } = site.nextRack();
  scheduler.startJob(trays[0].id, { limitMs: 72 * HOUR, ends: 'never' });
  const id = await site.schedule(switches[0], [firmware()], PATIENT);
  await eventually(() => expect(has(scheduler.steers, trays[1])).toBe(true));
  raise(site, trays[1]);
  await comesTo(site, trays[1], 'restart mended');
  expect([done(trays[1]), done(switches[0])]).toEqual([RESTART, '']);
  await eventually(() => expect(has(scheduler.steers, trays[1])).toBe(true));
  await site.abort(id);
  await eventually(() => expect(trays.filter((tray) => has(scheduler.steers, tray))).toEqual([]));
});

test('a tray that fails under a booking is mended first, and the booked work then needs nobody', async () => {
  const { trays, switches } = site.nextRack();
  scheduler.startJob(trays[0].id, { limitMs: HOUR / 2, ends: 'never' });
  const id = await site.schedule(switches[0], [firmware()], PATIENT);
  await eventually(() => expect(has(scheduler.bookings.keys(), trays[1])).toBe(true));
  raise(site, trays[1]);
  await comesTo(site, trays[1], 'restart mended');
  expect([done(trays[1]), done(switches[0])]).toEqual([RESTART, '']);
  scheduler.endJob(trays[0].id);
  await site.until(id, 'Completed');
  expect(trays.filter((tray) => has(scheduler.bookings.keys(), tray) || site.sim.marksOn(tray.id)[0])).toEqual([]);
});

test.concurrent('a host that hangs gets the next remedy, and one that may be flashing gets a person', async () => {
  const [hung, flashing] = [site.nextRack().trays[0], site.nextRack().trays[0]];
  site.sim.hang(hung.id);
  raise(site, hung);
  const letGo = site.sim.holdJob(flashing.id);
  raise(site, flashing, 'Ecc');
  await eventually(() => expect(done(flashing)).toBe('firmware'));
  const [{ maintenanceId }] = await remediesOf(site, flashing);
  await site.temporal.workflow.getHandle(`maintenance-${maintenanceId.value}`).terminate();
  await eventually(() => expect(receiver.json.map(({ id }) => id)).toContain(maintenanceId.value));
  await comesTo(site, hung, 'restart not-mended', 'hard-restart mended');
  await comesTo(site, flashing, 'reflash held');
  expect(done(flashing)).toBe('firmware');
  letGo();
});

test.concurrent('installs share a drain, and each tray gets them in the order of their requests', async () => {
  const { trays, switches } = site.nextRack();
  site.sim.tenantArrives(trays[3].id);
  site.sim.tenantStays(trays[3].id);
  const host = await site.schedule(switches[0]);
  await site.until(host, /tenant/);
  const riders = [];
  for (const versions of [{ driver: '2' }, { imex: '2' }, { driver: '3' }]) {
    riders.push(await site.schedule(trays[0], [recipe(versions)]));
    await site.until(riders.at(-1), /waiting for operation/);
  }
  site.sim.tenantLeaves(trays[3].id);
  for (const id of [host, ...riders]) await site.until(id, 'Completed');
  expect(trays.map(({ software }) => software.imex)).toEqual(fourTimes('2'));
  expect(site.sim.mutations(trays[0].id).flatMap(({ kind, version }) => (kind === 'install' ? version : []))).toEqual([
    '2',
    '2',
    '3',
  ]);
  // Between the host's first mark and the last rider's end, the tray was never open.
  const marks = site.sim.record.filter(({ node, type }) => node === trays[0].id && type.startsWith('mark-'));
  let count = 0;
  expect(marks.map(({ type }) => (count += type === 'mark-placed' ? 1 : -1)).indexOf(0)).toBe(marks.length - 1);
});

test.concurrent('the printed command takes a domain back from a driver that failed its canary', async () => {
  const racks = [site.nextRack(), site.nextRack()];
  const trays = racks.flatMap((rack) => rack.trays);
  failsCheck.add(trays[1].id);
  const rollouts = rolloutsOf(site);
  const id = await rollouts.start(trays, {}, { activities: [recipe({ driver: '2', imex: '2' })] });
  await rollouts.until(id, 'Held');
  const back = await goBackFrom(site, id, '1.0.0', recipeOf({ driver: '1.0.0', imex: '1.0.0' }));
  await rollouts.until(back.id, 'Completed');
  expect(racks[0].trays.map(({ software }) => software)).toEqual(fourTimes({ driver: '1.0.0', imex: '1.0.0' }));
  expect([racks[1].trays.map(done), trays.flatMap(({ id }) => site.sim.marksOn(id))]).toEqual([fourTimes(''), []]);
});

test('a retired tray is left out of work that goes together, and comes back only on the same version', async () => {
  const [away, ...others] = site.nextRack().trays;
  const reinstate = async () => (await site.api.reinstateNodes({ machineIds: [away.id] })).maintenanceIds[0].value;
  const { maintenanceIds } = await site.api.retireNodes({ machineIds: [away.id], reason: 'RMA' });

  // It is granted at the moment of the retirement, before the worker has heard of that.
  const letGo = site.sim.holdJob(others[0].id);
  const update = await site.schedule(others[0], [recipe({ imex: '2' })]);
  await eventually(() => expect(done(others[0])).toBe('install'));
  const tooSoon = await reinstate();
  await site.until(tooSoon, new RegExp(update));
  letGo();
  await site.until(update, 'Completed');
  expect(reasonOf(await site.until(tooSoon, 'Failed'))).toContain('runs imex 2, and it would come back on 1.0.0');
  expect([done(away), site.sim.marksOn(away.id)]).toEqual(['', [maintenanceIds[0].value]]);

  writeFileSync(join(site.dir, 'firmware.json'), recipeOf({ imex: '2' }));
  await site.until(await reinstate(), 'Completed');
  expect([away, ...others].map(({ software }) => software.imex)).toEqual(fourTimes('2'));
});

linuxTest(
  'a remedy on a rank never stops the model, and brings the mesh back once it has stopped',
  async ({ onTestFinished }) => {
    const mesh = await servingMesh();
    const other = await startStack({
      sim: { racks: 1, tenancy: 0 },
      site: ({ sim }) => ({
        guards: [
          { kind: 'nico', evictionWipesHosts: true },
          { kind: 'mesh', config: mesh.host(0).spec.config, nodes: sim.rack('r1').trays.map(({ id }) => id) },
        ],
        checks: [check.config],
        remediation: { rules: [rules[0]], settle: '500ms' },
        safeguard: { grace: '500ms', onGraceExpiry: 'evict' },
      }),
    });
    onTestFinished(other.stop);
    const { trays } = other.sim.rack('r1');
    raise(other, trays[1]);
    await comesTo(other, trays[1], 'restart open');
    await other.until((await remediesOf(other, trays[1]))[0].maintenanceId.value, /the model on/);
    await sleep(2000);
    expect([alive(mesh), other.sim.mutations()]).toEqual([fourTimes(true), []]);

    await askModelToStop(mesh.client);
    await comesTo(other, trays[1], 'restart mended');
    expect(trays.map((tray) => doneTo(other.sim, tray))).toEqual(['', RESTART, '', '']);
    expect(await each(mesh, 'phase')).toEqual(fourTimes('armed'));
  },
);
