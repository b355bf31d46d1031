// `mnme dev --site` on a host with other users. Each of them is a real process with that uid.
import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, chownSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { request } from 'undici';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { TASK_QUEUE } from '../../src/core/names.js';
import { connectTemporal } from '../../src/drivers/temporal.js';
import { Closers } from '../../src/server/closers.js';
import { startSimulatedSite } from '../../src/sim/site.js';
import { mnme } from '../support/cli.js';
import { canBeOthers, DAEMON, NAMELESS, NOBODY, otherUsers } from '../support/other-user.js';
import { ANY_PORTS, launch, serve } from '../support/running.js';
import { SMALL_RACK, writeSiteFile } from '../support/stack.js';

const closers = new Closers();
const READY = /Fleet page +(\S+)\nWeb UI +(\S+)\nAPI +(\S+)\nTemporal +(\S+)[^]*Ctrl-C/;
let dir, sim, as, site;

const writeRoles = (api) => writeSiteFile(dir, sim, { api, safeguard: { pollInterval: '500ms' } });

function folder(mode, uid = 0) {
  const path = mkdtempSync(join(dir, 'folder-'));
  chmodSync(path, mode);
  chownSync(path, uid, uid);
  return path;
}

/** Options that put a shell script in the place of one of the system's programs. */
function withProgram(name, script) {
  const bin = folder(0o755);
  writeFileSync(join(bin, name), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  return { env: { PATH: `${bin}:${process.env.PATH}` } };
}

async function startDev(data, options = {}, args = []) {
  const running = await launch(['dev', '--site', site, '--data', data, ...ANY_PORTS, ...args], READY, options);
  const [, page, ui, api, temporal] = running.found;
  return { ...running, data, page, ui, api, temporal };
}

async function clientOf({ temporal: address }) {
  const client = await connectTemporal({ address, namespace: 'default' });
  onTestFinished(() => client.connection.close());
  return client;
}

const exists = (client, id) =>
  client.workflow
    .getHandle(id)
    .describe()
    .then(
      () => true,
      (error) => (error.name === 'WorkflowNotFoundError' ? false : Promise.reject(error)),
    );

/** A program of this user's that starts workflows, on one connection to Temporal or through the Web UI. */
function visitor(uid, { temporal, ui }) {
  const script = `
    const { Client, Connection } = require('@temporalio/client');
    process.setgid(${uid}); process.setuid(${uid});
    const client = new Client({ connection: Connection.lazy({ address: '${temporal}' }) });
    const ways = {
      temporal: (workflowId) => client.workflow.start('any', { workflowId, taskQueue: 'none' }).then(() => 'OK'),
      ui: (id) => fetch('${ui}/api/v1/namespaces/default/workflows/' + id, {
        method: 'POST',
        headers: { origin: '${ui}', cookie: '_csrf=t', 'x-csrf-token': 't', 'content-type': 'application/json' },
        body: JSON.stringify({ workflowType: { name: 'any' }, taskQueue: { name: 'none' } }),
      }).then(async (answer) => answer.ok ? 'OK' : answer.status + ' ' + (await answer.text()).trim()),
    };
    readline.createInterface(process.stdin).on('line', (line) => {
      const [way, id] = line.split(' ');
      ways[way](id).catch((error) => (error.cause?.cause ?? error.cause ?? error).message).then(console.log);
    });`;
  const child = spawn(process.execPath, ['-e', script], { stdio: ['pipe', 'pipe', 'inherit'] });
  onTestFinished(() => void child.kill());
  const lines = createInterface(child.stdout);
  return async (way, id) => (child.stdin.write(`${way} ${id}\n`), (await once(lines, 'line'))[0]);
}

/** The server, its children, and all in the process groups that they lead. */
function familyOf(pid) {
  const rows = execFileSync('ps', ['-A', '-o', 'pid=,ppid=,pgid='], { encoding: 'utf8' }).trim().split('\n');
  const all = rows.map((row) => row.trim().split(/\s+/).map(Number));
  const children = all.filter(([, parent]) => parent === pid).map(([child]) => child);
  return [
    pid,
    ...all.filter(([one, , group]) => children.includes(one) || children.includes(group)).map(([one]) => one),
  ];
}

function aliveAmong(pids) {
  const rows = execFileSync('ps', ['-A', '-o', 'pid=,stat=,comm='], { encoding: 'utf8' }).split('\n');
  return rows.filter((row) => pids.includes(parseInt(row)) && !/^\s*\d+ Z/.test(row));
}

const audit = async ({ api }) =>
  (await mnme(['audit', '--json', '--api', api])).stdout
    .split('\n')
    .filter(Boolean)
    .map((line) => JSON.parse(line));

describe.runIf(canBeOthers)('on a host with other users', { timeout: 180_000 }, () => {
  beforeAll(async () => {
    dir = mkdtempSync(join(tmpdir(), 'mnme-test-'));
    closers.add(() => rmSync(dir, { recursive: true, force: true }));
    as = await otherUsers(dir);
    sim = await startSimulatedSite({ racks: 4, shape: SMALL_RACK, tenancy: 0 });
    closers.add(sim.close);
    site = writeRoles({});
  });
  afterAll(() => closers.close());

  describe('where root runs the server', () => {
    const ofDirectory = NAMELESS + 1;
    let dev;
    beforeAll(async () => {
      const directory = `[ "$3" = ${ofDirectory} ] && echo 'ann@corp:*:${ofDirectory}:1::/:' || exec /usr/bin/getent "$@"`;
      dev = await startDev(folder(0o777), withProgram('getent', directory));
    });
    afterAll(() => dev.stop('SIGINT'));
    const run = (uid, ...args) => mnme([...args, '--api', dev.api], as(uid));
    const giveRoles = (api) => (writeRoles(api), onTestFinished(() => void writeRoles({})));

    test('the user nobody may read and cannot power-cycle a rack, and root can', async () => {
      const order = ['schedule', '--rack', 'r3', '--power', '--yes'];
      const refused = await run(NOBODY, ...order);
      expect(refused.stderr).toMatch(/admin role, which the user nobody does not have.*"user:nobody" in api.admins/);
      expect(refused.code).not.toBe(0);
      expect(await run(NOBODY, 'plan', '--rack', 'r3', '--power')).toMatchObject({ code: 0 });
      expect(sim.mutations()).toEqual([]);
      expect(await audit(dev)).toEqual([]);

      expect(await run(0, ...order, '--watch')).toMatchObject({ code: 0 });
      expect(sim.mutations()).not.toEqual([]);
      await expect.poll(() => audit(dev)).toMatchObject([{ caller: 'user:root', verified: true }]);
    });

    test.for([
      [NOBODY, 'user:nobody'],
      [ofDirectory, 'user:ann@corp'],
      [NAMELESS, `user:#${NAMELESS}`],
    ])('uid %i may change things once the roles list %s, and the audit has that name', async ([uid, name]) => {
      const order = ['schedule', '--rack', 'r4', '--power', '--start', '1d', '--yes', '--reason', name];
      expect((await run(uid, ...order)).stderr).toContain(`list "${name}" in api.admins`);
      giveRoles({ admins: [name] });
      expect(await run(uid, ...order)).toMatchObject({ code: 0 });
      await expect.poll(() => audit(dev)).toContainEqual(expect.objectContaining({ caller: name, reason: name }));
    });

    test.for(['temporal', 'ui'])('%s takes work only from admins, by the roles of the moment', async (way) => {
      const [client, root, nobody] = [await clientOf(dev), visitor(0, dev), visitor(NOBODY, dev)];
      const refusal = /needs the admin role.*"user:nobody" in api.admins/;
      expect(await root(way, `${way}-root`)).toBe('OK');
      giveRoles({ viewers: ['user:nobody'] });
      expect(await nobody(way, `${way}-viewer`)).toMatch(refusal);
      writeRoles({ admins: ['user:nobody'] });
      // The SDK keeps the outcome of its first call.
      const admin = visitor(NOBODY, dev);
      expect(await admin(way, `${way}-admin`)).toBe('OK');
      writeRoles({});
      expect(await admin(way, `${way}-no-more`)).toMatch(refusal);
      const started = ['root', 'viewer', 'admin', 'no-more'].map((name) => exists(client, `${way}-${name}`));
      expect(await Promise.all(started)).toEqual([true, false, true, false]);
    });

    test('a worker of another account is told why it is refused, and works once it is listed', async () => {
      await expect(serve(site, dev.temporal, as(DAEMON))).rejects.toThrow('list "user:daemon" in api.admins');
      giveRoles({ admins: ['user:daemon'] });
      const worker = await serve(site, dev.temporal, as(DAEMON));
      onTestFinished(() => worker.stop());
      const client = await clientOf(dev);
      const asked = { namespace: 'default', taskQueue: { name: TASK_QUEUE } };
      const pollers = async () => (await client.workflowService.describeTaskQueue(asked)).pollers;
      await expect.poll(async () => (await pollers()).map(({ identity }) => parseInt(identity))).toContain(worker.pid);
    });

    test("the Web UI refuses another site's page in root's browser", async () => {
      const { host, port } = new URL(dev.ui);
      const ask = async (headers) => {
        const { statusCode, body } = await request(`${dev.ui}/api/v1/namespaces`, { headers });
        return (await body.dump(), statusCode);
      };
      for (const own of [host, 'localhost:9']) expect(await ask({ host: own, origin: `http://${own}` })).toBe(200);
      expect(await ask({ host: `other.example:${port}` })).toBe(403);
      for (const origin of ['http://other.example', 'http://127.0.0.1:9', 'null'])
        expect(await ask({ origin }), origin).toBe(403);
    });

    test('Temporal has no port on the host, and others can neither read nor replace its database', () => {
      const family = familyOf(dev.pid);
      const listening = execFileSync('ss', ['-Hltnp'], { encoding: 'utf8' }).split('\n');
      const ports = listening
        .filter((line) => family.some((pid) => line.includes(`pid=${pid},`)))
        .map((line) => line.split(/\s+/)[3]);
      expect(ports.sort()).toEqual([dev.api, dev.temporal, new URL(dev.ui).host, new URL(dev.page).host].sort());

      const may = (right, path) => spawnSync('test', [right, path], { uid: NOBODY, gid: NOBODY }).status === 0;
      const files = readdirSync(dev.data).filter((name) => name.startsWith('temporal.db'));
      expect(files).toContain('temporal.db-wal');
      expect(files.filter((name) => ['-r', '-w'].some((right) => may(right, join(dev.data, name))))).toEqual([]);
      expect([may('-r', dev.data), may('-w', dev.data)]).toEqual([true, false]);
    });

    test('no process outlives the server when it is killed', async () => {
      const family = familyOf(dev.pid);
      expect(aliveAmong(family).length).toBeGreaterThan(1);
      process.kill(dev.pid, 'SIGKILL');
      await expect.poll(() => aliveAmong(family)).toEqual([]);
    });
  });

  test('a server that is not root works for its own user and for root, and for no other', async ({ skip }) => {
    skip(spawnSync('unshare', ['-Urn', 'true'], { uid: DAEMON, gid: DAEMON }).status !== 0, 'no user namespaces');
    const data = folder(0o755, DAEMON);
    const dev = await startDev(data, as(DAEMON));
    onTestFinished(() => dev.stop('SIGINT'));
    const client = await clientOf(dev);
    for (const uid of [NOBODY, DAEMON, 0]) {
      const visit = visitor(uid, dev);
      const paused = await mnme(['pause', '--reason', 'a test', '--api', dev.api], as(uid));
      for (const way of ['temporal', 'ui']) await visit(way, `${way}-${uid}`);
      const done = [paused.code === 0, await exists(client, `temporal-${uid}`), await exists(client, `ui-${uid}`)];
      expect(done, `uid ${uid}`).toEqual(Array(3).fill(uid !== NOBODY));
      await mnme(['resume', '--api', dev.api]);
    }
  });

  test('where there is no namespace to be had, a real site needs --trust-local-users', async () => {
    const barred = withProgram('unshare', 'echo "unshare failed: Operation not permitted" >&2; exit 1');
    const refusal = /network namespace \(unshare failed: Operation not permitted\)[^]*--trust-local-users/;
    const data = folder(0o700);
    await expect(startDev(data, barred)).rejects.toThrow(refusal);
    expect((await mnme(['doctor', '--site', site], barred)).stdout).toMatch(refusal);

    const dev = await startDev(data, barred, ['--trust-local-users']);
    onTestFinished(() => dev.stop());
    expect(await visitor(NOBODY, dev)('temporal', 'trusted')).toBe('OK');
    expect((await mnme(['pause', '--reason', 'a test', '--api', dev.api], as(NOBODY))).stderr).toContain('admin role');
    const family = familyOf(dev.pid);
    process.kill(dev.pid, 'SIGKILL');
    await expect.poll(() => aliveAmong(family)).toEqual([]);
  });

  test('where the system cannot tell its users apart, nobody changes a real site unless all are trusted', async () => {
    const preload = join(folder(0o755), 'no-tables.cjs');
    writeFileSync(
      preload,
      `const files = require('fs').promises, { readFile } = files;
      files.readFile = (path, ...rest) => readFile(String(path).startsWith('/proc/net/') ? '/dev/null' : path, ...rest);
      require('module').syncBuiltinESMExports();`,
    );
    const blind = { node: [process.execPath, '--require', preload] };
    const data = folder(0o700);
    await expect(startDev(data, blind)).rejects.toThrow(/does not say which user.*--trust-local-users/);

    const dev = await startDev(data, blind, ['--trust-local-users']);
    onTestFinished(() => dev.stop());
    const server = await serve(site, dev.temporal, { ...blind, args: ['--role', 'api'] });
    onTestFinished(() => server.stop());
    const pause = (api) => mnme(['pause', '--reason', 'a test', '--api', api]);
    expect((await pause(server.address)).stderr).toMatch(/does not say which user.*api.tls/);
    expect(await mnme(['list', '--api', server.address])).toMatchObject({ code: 0 });
    expect(await pause(dev.api)).toMatchObject({ code: 0 });
    await expect.poll(() => audit(dev)).toContainEqual(expect.objectContaining({ caller: 'loopback' }));
  });

  test("a data folder that is another user's, or everybody's, is refused", async () => {
    await expect(startDev(folder(0o700, NOBODY))).rejects.toThrow(`belongs to uid ${NOBODY}`);
    await expect(startDev(folder(0o1777))).rejects.toThrow('is shared by all users');
    const planted = folder(0o777);
    execFileSync('touch', [join(planted, 'temporal.db')], { uid: NOBODY, gid: NOBODY });
    await expect(startDev(planted)).rejects.toThrow(`temporal.db belongs to uid ${NOBODY}`);
  });

  test('doctor says who may change things, and names a user whom the host does not know', async () => {
    onTestFinished(() => void writeRoles({}));
    const doctor = async (admins) => (await mnme(['doctor', '--site', writeRoles({ admins })])).stdout;
    expect(await doctor(['user:daemon'])).toMatch(/^ok +API access .*own user, root, user:daemon$/m);
    expect(await doctor(['user:deamon', 'user:#7'])).toMatch(/^warning +API access +this host has no user:deamon$/m);
  });
});
