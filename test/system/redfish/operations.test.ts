// Whole operations on a site with both updaters. Racks r1 and r2 are RMS's, and the trays of the others have BMCs.
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { parse } from 'yaml';
import { CONFIRMED_FOR_MS } from '../../../src/activities/current-run.js';
import { checkRecord } from '../../../src/sim/checker.js';
import { refusal } from '../../../src/sim/redfish/answers.js';
import { manifestFor } from '../../../src/sim/site.js';
import {
  authority,
  doneTo,
  historiesOf,
  install,
  packageIn,
  PASSWORD,
  redfishSite,
  SECRET,
  serveFolder,
} from '../../redfish/support.js';
import { nodeIn, power, reasonOf, scopeOf, stateOf } from '../../support/operator.js';
import { startStack } from '../../support/stack.js';

const BMC = { BMC: '2.0.0' };
const BIOS = { BIOS: '2.0.0' };
const TOKEN = 'download-password-for-tests';
const bmcs = new Map();
const retries = {};
let site, free;

beforeAll(async () => {
  const pace = { verifyTimeout: '8s' };
  site = await startStack({
    sim: { racks: 9, shape: { trays: 4, switches: 0, shelves: 0 }, durations: { flash: 100, activation: 50 } },
    site: async (parts) => ({
      ...(await redfishSite(parts, bmcs, ({ rack }) => rack !== 'r1' && (rack === 'r9' ? 'dell' : 'nvidia'), {
        ...pace,
        maxUploads: 2,
      })),
      rms: pace,
      secrets: { keys: [{ id: 'k', keyFile: 'key' }] },
    }),
  });
  writeFileSync(join(site.dir, 'key'), Buffer.alloc(32, 1).toString('base64'));
  free = site.sim.racks.slice(1).flatMap(({ trays }) => trays);
});
afterAll(async () => {
  const histories = await historiesOf(site.temporal).finally(site.stop);
  expect(histories).toContain('I was sent [hidden]');
  expect(histories).not.toMatch(SECRET);
  expect(histories).not.toContain(TOKEN);
  expect(checkRecord(site.sim.record, { retries })).toEqual([]);
});

const pack = (versions, activate) => packageIn(join(site.dir, 'images'), versions, activate);
const done = (node) => doneTo(site.sim, node);
const retry = (id) => ((retries[id] = 1), site.retry(id));
const setFreezes = (freezes) =>
  writeFileSync(site.siteFile, JSON.stringify({ ...parse(readFileSync(site.siteFile, 'utf8')), freezes }));
function nextServer() {
  const node = free.shift();
  return { node, bmc: bmcs.get(node.id) };
}

test.concurrent(
  'one operation updates and restarts nodes of both updaters, and a second finds nothing to do',
  async () => {
    const [{ node, bmc }, [tray]] = [nextServer(), site.sim.rack('r1').trays];
    const packages = [pack(BMC, 'bmc-reset'), pack(BIOS, 'power-cycle')];
    const both = install([], {
      firmwareVersion: JSON.stringify({ ...JSON.parse(manifestFor('2.0.0')), name: 'both', packages }),
    });
    const status = await site.until(await site.schedule([node, tray], [both, power]), 'Completed');
    expect([done(node), done(tray)]).toEqual([
      'firmware bmc-reset firmware power-off power-on power-off power-on',
      'firmware power-off power-on',
    ]);
    expect([bmc.versionOf('BMC'), bmc.versionOf('BIOS'), site.sim.firmwareOf(tray.id)]).toEqual([
      '2.0.0',
      '2.0.0',
      '2.0.0',
    ]);
    expect(JSON.stringify(nodeIn(status, node))).toMatch(/"1\.0\.0".*"2\.0\.0"/);

    const again = await site.until(await site.schedule(node, [install(packages)]), 'Completed');
    expect(site.sim.record.filter(({ operation }) => operation === again.id.value)).toEqual([]);
  },
);

test.concurrent.for([
  ['there is no such file', (_, one) => rmSync(join(site.dir, 'images', one.file))],
  ["is not the manifest's", (_, one) => (one.sha256 = 'a'.repeat(64))],
  ['MaxImageSizeBytes', (bmc) => (bmc.machine.tree['/redfish/v1/UpdateService'].MaxImageSizeBytes = 1)],
  ['no package for the model', (_, one) => (one.models = ['Another'])],
  ['has no part CPLD', (_, one) => (one.expect = { CPLD: '2' })],
  ['refuses the login', (bmc) => site.sim.changePassword(bmc.machine.node.id)],
  ['certificate has changed', async (bmc) => bmc.showCertificate(await authority.server(['127.0.0.1']))],
  ['cannot reach its BMC', (bmc) => bmc.close()],
])('"%s" shows in the plan, and ends the operation before any drain', async ([message, spoil]) => {
  const { node, bmc } = nextServer();
  const one = pack({ BMC: `2.0.${node.serial}` }, 'bmc-reset');
  await spoil(bmc, one);
  const { blockers } = await site.api.planMultiNodeMaintenance({
    request: { scope: scopeOf(node), activities: [install(one)] },
  });
  expect(blockers.join()).toContain(message);
  expect(reasonOf(await site.until(await site.schedule(node, [install(one)]), 'Failed'))).toContain(message);
  expect(site.sim.record.filter((event) => event.node === node.id)).toEqual([]);
  expect(site.sim.refusedLogins(node.id)).toBeLessThanOrEqual(1);
});

test.concurrent('a server that fails is held alone, and its error hides the password', async () => {
  const [good, bad] = [nextServer(), nextServer()];
  bad.bmc.intercept = () => refusal(400, 'Base.GeneralError', `I was sent ${PASSWORD}`);
  const id = await site.schedule([good.node, bad.node], [install(pack(BIOS, 'power-cycle'))]);
  expect(reasonOf(await site.until(id, 'Held'))).toMatch(/^1 node held.*upload BIOS-.*I was sent \[hidden\]/);
  expect([site.sim.marksOn(good.node.id), site.sim.marksOn(bad.node.id)]).toEqual([[], [id]]);
  bad.bmc.intercept = undefined;
  await retry(id);
  await site.until(id, 'Completed');
  expect([done(good.node), done(bad.node)]).toEqual(Array(2).fill('firmware power-off power-on'));
});

test.concurrent(
  'an abort lets a written image be activated, sends no other, and holds the half-updated server',
  async () => {
    const { node, bmc } = nextServer();
    const letGo = site.sim.holdJob(node.id);
    const id = await site.schedule(node, [install([pack(BIOS, 'power-cycle'), pack(BMC, 'bmc-reset')])]);
    await site.until(id, /the BMC to finish 1 node \(upload BIOS-/);
    await site.abort(id);
    letGo();
    expect(reasonOf(await site.until(id, 'Held'))).toMatch(/upload BMC-.*: the operation stopped first/);
    expect([done(node), bmc.versionOf('BIOS'), node.power]).toEqual(['firmware power-off power-on', '2.0.0', 'on']);
    await retry(id);
    await site.until(id, (now) => stateOf(now) !== 'Held' && site.sim.marksOn(node.id).length === 0);
    expect(done(node)).toBe('firmware power-off power-on firmware bmc-reset');
  },
);

test.concurrent('a user who comes back keeps the host from being powered off', async () => {
  const { node } = nextServer();
  const letGo = site.sim.holdJob(node.id);
  const id = await site.schedule(node, [install(pack(BIOS, 'power-cycle'))]);
  await expect.poll(() => done(node)).toBe('firmware');
  site.sim.tenantStays(node.id);
  letGo();
  await site.until(id, /^waiting for 1 node/);
  expect(done(node)).toBe('firmware');
  site.sim.tenantLeaves(node.id);
  await site.until(id, 'Completed');
  expect(done(node)).toBe('firmware power-off power-on');
});

test.concurrent(
  'a host that was left off is said to be, and a retry powers it on although its version matches',
  async () => {
    const { node, bmc } = nextServer();
    bmc.intercept = (kind, act) => (kind === 'power-on' ? refusal(400, 'Base.GeneralError', 'No.') : act());
    const id = await site.schedule(node, [install(pack({ 'HGX_FW_GPU_*': '2.0.0' }, 'aux-cycle'))]);
    expect(reasonOf(await site.until(id, 'Held'))).toMatch(
      /power on for .*, after the host was powered off: its BMC answers 400/,
    );
    expect([bmc.versionOf('HGX_FW_GPU_*'), node.power]).toEqual(['2.0.0', 'off']);
    bmc.intercept = undefined;
    await retry(id);
    await site.until(id, 'Completed');
    expect(done(node)).toBe('firmware power-off aux-cycle power-on');
  },
);

test.concurrent('a shutdown that the host ignores is held, and never forced', async () => {
  const { node, bmc } = nextServer();
  bmc.machine.ignores.add('power-off');
  const id = await site.schedule(node, [power]);
  expect(reasonOf(await site.until(id, 'Held'))).toContain('the BMC reported success, but its power is on');
  await site.forceRelease(id);
  await site.until(id, 'Failed');
  expect(done(node)).toBe('power-off');
});

test('a Dell that can only download gets the access token as its password, and the restart that its job waits for', async ({
  onTestFinished,
}) => {
  const [node] = site.sim.rack('r9').trays;
  const bmc = bmcs.get(node.id);
  delete bmc.machine.tree['/redfish/v1/UpdateService'].MultipartHttpPushUri;
  const { url, close } = await serveFolder(join(site.dir, 'images'));
  onTestFinished(close);
  const one = pack(BIOS, 'power-cycle');
  const work = install(
    { ...one, url: `${url}/${one.file}`, parameters: { Username: 'builder' } },
    { accessToken: TOKEN },
  );
  await site.until(await site.schedule(node, [work]), 'Completed');
  expect([done(node), bmc.versionOf('BIOS')]).toEqual(['firmware power-off power-on', '2.0.0']);
  expect(bmc.updates.taken).toMatchObject([{ parameters: { Username: 'builder', Password: TOKEN } }]);
});

test.for(['an abort', 'a pause', 'a freeze', "a user's return"])(
  'an upload that has had to queue is not sent after %s',
  async (event) => {
    const work = [install(pack(BMC, 'bmc-reset'))];
    const [{ node }, ...ahead] = [nextServer(), nextServer(), nextServer()];
    const stalled = [];
    for (const { bmc } of ahead)
      bmc.intercept = (kind, act) =>
        kind === 'firmware' ? new Promise((resolve) => stalled.push(() => resolve(act()))) : act();
    const first = await site.schedule(
      ahead.map((server) => server.node),
      work,
    );
    await expect.poll(() => stalled).toHaveLength(2);
    const id = await site.schedule(node, work);
    await site.until(id, /asking the BMC to start/);
    await sleep(CONFIRMED_FOR_MS + 1000);

    if (event === 'an abort') await site.abort(id);
    else if (event === 'a pause') await site.api.pauseSite({ reason: 'a test' });
    else if (event === 'a freeze')
      setFreezes([{ from: new Date(), to: new Date(Date.now() + 86_400_000), reason: 'stocktaking' }]);
    else site.sim.tenantStays(node.id);
    for (const proceed of stalled) proceed();
    await site.until(
      id,
      { 'an abort': 'Cancelled', 'a pause': /mnme resume/, 'a freeze': /stocktaking/ }[event] ?? /^waiting for 1 node/,
    );
    expect(done(node)).toBe('');
    if (event !== 'an abort') await site.abort(id);
    if (event === 'a freeze') setFreezes([]);
    if (event === 'a pause') await site.api.resumeSite({ reason: 'a test' });
    await Promise.all([site.until(id, 'Cancelled'), site.until(first, 'Completed')]);
  },
);
