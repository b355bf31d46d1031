import { expect, test } from 'vitest';
import { describeDevice } from '../../src/drivers/updaters/rms/devices.js';
import { NodeInfo } from '../../src/gen/rms/rack_manager.js';
import { drivenSite, editedManifest, firmware, updaterFor } from '../sim/drivers.js';

const only = (map) => [...map.values()][0];
const jobAfter = async (rms, submitted) => only(await rms.jobs([only(await submitted).jobId]));
const statuses = (reading) => Object.fromEntries(reading.value.map(({ component, status }) => [component, status]));
const edited = (edit, more = {}) => firmware('2.0', { manifest: editedManifest('2.0', edit), ...more });

test.for([
  [
    'is listed twice',
    ({ HMC }) => (HMC.SubComponents = ['2.0', '2.1'].map((Version) => ({ Component: 'GPU', Version }))),
  ],
  ['has no version', ({ HMC }) => delete HMC.Version],
])('a part that %s is unverified, and the others are still compared', async ([, edit]) => {
  const { rms, trays } = await drivenSite();
  const reading = only(await rms.compareFirmware([trays[0]], edited(edit)));
  expect(statuses(reading)).toEqual({ BMC: 'mismatched', BIOS: 'mismatched', HMC: 'unverified' });
  const alone = only(await rms.compareFirmware([trays[0]], edited(edit, { components: ['HMC'] })));
  expect(statuses(alone)).toEqual({ HMC: 'unverified' });
});

test('each kind of node is sent only the components that it has', async () => {
  const { site, rms, trays, switches } = await drivenSite();
  const nodes = [trays[0], switches[0]];
  const image = firmware('2.0', { components: ['HMC', 'CPLD'] });
  await rms.applyFirmware(nodes, image);
  expect(nodes.map(({ id }) => site.node(id).flashed)).toEqual([{ HMC: '2.0' }, { CPLD: '2.0' }]);
  const readings = [...(await rms.compareFirmware(nodes, image)).values()];
  expect(readings.map(statuses)).toEqual([{ HMC: 'matched' }, { CPLD: 'matched' }]);
});

test('a node that has none of the components is not sent the empty filter, which means all', async () => {
  const { site, rms, shelves } = await drivenSite();
  const job = await jobAfter(rms, rms.applyFirmware([shelves[0]], firmware('2.0', { components: ['BMC'] })));
  expect([job.state, site.mutations()]).toEqual(['failed', []]);
});

test("the site's channel is the one that is flashed", async () => {
  const { site, trays } = await drivenSite();
  const image = edited(({ BMC }, parts) => parts.push({ ...BMC, Type: 'Dev', Version: '3.0' }));
  await updaterFor(site).applyFirmware([trays[0]], image);
  await updaterFor(site, { channel: 'dev' }).applyFirmware([trays[1]], image);
  expect([site.node(trays[0].id).flashed.BMC, site.node(trays[1].id).flashed]).toEqual(['2.0', { BMC: '3.0' }]);
});

test("a switch's host name is sent for its TLS", () => {
  const login = { ok: true, value: { username: 'a', password: 'b' } };
  const node = { id: 's', kind: 'switch', type: 'SWITCH_GB200_NVIDIA', hostIp: '192.0.2.1', hostname: 'nvsw-1' };
  const sent = NodeInfo.decode(NodeInfo.encode(describeDevice(node, { bmc: login, nvos: login })).finish());
  expect(sent.hostEndpoint.interface.hostName).toBe('nvsw-1');
});

test('a refused login is told from a device that is away', async () => {
  const { site, rms, trays, switches } = await drivenSite({ durations: { activation: 3_600_000 } });
  await rms.applyFirmware([trays[1]], firmware('2.0'));
  for (const { id } of [trays[0], switches[0]]) site.changePassword(id);
  const readings = [
    ...(await rms.compareFirmware(trays.slice(0, 2), firmware('2.0'))).values(),
    only(await rms.powerStates([trays[0]])),
    only(await rms.nvosVersions([switches[0]])),
  ];
  expect(readings.map(({ ok, loginRefused }) => [ok, loginRefused])).toEqual([
    [false, true],
    [false, undefined],
    [false, true],
    [false, true],
  ]);
  expect([trays[0], trays[1], switches[0]].map(({ id }) => site.refusedLogins(id))).toEqual([2, 0, 1]);
});

test('the simulator fails a manifest with no payload, though it compares it', async () => {
  const { site, rms, trays } = await drivenSite();
  const image = edited(({ BMC }) => delete BMC.Locations[0].Type);
  expect(only(await rms.compareFirmware([trays[0]], image)).ok).toBe(true);
  expect((await jobAfter(rms, rms.applyFirmware([trays[0]], image))).error).toMatch(/no eligible firmware payload/);
  expect(site.mutations()).toEqual([]);
});

test('the simulator takes a node back only by force', async () => {
  const { site, rms, trays } = await drivenSite();
  await rms.applyFirmware([trays[0]], firmware('2.0.10'));
  expect((await jobAfter(rms, rms.applyFirmware([trays[0]], firmware('2.0.9')))).error).toMatch(/older/);
  expect(site.firmwareOf(trays[0].id)).toBe('2.0.10');
  await rms.applyFirmware([trays[0]], firmware('2.0.9', { force: true }));
  expect(site.firmwareOf(trays[0].id)).toBe('2.0.9');
});

test('the simulator has an image that never boots, a switch that is silent at first, and a short answer', async () => {
  const { site, rms, inventory, trays, switches } = await drivenSite();
  const alerts = async () => (await inventory.health([trays[1]])).get(trays[1].id).map(({ id }) => id);
  site.neverBoots('2.0');
  expect(await jobAfter(rms, rms.applyFirmware([trays[1]], firmware('2.0')))).toMatchObject({ state: 'completed' });
  expect(await alerts()).toEqual(['HeartbeatTimeout']);
  await rms.applyFirmware([trays[1]], firmware('2.1'));
  expect(await alerts()).toEqual([]);

  site.unreadableUntilFlashed(switches[0].id);
  site.completeWithoutEffect(switches[0].id);
  expect(only(await rms.nvosVersions([switches[0]])).ok).toBe(false);
  await rms.applyNvos([switches[0]], firmware('2.0'));
  expect(only(await rms.nvosVersions([switches[0]]))).toEqual({ ok: true, value: '1.0.0' });

  site.leaveOutOfNextAnswer(trays[2].id);
  const answer = await rms.applyFirmware(trays.slice(2), firmware('2.1'));
  expect([...answer.values()].map(({ kind }) => kind)).toEqual(['unknown', 'started']);
  expect(site.firmwareOf(trays[2].id)).toBe('2.1');
});
