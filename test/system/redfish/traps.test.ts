// The ways in which BMCs mislead a client, each on a simulated BMC over HTTPS.
import { once } from 'node:events';
import { appendFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { refusal } from '../../../src/sim/redfish/answers.js';
import { oneBmc } from '../../redfish/one-bmc.js';
import { addBmc, authority, PASSWORD, serveFolder, TLS } from '../../redfish/support.js';
import { scratchDir } from '../../support/scratch.js';

const BMC = { BMC: '2.0.0' };
const BIOS = { BIOS: '2.0.0' };
const GPUS = { 'HGX_FW_GPU_*': '2.0.0' };
const SLOW = { durations: { flash: 40, activation: 40 } };
const SUCCEEDED = { outcome: 'succeeded' };
const UPDATES = '/redfish/v1/UpdateService';
const INVENTORY = `${UPDATES}/FirmwareInventory`;

describe('an update', () => {
  test.for([
    ['ami', BMC, 'bmc-reset', 'firmware bmc-reset'],
    ['ami', GPUS, 'power-cycle', 'firmware power-off power-on'],
    ['supermicro', BMC, 'bmc-reset', 'firmware bmc-reset'],
    ['nvidia', GPUS, 'aux-cycle', 'firmware power-off aux-cycle power-on'],
    ['dell', BMC, 'none', 'firmware'],
    ['dell', BIOS, 'none', 'firmware'],
  ])(
    'on %s of %j by %s outlasts the restart, with its silence, 503 and 401',
    async ([shape, versions, activate, done]) => {
      const site = await oneBmc(shape, SLOW);
      expect(await site.install(site.pack(versions, activate))).toMatchObject(SUCCEEDED);
      expect([site.done(), site.bmc.versionOf(Object.keys(versions)[0])]).toEqual([done, '2.0.0']);
      // Basic authentication leaves no session that a killed worker could leak.
      expect([site.bmc.logins.sessions.size, site.bmc.peakRequests]).toEqual([0, 1]);
    },
  );

  test('is downloaded by a BMC without multipart push, whose last "Complete" is not taken for ours', async () => {
    const site = await oneBmc('hpe');
    const { url, close } = await serveFolder(site.images);
    onTestFinished(close);
    const rom = site.pack({ 2: '2.0.0' }, 'power-cycle');
    expect((await site.plan(rom)).error).toMatch(/by HPE, has no multipart push.*give .* a url/);
    site.tree[UPDATES].Oem.Hpe.State = 'Complete';
    site.bmc.intercept = () => ({ status: 200 });
    const ignored = await site.install({ ...rom, url: `${url}/${rom.file}` }, { upTo: 'upload' });
    expect(await ignored.look()).toMatchObject({ stage: 'lost' });

    site.tree[UPDATES].Oem.Hpe.State = 'Idle';
    site.bmc.intercept = undefined;
    expect(await site.install({ ...rom, url: `${url}/${rom.file}` })).toMatchObject(SUCCEEDED);
    expect(site.done()).toBe('firmware power-off power-on');
  });

  test("that waits for the host's next start is activated, and not waited for", async () => {
    const site = await oneBmc('dell', SLOW);
    const parameters = { '@Redfish.OperationApplyTime': 'OnReset' };
    expect(await site.install(site.pack(BIOS, 'power-cycle', { parameters }))).toMatchObject(SUCCEEDED);
    expect([site.done(), site.bmc.versionOf('BIOS')]).toEqual(['firmware power-off power-on', '2.0.0']);
  });

  test("keeps a Supermicro's accounts and certificate, and sends a bare file name", async () => {
    const site = await oneBmc('supermicro');
    const one = site.pack(BMC, 'bmc-reset');
    symlinkSync('.', join(site.images, 'folder'));
    await site.install({ ...one, file: `folder/${one.file}` });
    const parameters = {
      Targets: ['/redfish/v1/Managers/1'],
      Oem: { Supermicro: { BMC: { PreserveCfg: true, PreserveSsl: true } } },
    };
    expect(site.bmc.updates.taken).toMatchObject([{ fileName: one.file, parameters }]);
  });

  test.for(['dell', 'ami', 'nvidia', 'supermicro'])(
    'that fails on %s is a failure, however its task puts it',
    async (shape) => {
      const site = await oneBmc(shape);
      site.sim.failOnce('server', 'firmware');
      expect(await site.install(site.pack(BIOS, 'power-cycle'))).toMatchObject({
        outcome: 'failed',
        detail: expect.stringContaining('rejected the image'),
      });
      expect(site.done()).toBe('firmware');
    },
  );

  test('whose task completes and changes nothing is no success', async () => {
    const site = await oneBmc('ami');
    site.sim.completeWithoutEffect('server');
    const { look } = await site.install(site.pack(BIOS, 'power-cycle'), { upTo: 'power on' });
    expect(await look()).toMatchObject({ stage: 'verify', detail: 'BIOS is 1.0.0, not 2.0.0' });
  });

  test('with an identical image is no failure, and is forced only on request', async () => {
    const site = await oneBmc('nvidia');
    const same = site.pack({ BIOS: '1.0.0' }, 'power-cycle');
    expect(await site.install(same)).toMatchObject(SUCCEEDED);
    expect(await site.install(same, { force: true })).toMatchObject(SUCCEEDED);
    expect(site.bmc.updates.taken.map(({ parameters }) => parameters.ForceUpdate)).toEqual([undefined, true]);
  });

  test('is not proved by a version that shows before the restart', async () => {
    const site = await oneBmc('ami');
    const one = site.pack(BMC, 'bmc-reset');
    const [upload, reset] = (await site.plan(one)).value.steps;
    await (await site.send(one, upload)).end();
    site.tree[`${INVENTORY}/BMC`].Version = '2.0.0';
    site.bmc.machine.ignores.add('bmc-reset');
    const { look } = await site.send(one, reset);
    expect(await look()).toMatchObject({ detail: 'the BMC has not restarted' });
    site.bmc.machine.restartBmc();
    expect(await look()).toMatchObject(SUCCEEDED);
  });
});

describe('a task', () => {
  test.for(['ami', 'nvidia', 'dell'])(
    'of %s is found again after a lost reply, among older ones and resets',
    async (shape) => {
      const site = await oneBmc(shape);
      site.bmc.updates.addTask({ TaskState: 'Exception' });
      const letGo = site.sim.holdJob('server');
      site.bmc.intercept = (_, act) =>
        void (act(), site.bmc.updates.addTask({ Name: 'Computer Reset', TaskState: 'Exception' }));
      const { sent, look, end } = await site.install(site.pack(BIOS, 'power-cycle'), { upTo: 'upload' });
      expect([sent.kind, (await look()).stage]).toEqual(['unknown', 'job']);
      letGo();
      expect([await end(), site.done()]).toEqual([SUCCEEDED, 'firmware']);
    },
  );

  test.for([
    ['nvidia', { stage: 'lost' }],
    ['dell', SUCCEEDED],
  ])('that has vanished from %s gives %j', async ([shape, expected]) => {
    const site = await oneBmc(shape);
    const { look } = await site.install(
      site.pack(BIOS, 'power-cycle', { parameters: { '@Redfish.OperationApplyTime': 'OnReset' } }),
      { upTo: 'upload' },
    );
    site.bmc.updates.forgetTasks();
    // It takes the number of the one that is gone.
    site.bmc.updates.addTask({ Name: 'Computer Reset', TaskState: 'Completed' });
    expect(await look()).toMatchObject(expected);
  });

  test.for(['nvidia', 'supermicro'])('of %s can be read twice, although its monitor cannot', async (shape) => {
    const site = await oneBmc(shape);
    site.sim.failOnce('server', 'firmware');
    const { open, look } = await site.install(site.pack(BIOS, 'power-cycle'), { upTo: 'upload' });
    expect((await look()).outcome).toBe('failed');
    open.stage = 'job';
    expect((await look()).outcome).toBe('failed');
  });
});

describe('a BMC that is busy', () => {
  test.for(['nvidia', 'ami'])('on %s gets no image and no power-off, whether or not a task shows it', async (shape) => {
    const site = await oneBmc(shape);
    const one = site.pack(BIOS, 'power-cycle');
    const [upload, off] = (await site.plan(one)).value.steps;
    site.sim.holdJob('server');
    site.bmc.updates.begin({ versions: BMC, parameters: {} });
    expect([(await site.send(one, upload)).sent.kind, (await site.send(one, off)).sent.kind]).toEqual(['busy', 'busy']);
    expect((await site.updater.setPower([site.node], 'off')).get('server').kind).toBe('busy');
    site.bmc.updates.forgetTasks();
    expect([(await site.send(one, upload)).sent.kind, site.done()]).toEqual(['not-started', 'firmware']);
  });

  test('copying the last image gets no other', async () => {
    const site = await oneBmc('nvidia');
    site.tree['/redfish/v1/Chassis/ERoT_0'].Oem.Nvidia.BackgroundCopyStatus = 'InProgress';
    expect(await site.install(site.pack(BMC, 'bmc-reset'))).toEqual({
      outcome: 'busy',
      detail: 'ERoT_0 is still copying the last image',
    });
  });
});

describe('power', () => {
  test('is read first, and no needless request is sent', async () => {
    const site = await oneBmc('dell');
    expect([(await site.updater.setPower([site.node], 'on')).get('server'), site.done()]).toEqual([
      { kind: 'done' },
      '',
    ]);
  });

  test('is read back, and a host that ignores its shutdown is not forced', async () => {
    const site = await oneBmc('ami');
    site.bmc.machine.ignores.add('power-off');
    const { look } = await site.install(site.pack(BIOS, 'power-cycle'), { upTo: 'power off' });
    expect([(await look()).detail, site.done()]).toEqual(["the host's power is on", 'firmware power-off']);
  });

  test('that is cut with no sign of it is not believed, although the connection was lost', async () => {
    const site = await oneBmc('nvidia');
    site.bmc.intercept = (kind, act) => (kind === 'aux-cycle' ? undefined : act());
    const { look } = await site.install(site.pack(GPUS, 'aux-cycle'), { upTo: 'cut' });
    expect(await look()).toMatchObject({ stage: 'lost' });
  });
});

test.for([
  ['there is no such file', (site, { file }) => rmSync(join(site.images, file))],
  ["which is not the manifest's", (site, { file }) => appendFileSync(join(site.images, file), 'x')],
  [
    'leads out of redfish.images',
    (site, one) => (symlinkSync(process.execPath, join(site.images, 'out')), (one.file = 'out')),
  ],
  ['MaxImageSizeBytes is 10', (site) => (site.tree[UPDATES].MaxImageSizeBytes = 10)],
  ['no package for the model SIM-N4', (_, one) => (one.models = ['Another'])],
  ['has no part CPLD', (_, one) => (one.expect = { CPLD: '2' })],
  ['BIOS is Absent', (site) => (site.tree[`${INVENTORY}/BIOS`].Status.State = 'Absent')],
  ["by NVIDIA, offers only its vendor's own upload form", (site) => delete site.tree[UPDATES].MultipartHttpPushUri],
  ['update service is switched off', (site) => (site.tree[UPDATES].ServiceEnabled = false)],
  [
    'no action that cuts standby power',
    (site, one) => ((one.activate = 'aux-cycle'), delete site.tree['/redfish/v1/Chassis/Box']),
  ],
  [
    'offers no GracefulRestart or ForceRestart of itself',
    (site, one) => ((one.activate = 'bmc-reset'), delete site.bmc.machine.manager.Actions['#Manager.Reset']),
  ],
  [
    'or the BMC a licence',
    (site) => site.bmc.overrides.set(INVENTORY, { status: 403, body: '<html>Not licensed</html>' }),
  ],
  [
    'wants it changed first',
    (site) => site.bmc.overrides.set(INVENTORY, refusal(403, 'Base.PasswordChangeRequired', '')),
  ],
  ['certificate has changed', async (site) => site.bmc.showCertificate(await authority.server(['127.0.0.1']))],
  ['certificate is not trusted', (site) => delete site.node.bmcSha256],
  ['more than 1000 members or 50 pages', (site) => (site.tree[INVENTORY]['Members@odata.nextLink'] = INVENTORY)],
])('the plan is refused with "%s", and nothing is sent', async ([message, spoil]) => {
  const site = await oneBmc('nvidia');
  const one = site.pack(BIOS, 'power-cycle');
  await spoil(site, one);
  expect(await site.plan(one)).toEqual({ ok: false, rejected: true, error: expect.stringContaining(message) });
  expect(site.done()).toBe('');
});

describe('the password', () => {
  test('is tried once, however many reads there are', async () => {
    const site = await oneBmc('supermicro');
    site.sim.changePassword('server');
    const readings = await Promise.all([site.power(), site.power(), site.plan(site.pack(BMC, 'none'))]);
    expect([...readings, await site.power()]).toMatchObject(Array(4).fill({ loginRefused: true }));
    expect(site.sim.refusedLogins('server')).toBe(1);
  });

  test('is not sent past a certificate that fails, and is past one that an authority vouches for', async () => {
    const ca = join(scratchDir(), 'ca.pem');
    writeFileSync(ca, TLS.ca);
    const site = await oneBmc('ami', { ca });
    const unpinned = { ...site.node, bmcSha256: undefined };
    expect(await site.power(unpinned)).toEqual({ ok: true, value: 'on' });
    site.sim.changePassword('server');
    site.bmc.showCertificate(await authority.server(['another.invalid']));
    expect([
      (await site.power(unpinned)).rejected,
      (await site.power()).rejected,
      site.sim.refusedLogins('server'),
    ]).toEqual([true, true, 0]);
  });

  test.for([
    ['a link', (site, there) => (site.tree['/redfish/v1'].UpdateService['@odata.id'] = `https://${there}${UPDATES}`)],
    [
      'a redirect',
      (site, there) => site.bmc.overrides.set(UPDATES, { status: 307, headers: { location: `//${there}/` } }),
    ],
    ['a push URI', (site, there) => (site.tree[UPDATES].MultipartHttpPushUri = `https://${there}/upload`)],
    [
      'a task',
      (site, there) =>
        (site.bmc.intercept = () => ({ status: 202, headers: { location: `https://${there}/Tasks/1` } })),
    ],
  ])('does not follow %s to another address', async ([, point]) => {
    let calls = 0;
    const other = createServer((socket) => (calls++, socket.destroy()));
    onTestFinished(() => void other.close());
    await once(other.listen(0, '127.0.0.1'), 'listening');
    const site = await oneBmc('ami');
    point(site, `127.0.0.1:${other.address().port}`);
    const error = await site.install(site.pack(BMC, 'none'), { upTo: 'upload' }).then(({ sent }) => sent.error, String);
    expect([error, calls]).toEqual([expect.stringContaining('points to another host'), 0]);
  });

  test('is hidden where a BMC quotes it', async () => {
    const site = await oneBmc('ami');
    site.bmc.intercept = () =>
      refusal(400, 'Base.GeneralError', `I was sent ${PASSWORD} and ${btoa(`root:${PASSWORD}`)}`);
    expect((await site.install(site.pack(BMC, 'none'))).detail).toBe(
      'its BMC answers 400: I was sent [hidden] and [hidden]',
    );
  });
});

describe('a reply', () => {
  test('is read loosely: pages, repeats, padding, case, nulls, and one item for a list', async () => {
    const site = await oneBmc('ami');
    const { tree } = site;
    const link = { '@odata.id': `${INVENTORY}/BIOS/` };
    tree['/page-2'] = { Members: [link, link, null, 7] };
    Object.assign(tree[INVENTORY], { Members: null, 'Members@odata.nextLink': '/page-2' });
    Object.assign(tree[`${INVENTORY}/BIOS`], { Version: ' 1.0A  ', Status: null, RelatedItem: 'none' });
    const one = site.pack({ BIOS: '1.0a' }, 'none');
    expect((await site.updater.compareFirmware([site.node], site.firmwareOf(one))).get('server').value).toMatchObject([
      { status: 'matched' },
    ]);
    site.bmc.intercept = () => ({
      status: 400,
      body: { error: { '@Message.ExtendedInfo': { Message: 'Not a list.' } } },
    });
    expect((await site.install(one)).detail).toContain('Not a list.');
  });

  test('has a limit on its size', async () => {
    const site = await oneBmc('ami');
    site.bmc.machine.system.Description = 'x'.repeat(5 * 2 ** 20);
    expect((await site.power()).error).toMatch(/no usable answer.*size/i);
  });
});

test('uploads in flight are bounded, and each asks for leave only when its turn has come', async () => {
  const site = await oneBmc('ami');
  const one = site.pack(BMC, 'bmc-reset');
  const [upload] = (await site.plan(one)).value.steps;
  const [waiting, asked] = [[], []];
  const sendings = ['a', 'b', 'c'].map(async (id) => {
    const bmc = await addBmc(site.sim, id, 'ami');
    bmc.intercept = (_, act) => new Promise((resolve) => waiting.push(() => resolve(act())));
    const leave = async () => void (asked.push(id) === 3 && (await Promise.reject(new Error('aborted meanwhile'))));
    return site.updater.steps.submit({ ...site.node, id, bmcPort: bmc.port }, site.firmwareOf(one), upload, leave);
  });
  await expect.poll(() => waiting).toHaveLength(2);
  expect(asked).toHaveLength(2);
  for (const proceed of waiting) proceed();
  expect((await Promise.all(sendings)).map(({ kind }) => kind).sort()).toEqual(['not-started', 'started', 'started']);
  expect(site.sim.mutations()).toHaveLength(2);
});

test('an image that changes after its check is not sent whole', async () => {
  const site = await oneBmc('ami');
  const one = site.pack(BMC, 'bmc-reset');
  const [upload] = (await site.plan(one)).value.steps;
  const tamper = async () => writeFileSync(join(site.images, one.file), '{"versions":{"BMC":"6.6.6"}}\n');
  const sent = await site.updater.steps.submit(site.node, site.firmwareOf(one), upload, tamper);
  expect([sent.kind, site.done()]).toEqual(['not-started', '']);
});
