// What each vendor's BMC needs, beyond the standard, for an update to finish.
import { describe, expect, onTestFinished, test } from 'vitest';
import { refusal } from '../../../src/sim/redfish/answers.js';
import { oneBmc } from '../../redfish/one-bmc.js';
import { serveFolder } from '../../redfish/support.js';

const BMC = { BMC: '2.0.0' };
const BIOS = { BIOS: '2.0.0' };
const GPUS = { 'HGX_FW_GPU_*': '2.0.0' };
const UPDATES = '/redfish/v1/UpdateService';
const SUCCEEDED = { outcome: 'succeeded' };
const rejection = (words) => ({ ok: false, rejected: true, error: expect.stringContaining(words) });

test.for(['nvidia', 'ami'])('an old task that is Aborted blocks nothing on %s', async (shape) => {
  const site = await oneBmc(shape);
  site.bmc.updates.addTask({ TaskState: 'Aborted' });
  expect(await site.install(site.pack(BIOS, 'power-cycle'))).toMatchObject(SUCCEEDED);
});

test('a task in a state that nobody knows refuses the plan, as it would block the work', async () => {
  const site = await oneBmc('nvidia');
  site.bmc.updates.addTask({ TaskState: 'Dormant' });
  expect(await site.plan(site.pack(BIOS, 'power-cycle'))).toEqual(rejection('task 0 is Dormant'));
});

describe("AMI's setting for force", () => {
  const OLDER = { BIOS: '0.9.0' };
  const optionsOf = (site) => site.tree[UPDATES].HttpPushUriOptions;

  test('lets a forced update go back, and is then as it was found', async () => {
    const site = await oneBmc('ami', { durations: { flash: 40 } });
    expect(await site.install(site.pack(OLDER, 'power-cycle'), { force: true })).toMatchObject(SUCCEEDED);
    expect([site.bmc.versionOf('BIOS'), optionsOf(site).ForceUpdate]).toEqual(['0.9.0', false]);
    expect(site.bmc.updates.taken[0].parameters).not.toHaveProperty('ForceUpdate');
  });

  test('forces no update that was not, if it was left on', async () => {
    const site = await oneBmc('ami');
    optionsOf(site).ForceUpdate = true;
    expect(await site.install(site.pack(OLDER, 'power-cycle'))).toMatchObject({ outcome: 'failed' });
    expect([site.bmc.versionOf('BIOS'), optionsOf(site).ForceUpdate]).toEqual(['1.0.0', true]);
  });

  test.for([
    ['fails', (site, act) => (site.sim.failOnce('server', 'firmware'), act())],
    ['is refused', () => refusal(400, 'Base.GeneralError', 'No.')],
    ['never arrives', () => undefined],
  ])('is undone when the upload %s', async ([, answer]) => {
    const site = await oneBmc('ami');
    let during;
    site.bmc.intercept = (_, act) => ((during = optionsOf(site).ForceUpdate), answer(site, act));
    const { open, look } = await site.install(site.pack(OLDER, 'power-cycle'), { force: true, upTo: 'upload' });
    open.sentAt = 0;
    await expect.poll(async () => (open.stage && (await look()), optionsOf(site).ForceUpdate)).toBe(false);
    expect(during).toBe(true);
  });

  test('that does not take keeps the image from being sent', async () => {
    const site = await oneBmc('ami');
    site.bmc.overrides.set(UPDATES, { status: 200, body: site.tree[UPDATES] });
    const { outcome, detail } = await site.install(site.pack(OLDER, 'power-cycle'), { force: true });
    expect([outcome, detail, site.done()]).toEqual(['refused', expect.stringContaining('ForceUpdate'), '']);
  });
});

describe("a GPU tray's image", () => {
  test.for([
    ['ami', 'power-cycle', {}, [`${UPDATES}/FirmwareInventory/HGX_0`]],
    ['ami', 'power-cycle', { oemParameters: { ImageType: 'PLDM', Platform: 'HGX' } }, undefined],
    ['nvidia', 'aux-cycle', {}, ['/redfish/v1/Chassis/HGX_Chassis_0']],
  ])('on %s by %s with %j goes to %j', async ([shape, activate, rest, targets]) => {
    const site = await oneBmc(shape);
    expect(await site.install(site.pack(GPUS, activate, rest))).toMatchObject(SUCCEEDED);
    expect([site.bmc.versionOf('HGX_*'), site.bmc.updates.taken[0].parameters.Targets]).toEqual(['2.0.0', targets]);
  });

  test('goes to the targets of its package, which the plan looks for', async () => {
    const site = await oneBmc('nvidia');
    const targets = [1, 2].map((number) => `${UPDATES}/FirmwareInventory/HGX_FW_GPU_${number}`);
    const wrong = site.pack(GPUS, 'aux-cycle', { targets: ['/redfish/v1/Chassis/HGX_0'] });
    expect(await site.plan(wrong)).toEqual(rejection('has no target /redfish/v1/Chassis/HGX_0'));
    expect(await site.install({ ...wrong, targets })).toMatchObject(SUCCEEDED);
    expect(site.bmc.updates.taken[0].parameters.Targets).toEqual(targets);
  });
});

test("NVIDIA's system, which names no model, has that of its chassis", async () => {
  const site = await oneBmc('nvidia');
  expect(site.bmc.machine.system).not.toHaveProperty('Model');
  expect(await site.install(site.pack(BMC, 'bmc-reset', { models: ['SIM-N4'] }))).toMatchObject(SUCCEEDED);
});

test("a package's own Oem parameters are added to those that keep a Supermicro's accounts", async () => {
  const site = await oneBmc('supermicro');
  const parameters = { Oem: { Supermicro: { BMC: { BackupBMC: true, PreserveSdr: false } } } };
  await site.install(site.pack(BMC, 'bmc-reset', { parameters }), { upTo: 'restart' });
  expect(site.bmc.updates.taken[0].parameters.Oem.Supermicro.BMC).toEqual({
    BackupBMC: true,
    PreserveCfg: true,
    PreserveSdr: false,
    PreserveSsl: true,
  });
});

test('a Supermicro that lists nothing for a moment gets no image without those parameters', async () => {
  const site = await oneBmc('supermicro');
  const one = site.pack(BMC, 'bmc-reset');
  const [upload] = (await site.plan(one)).value.steps;
  site.bmc.overrides.set(`${UPDATES}/FirmwareInventory`, { status: 200, body: { Members: [] } });
  for (const id of ['BMC', 'Backup_BMC']) site.bmc.overrides.set(`${UPDATES}/FirmwareInventory/${id}`, { status: 404 });
  expect([(await site.send(one, upload)).sent.kind, site.done()]).toEqual(['not-started', '']);
});

describe('a Dell without multipart push, which parks its job until the host starts,', () => {
  async function oldDell(versions, activate) {
    const site = await oneBmc('dell');
    delete site.tree[UPDATES].MultipartHttpPushUri;
    const { url, close } = await serveFolder(site.images);
    onTestFinished(close);
    const one = site.pack(versions, activate);
    return { site, one: { ...one, url: `${url}/${one.file}` } };
  }

  test('is restarted', async () => {
    const { site, one } = await oldDell(BIOS, 'power-cycle');
    expect(await (await site.install(one, { upTo: 'upload' })).look()).toMatchObject(SUCCEEDED);
    for (const step of (await site.plan(one)).value.steps.slice(1))
      expect(await (await site.send(one, step)).end()).toMatchObject(SUCCEEDED);
    expect([site.done(), site.bmc.versionOf('BIOS')]).toEqual(['firmware power-off power-on', '2.0.0']);
  });

  test('fails with its job, also where the versions would pass', async () => {
    const { site, one } = await oldDell({ BIOS: '1.0.0' }, 'power-cycle');
    site.sim.failOnce('server', 'firmware');
    expect(await site.install(one, { force: true })).toMatchObject({
      outcome: 'failed',
      detail: expect.stringContaining('rejected the image'),
    });
  });

  test('refuses the plan of a BIOS that would get no restart, and takes its own image without one', async () => {
    const { site, one } = await oldDell(BIOS, 'none');
    expect(await site.plan(one)).toEqual(rejection('needs "activate": "power-cycle"'));
    const own = await oldDell(BMC, 'none');
    expect(await own.site.install(own.one)).toMatchObject(SUCCEEDED);
  });

  test('says so in minutes if another part gets none', async () => {
    const { site, one } = await oldDell({ NIC: '2.0.0' }, 'none');
    site.tree[`${UPDATES}/FirmwareInventory/Installed-9-1.0.0__BIOS`].Id = 'Installed-9-1.0.0__NIC';
    const { open, look } = await site.install(one, { upTo: 'upload' });
    expect((await look()).stage).toBe('job');
    open.sentAt = 0;
    expect(await look()).toMatchObject({
      outcome: 'failed',
      detail: expect.stringContaining('when the host next starts'),
    });
  });
});
