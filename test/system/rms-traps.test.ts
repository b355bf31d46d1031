// These faults strike whichever call comes next, so the tests run one at a time.
import { afterAll, afterEach, beforeAll, expect, test } from 'vitest';
import { createNicoInventory } from '../../src/drivers/inventory/nico.js';
import { createRmsUpdater } from '../../src/drivers/updaters/rms/updater.js';
import { checkRecord } from '../../src/sim/checker.js';
import { manifestFor } from '../../src/sim/site.js';
import { firmware, nmx, nodeIn, nvos, power, reasonOf } from '../support/operator.js';
import { startStack } from '../support/stack.js';

let site;
beforeAll(async () => {
  site = await startStack({ sim: { racks: 30 }, site: { rms: { unknownTimeout: '3s', verifyTimeout: '3s' } } });
});
afterEach(() => site.sim.heal());
afterAll(() => site.stop());

const flashing = /waiting for RMS to finish/;
const changes = (node) => site.sim.mutations(node.id).map(({ kind }) => kind);
const result = (status, node) => nodeIn(status, node).activities[0];

/** Each call of a whole operation, on a tray and a switch. */
const CALLS = [
  ...[
    'InsertMachineHealthReport',
    'FindInstanceByMachineID',
    'CompareFirmwareObject',
    'GetJobStatus',
    'BatchGetPowerState',
  ],
  ...['ApplyFirmwareObject', 'ApplySwitchSystemImage', 'BatchSetPowerState', 'RemoveMachineHealthReport'],
];

test('a lost reply to any call of an operation repeats no change and leaves no mark', async () => {
  const { trays, switches } = site.nextRack();
  for (const rpc of CALLS) site.sim.loseNextReply(rpc);
  await site.until(await site.schedule([trays[0], switches[0]], [firmware(), nvos(), power]), 'Completed');
  expect([changes(trays[0]), changes(switches[0])]).toEqual([
    ['firmware', 'power-off', 'power-on'],
    ['firmware', 'nvos'],
  ]);
  expect(checkRecord(site.sim.record)).toEqual([]);
});

test('a flash that may or may not have arrived is unknown, is not sent again, and is not released on failure', async () => {
  const [tray] = site.nextRack().trays;
  const calls = site.sim.calls('ApplyFirmwareObject');
  site.sim.failNextCalls('ApplyFirmwareObject');
  const id = await site.schedule(tray, [firmware(), power], { releaseOnFailure: true });
  expect(result(await site.until(id, 'Held'), tray).outcome).toBe('OUTCOME_UNKNOWN');
  expect([site.sim.calls('ApplyFirmwareObject') - calls, changes(tray), site.sim.marksOn(tray.id)]).toEqual([
    1,
    [],
    [id],
  ]);
  await site.retry(id);
  await site.until(id, 'Completed');
});

test('a forced flash of the same version can never be proved, so its lost reply is unknown', async () => {
  const [tray] = site.nextRack().trays;
  site.sim.loseNextReply('ApplyFirmwareObject');
  const id = await site.schedule(tray, [firmware('1.0.0', { forceUpdate: true })]);
  expect(result(await site.until(id, 'Held'), tray).error).toMatch(/can prove nothing/);
  expect(changes(tray)).toEqual(['firmware']);
});

test('a job that RMS forgets in a restart is recognised by its version', async () => {
  const [tray] = site.nextRack().trays;
  const letGo = site.sim.holdJob(tray.id);
  const id = await site.schedule(tray);
  await site.until(id, flashing);
  site.sim.restartRms();
  letGo();
  expect(result(await site.until(id, 'Completed'), tray).note).toMatch(/read-back proves/);
  expect(changes(tray)).toEqual(['firmware']);
});

test('a job that RMS cancels as it stops is unknown, and no shelf is flashed under it', async () => {
  const { trays, shelves } = site.nextRack();
  site.sim.holdJob(trays[0].id);
  const id = await site.schedule([trays[0], shelves[0]]);
  await site.until(id, flashing);
  site.sim.beginRmsShutdown();
  const status = await site.until(id, 'Held');
  expect([result(status, trays[0]).outcome, result(status, shelves[0]).note]).toEqual([
    'OUTCOME_UNKNOWN',
    `${trays[0].id} may still be flashing`,
  ]);
  expect(changes(shelves[0])).toEqual([]);
});

test('a completed job is not taken at its word, on a tray or a shelf', async () => {
  const [{ trays }, { shelves }] = [site.nextRack(), site.nextRack()];
  const check = async (node) => {
    site.sim.completeWithoutEffect(node.id);
    expect(result(await site.until(await site.schedule(node), 'Held'), node).error).toMatch(
      /RMS reported success, but .* is 1.0.0, not 2.0.0/,
    );
  };
  await Promise.all([trays[0], shelves[0]].map(check));
});

test('a component that RMS cannot read does not fail the node, and is named', async () => {
  const [tray] = site.nextRack().trays;
  const status = await site.until(
    await site.schedule(tray, [firmware('2.0.0', { components: ['BMC', 'CX7'] })]),
    'Completed',
  );
  expect(result(status, tray).note).toBe('not verified, as RMS cannot read the version of CX7');
});

test('a version that can be read only in part proves nothing after a lost reply', async () => {
  const [tray] = site.nextRack().trays;
  site.sim.loseNextReply('ApplyFirmwareObject');
  const status = await site.until(
    await site.schedule(tray, [firmware('2.0.0', { components: ['BMC', 'CX7'] })]),
    'Held',
  );
  expect(result(status, tray).outcome).toBe('OUTCOME_UNKNOWN');
});

test('a manifest that only RMS rejects is never sent for a flash, and holds nothing', async () => {
  const [tray] = site.nextRack().trays;
  const calls = site.sim.calls('ApplyFirmwareObject');
  const firmwareVersion = manifestFor('2.0.0')
    .replace('"Locations":', '"Places":')
    .replace('"Component":"BMC"', '"Component":"SSD"');
  expect(reasonOf(await site.until(await site.schedule(tray, [firmware('', { firmwareVersion })]), 'Failed'))).toMatch(
    /not a firmware manifest/,
  );
  expect([site.sim.calls('ApplyFirmwareObject') - calls, site.sim.marksOn(tray.id)]).toEqual([0, []]);
});

test('a shelf that already matches is not flashed again, though RMS would', async () => {
  const [shelf] = site.nextRack().shelves;
  await site.until(await site.schedule(shelf, [firmware('1.0.0')]), 'Completed');
  expect(changes(shelf)).toEqual([]);
});

test("someone else's job is polled, not knocked on, and is not taken for ours", async () => {
  const { trays } = site.nextRack();
  const login = () => ({ username: 'admin', password: 'x' });
  const stranger = createRmsUpdater({ address: site.sim.rmsAddress, credentials: { bmc: login } });
  const inventory = createNicoInventory({
    address: site.sim.nicoAddress,
    maxAgeMs: 0,
    types: { compute: 'COMPUTE_GB200_NVIDIA' },
  });
  const letGo = site.sim.holdJob(trays[1].id);
  await stranger.applyFirmware([(await inventory.topology()).nodes.get(trays[1].id)], {
    manifest: manifestFor('1.5.0'),
    components: [],
    force: false,
  });
  for (const driver of [stranger, inventory]) driver.close();

  const calls = site.sim.calls('ApplyFirmwareObject');
  const id = await site.schedule([trays[1], trays[3]]);
  await site.until(id, /waiting for someone else's job to leave 1 node/);
  letGo();
  await site.until(id, 'Completed');
  expect(site.sim.calls('ApplyFirmwareObject') - calls).toBe(2);
  expect([trays[1], trays[3]].map((tray) => site.sim.mutations(tray.id).map(({ version }) => version))).toEqual([
    ['1.5.0', '2.0.0'],
    ['2.0.0'],
  ]);
});

test('a lost fabric job is the one change that is sent again', async () => {
  const { switches } = site.nextRack();
  site.sim.failNextCalls('ConfigureScaleUpFabricManager');
  await site.until(await site.schedule(switches, [nmx]), 'Completed');
  expect(switches.map(changes)).toEqual([['fabric'], ['fabric']]);
});

test('an RMS that is away delays the start; one that goes away before any change fails it, with nothing held', async () => {
  const [tray] = site.nextRack().trays;
  site.sim.tenantStays(tray.id);
  site.sim.stopRms();
  const id = await site.schedule(tray);
  await site.until(id, /waiting to start: .*RMS/);
  expect(site.sim.marksOn(tray.id)).toEqual([]);
  site.sim.startRms();
  await site.until(id, /tenant/);

  site.sim.stopRms();
  site.sim.tenantLeaves(tray.id);
  expect(reasonOf(await site.until(id, 'Failed'))).toMatch(/could not start.*RMS/);
  expect(site.sim.marksOn(tray.id)).toEqual([]);
});
