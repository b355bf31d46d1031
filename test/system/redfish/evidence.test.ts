// What a BMC leaves unsaid is never taken for a yes.
import { describe, expect, onTestFinished, test } from 'vitest';
import { addMember, linkTo } from '../../../src/sim/redfish/tree.js';
import { oneBmc } from '../../redfish/one-bmc.js';
import { serveFolder } from '../../redfish/support.js';

const BMC = { BMC: '2.0.0' };
const BIOS = { BIOS: '2.0.0' };
const GPUS = { 'HGX_FW_GPU_*': '2.0.0' };
const UPDATES = '/redfish/v1/UpdateService';
const INVENTORY = `${UPDATES}/FirmwareInventory`;
const TASKS = '/redfish/v1/TaskService/Tasks';
const BUSY = { status: 429 };

const powerOff = async (site) => (await site.updater.setPower([site.node], 'off')).get('server').kind;
async function compare(site, ...packages) {
  const reading = (await site.updater.compareFirmware([site.node], site.firmwareOf(packages))).get('server');
  return reading.ok ? reading.value.map(({ component, status }) => `${component} ${status}`).join() : reading.error;
}

describe('an update that is running keeps the power on', () => {
  async function flashing(versions = BMC, parameters = {}) {
    const site = await oneBmc('nvidia');
    site.sim.holdJob('server');
    site.bmc.updates.begin({ versions, parameters });
    return site;
  }

  test.for([
    [`${TASKS}/0`, BUSY],
    [`${TASKS}/0`, { status: 400 }],
    [`${TASKS}/0`, { status: 200, body: '<html>Please wait</html>' }],
    [`${TASKS}/0`, { status: 200, body: {} }],
    [TASKS, BUSY],
    [TASKS, { status: 200, body: {} }],
    [TASKS, { status: 200, body: { Members: [], 'Members@odata.count': 1 } }],
    ['/redfish/v1/TaskService', BUSY],
  ])('when %s answers %j', async ([path, answer]) => {
    const site = await flashing();
    site.bmc.overrides.set(path, answer);
    expect(await powerOff(site)).toMatch(/not-started|busy/);
    expect(site.done()).toBe('firmware');
  });

  test("when the GPU tray's tasks are left out of the list", async () => {
    const site = await flashing(GPUS, { Targets: ['/redfish/v1/Chassis/HGX_Chassis_0'] });
    site.bmc.isTrayBusy = true;
    expect([await powerOff(site), site.done()]).toEqual(['not-started', 'firmware']);
  });

  test('when a task that was seen is no longer listed', async () => {
    const site = await flashing();
    expect(await powerOff(site)).toBe('busy');
    site.bmc.overrides.set(TASKS, { status: 200, body: { Members: [], 'Members@odata.count': 0 } });
    expect([await powerOff(site), site.done()]).toEqual(['busy', 'firmware']);
  });

  test('behind any number of later tasks', async () => {
    const site = await flashing();
    for (let count = 0; count < 200; count++) site.bmc.updates.addTask({ TaskState: 'Completed' });
    expect(await powerOff(site)).toBe('busy');
  });

  test("when HPE's update service is in a state that is not known", async () => {
    const site = await oneBmc('hpe');
    site.tree[UPDATES].Oem.Hpe.State = 'Staging';
    expect([await powerOff(site), site.done()]).toEqual(['busy', '']);
  });
});

test.for([404, 410])('a task that answers %i is absent', async (status) => {
  const site = await oneBmc('nvidia');
  site.bmc.updates.addTask({ TaskState: 'Running' });
  site.bmc.overrides.set(`${TASKS}/0`, { status });
  expect([await powerOff(site), site.done()]).toEqual(['done', 'power-off']);
});

test.for(['nvidia', 'supermicro'])('our own task on %s is not lost while it answers 429', async (shape) => {
  const site = await oneBmc(shape);
  site.sim.holdJob('server');
  const { sent, look } = await site.install(site.pack(BMC, 'bmc-reset'), { upTo: 'upload' });
  if (shape === 'supermicro') site.bmc.overrides.set(TASKS, { status: 404 });
  site.bmc.overrides.set(sent.jobId, BUSY);
  expect(await look()).toMatchObject({ stage: 'job', detail: expect.stringContaining('429') });
});

test('a chassis that answers 429 may still be copying the last image', async () => {
  const site = await oneBmc('nvidia');
  site.bmc.overrides.set('/redfish/v1/Chassis/ERoT_0', BUSY);
  expect([(await site.install(site.pack(BMC, 'bmc-reset'))).outcome, site.done()]).toEqual(['not-started', '']);
});

describe('a part that the inventory leaves out is not current', () => {
  test('if it is on a busy GPU tray', async () => {
    const site = await oneBmc('nvidia');
    site.tree[`${INVENTORY}/HGX_FW_GPU_1`].Version = '0.9.0';
    site.bmc.isTrayBusy = true;
    expect(await compare(site, site.pack({ '*': '1.0.0' }, 'none'))).toContain('429');
    expect(await compare(site, site.pack({ BMC: '1.0.0' }, 'none'))).toBe('BMC matched');
  });

  test('if it was there before', async () => {
    const site = await oneBmc('ami');
    const gpus = site.pack(GPUS, 'none');
    site.tree[`${INVENTORY}/HGX_FW_GPU_1`].Version = '2.0.0';
    const before = await compare(site, gpus);
    site.bmc.overrides.set(INVENTORY, { status: 200, body: { Members: [linkTo(`${INVENTORY}/HGX_FW_GPU_1`)] } });
    expect(await compare(site, gpus)).toBe(before);
    delete site.tree[`${INVENTORY}/HGX_FW_GPU_2`];
    expect(await compare(site, gpus)).toBe('HGX_FW_GPU_1 matched');
  });
});

test('a part that answers 429 is not flashed, as its version may be newer', async () => {
  const site = await oneBmc('dell');
  site.bmc.overrides.set(`${INVENTORY}/Installed-9-1.0.0__BIOS`, BUSY);
  expect(await site.plan(site.pack(BIOS, 'none'))).toEqual({ ok: false, error: expect.stringContaining('429') });
});

describe('only the image that runs counts', () => {
  const at = (id) => linkTo(`${INVENTORY}/${id}`);
  const add = ({ tree }, Id, Version, rest = {}) =>
    addMember(tree, tree[INVENTORY], { Id, Name: Id, Version, ...rest });
  const images = (active, ...others) => ({
    ActiveSoftwareImage: at(active),
    SoftwareImages: [active, ...others].map(at),
  });

  test.for([
    ['the manager', 'nvidia', 'Slot_B', 'BMC', (site) => (site.bmc.machine.manager.Links = images('BMC', 'Slot_B'))],
    [
      'a manager that lists no others',
      'nvidia',
      'Slot_B',
      'BMC',
      (site, spare) => {
        delete site.bmc.machine.manager.Links.SoftwareImages;
        spare.RelatedItem = [linkTo(site.bmc.machine.manager['@odata.id'])];
      },
    ],
    [
      'the BIOS',
      'ami',
      'BIOS2',
      'BIOS',
      (site) => {
        site.bmc.machine.system.Bios = linkTo('/redfish/v1/Systems/Host/Bios');
        site.tree['/redfish/v1/Systems/Host/Bios'] = { Links: images('BIOS', 'BIOS2') };
      },
    ],
    [
      "AMI's update service",
      'ami',
      'BMCImage1',
      'BMCImage2',
      (site) => {
        add(site, 'BMCImage2', '1.0.0');
        site.tree[UPDATES].Oem = { BMC: { DualImageConfigurations: { ActiveImage: '2' } } };
      },
    ],
  ])('as %s says, and it is sent', async ([, shape, spare, running, describe]) => {
    const site = await oneBmc(shape);
    describe(site, add(site, spare, '2.0.0'));
    const activate = running === 'BIOS' ? 'power-cycle' : 'bmc-reset';
    const one = site.pack({ [spare]: '2.0.0' }, activate, { writes: { [running]: '2.0.0' } });
    expect(await compare(site, one)).toBe(`${running} mismatched`);
    expect([(await site.install(one)).outcome, site.bmc.versionOf(running)]).toEqual(['succeeded', '2.0.0']);
  });

  test.for(['BMC', '*BMC'])('although it is called a backup, for %s', async (pattern) => {
    const site = await oneBmc('supermicro');
    site.tree[`${INVENTORY}/BMC`].Version = '2.0.0';
    site.bmc.machine.manager.Links = images('Backup_BMC', 'BMC');
    expect(await compare(site, site.pack({ [pattern]: '2.0.0' }, 'none'))).toBe('Backup_BMC mismatched');
  });

  test.for([{ Status: { State: 'StandbySpare' } }, { Active: false }])('beside one that says %j', async (says) => {
    const site = await oneBmc('ami');
    add(site, 'BMC2', '2.0.0', says);
    expect(await compare(site, site.pack({ 'BMC*': '1.0.0' }, 'none'))).toBe('BMC matched');
    expect(await compare(site, site.pack({ BMC2: '2.0.0' }, 'none'))).toContain('BMC2 is a spare image');
  });

  test.for(['Disabled', 'StandbyOffline', 'Updating'])('and one that is %s proves nothing', async (State) => {
    const site = await oneBmc('ami');
    site.tree[`${INVENTORY}/BIOS`].Status.State = State;
    expect(await compare(site, site.pack({ BIOS: '1.0.0' }, 'none'))).toBe('BIOS missing');
  });

  test('so a manifest cannot keep a spare at another version', async () => {
    const site = await oneBmc('supermicro');
    const packages = [site.pack(BMC, 'bmc-reset'), site.pack({ Backup_BMC: '1.5.0' }, 'none')];
    expect(await site.plan(packages)).toMatchObject({
      rejected: true,
      error: expect.stringContaining('Backup_BMC is a spare image'),
    });
  });
});

describe('a flash of the version that runs, which no version can prove,', () => {
  const SAME = { BMC: '1.0.0' };
  const LONG_AGO = 0;

  test.for([
    ['time alone', () => {}],
    ['a manager that answers 429', ({ bmc }) => bmc.overrides.set(bmc.machine.manager['@odata.id'], BUSY)],
    ['a manager that leaves its time out', ({ bmc }) => delete bmc.machine.manager.LastResetTime],
    ['an error of its own', ({ bmc }) => bmc.overrides.set(bmc.machine.manager['@odata.id'], { status: 500 })],
  ])('does not take %s for a restart', async ([, mislead]) => {
    const site = await oneBmc('ami');
    site.bmc.machine.ignores.add('bmc-reset');
    const { open, look } = await site.install(site.pack(SAME, 'bmc-reset'), { force: true, upTo: 'restart' });
    mislead(site);
    open.sentAt = LONG_AGO;
    expect((await look()).stage).toBe('verify');
    site.bmc.overrides.clear();
    expect((await look()).stage).toBe('verify');
  });

  test('does not take the last "Complete" of an HPE for its own', async () => {
    const site = await oneBmc('hpe');
    const { url, close } = await serveFolder(site.images);
    onTestFinished(close);
    const rom = site.pack({ 2: '1.0.0' }, 'power-cycle');
    const send = () => site.install({ ...rom, url: `${url}/${rom.file}` }, { force: true, upTo: 'upload' });
    site.tree[UPDATES].Oem.Hpe.State = 'Complete';
    site.bmc.intercept = () => ({ status: 200 });
    const ignored = await send();
    ignored.open.sentAt = LONG_AGO;
    expect((await ignored.look()).stage).toBe('lost');

    site.bmc.intercept = undefined;
    const letGo = site.sim.holdJob('server');
    const taken = await send();
    await expect.poll(async () => (await taken.look()).detail).toContain('Writing');
    letGo();
    expect((await taken.end()).outcome).toBe('succeeded');
  });
});

test('a system that names no model does not get only the packages that are for all', async () => {
  const site = await oneBmc('ami');
  delete site.bmc.machine.system.Model;
  const packages = [site.pack({ BMC: '1.0.0' }, 'none'), site.pack(BIOS, 'none', { models: ['SIM-A8'] })];
  expect(await compare(site, ...packages)).toContain('names no model');
});
