import { appendFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { freePort } from '../../src/drivers/free-port.js';
import { manifestFor } from '../../src/sim/site.js';
import { mnme } from '../support/cli.js';
import { exampleSite, tray } from '../support/example-site.js';
import { power } from '../support/operator.js';
import { scratchDir } from '../support/scratch.js';
import { startStack, writeSiteFile } from '../support/stack.js';

let site;
beforeAll(async () => {
  site = await startStack({
    site({ dir }) {
      for (const version of ['2.0.0', 'bad']) writeFileSync(join(dir, `${version}.json`), manifestFor(version));
      return { ...exampleSite({ dir }), manifests: { firmware: '2.0.0.json' } };
    },
  });
  site.sim.badImage('bad');
});
afterAll(() => site?.stop());

const run = (line, ...more) =>
  mnme([...line.split(' '), ...more], { cwd: site.dir, env: { MNME_API: site.apiAddress } });
const json = async (line) => JSON.parse((await run(`${line} --json`)).stdout);

async function expectOneLine(result, code, pattern) {
  const { stderr, ...rest } = await result;
  expect(stderr).toMatch(new RegExp(`^(mnme|error): .*${pattern.source}.*\\n$`));
  expect(rest).toEqual({ code, stdout: '' });
}

describe.concurrent('the client commands', () => {
  test('take ids, host names and host lists', async () => {
    const { nodes } = await json('plan r2-t1 GPU-R3-01 gpu-r1-[01-02,04] --power');
    expect(nodes.map(({ node }) => node.id)).toEqual(['r1-t1', 'r1-t2', 'r1-t4', 'r2-t1', 'r3-t1']);
  });

  test('exit with 0 when the work is done, and a repeated token gives the same id', async () => {
    const line = 'schedule gpu-r1-01 --firmware default --token once --yes';
    const { code, stdout, stderr } = await run(`${line} --watch --json`);
    const last = JSON.parse(stdout.trim().split('\n').at(-1));
    expect([code, last.status.state, site.sim.firmwareOf('r1-t1')]).toEqual([0, 'Completed', '2.0.0']);
    expect(stderr).toContain(last.id.value);
    expect(await run(line)).toEqual({ code: 0, stdout: `${last.id.value}\n`, stderr: '' });
    expect((await run(`status ${last.id.value}`)).stdout).toMatch(/gpu-r1-01 .*1\.0\.0 -> 2\.0\.0/);
  });

  test('exit with 3 when it is held, and with 1 once it is forced free', async () => {
    const { code, stdout } = await run('schedule r2-t1 --firmware bad.json --yes --watch');
    expect(code).toBe(3);
    const [, id] = /mnme force-release ([\da-f-]{36})/.exec(stdout);
    expect((await run(`force-release ${id} --node gpu-r2-01 --reason replaced`)).code).toBe(0);
    await site.until(id, 'Failed');
    expect((await run(`watch ${id}`)).code).toBe(1);
  });

  test('exit with 4 when it is cancelled, and show hostile-looking text as text', async ({ expect }) => {
    const reason = '\u001b[2J\nfake line \u202e$(touch x)';
    const id = (await run('schedule r3-t1 --power --start 1d --yes')).stdout.trim();
    expect((await run(`cancel ${id} --reason`, reason)).code).toBe(0);
    const watched = await run(`watch ${id}`);
    expect(watched.code).toBe(4);
    await expect.poll(async () => (await site.api.listAuditEntries()).entries.map((e) => e.reason)).toContain(reason);
    const { stdout } = await run('audit');
    expect(stdout).toContain('\\u001b[2J\\u000afake line \\u202e$(touch x)');
    expect((stdout + watched.stdout).replaceAll('\n', '')).not.toMatch(/[\p{Cc}\u202e]/u);
    expect((await json('list --node gpu-r3-01 --state Cancelled')).maintenanceOperationIds).toEqual([{ value: id }]);
  });

  test.for([
    ['plan gpu-r1-[04-06] --power', /gpu-r1-05, gpu-r1-06/],
    ['plan r1-t1', /say what to do/],
    ['plan r1-t1 --firmware missing.json', /cannot read the manifest missing.json/],
    ['schedule r1-t1 --power --yes --firmware=', /--firmware.*must not be empty/],
    ['rollout resume 1 --max-failures 3', /does not take --max-failures/],
    ['schedule r1-t1 --power', /add --yes/],
    ['schedule r1-t1 --power --start soon', /Expected a duration/],
  ])('refuse "mnme %s" with 2', ([line, pattern]) => expectOneLine(run(line), 2, pattern));
});

describe('one clear line for', () => {
  const nowhere = async () => `127.0.0.1:${await freePort()}`;

  test('an unreachable API', async () => {
    await expectOneLine(run(`list --api ${await nowhere()}`), 5, /cannot reach the API at .*"mnme serve"/);
  });

  test('an unreachable Temporal', async () => {
    await expectOneLine(run(`serve --site site.yaml --temporal ${await nowhere()}`), 1, /cannot reach Temporal at/);
  });

  test('an unreachable NICo', async () => {
    const file = writeSiteFile(scratchDir(), { ...site.sim, nicoAddress: await nowhere() });
    await expectOneLine(run('nodes --site', file), 1, /cannot reach NICo at/);
  });

  test('an unreachable RMS', async () => {
    site.sim.stopRms();
    const { blockers } = await json('plan r4-t3 --power').finally(site.sim.startRms);
    expect(blockers).toEqual([expect.stringMatching(/^cannot reach RMS at 127[^\n]*$/)]);
  });

  test('a broken site file', async () => {
    const file = writeSiteFile(scratchDir(), site.sim, { safeguard: { grace: 4 } });
    await expectOneLine(run('serve --site', file), 1, /site.yaml:\d+: safeguard.grace: expected a duration/);
  });
});

describe('mnme doctor', () => {
  async function doctor(file, ...args) {
    const { code, stdout } = await run('doctor --json --site', file, ...args);
    const { findings } = JSON.parse(stdout);
    for (const { status, fix } of findings) expect(Boolean(fix)).toBe(status === 'warning' || status === 'failure');
    const those = (wanted) =>
      Object.fromEntries(
        findings.filter(({ status }) => status === wanted).map(({ check, detail }) => [check, detail]),
      );
    return { code, ok: those('ok'), warnings: those('warning'), failures: those('failure') };
  }
  const like = (pattern) => expect.stringMatching(pattern);

  test('passes a sound site, warns of short retention, and changes nothing', async () => {
    const before = site.sim.record.length;
    const { code, ok, warnings, failures } = await doctor('site.yaml', '--temporal', site.server.address);
    expect({ code, failures }).toEqual({ code: 0, failures: {} });
    expect(Object.keys(warnings)).toEqual(['secrets.keys', 'retention']);
    expect(ok).toMatchObject({
      inventory: '15 nodes in 4 racks',
      credentials: like(/the BMC of r1-t1 answers/),
      'guard command': 'knows 9 of 9 trays',
      'search attributes': 'all there',
      ledger: like(/0 held/),
    });
    expect(site.sim.record).toHaveLength(before);
  });

  test('reports every fault at once, and creates no namespace', async () => {
    const dir = scratchDir();
    const file = writeSiteFile(dir, site.sim, {
      ...exampleSite({ dir }),
      rms: { address: `127.0.0.1:${await freePort()}` },
      guards: [],
      credentials: { nvos: { username: 'admin', passwordEnv: 'NOT_SET' } },
      manifests: { firmware: 'nodes.csv' },
      secrets: { keys: [{ id: 'short', keyFile: 'password' }] },
      budget: { maxUnavailable: 2 },
      api: { tls: { ca: 'ca.pem', cert: 'api.pem', key: 'api.key' } },
    });
    const { code, warnings, failures } = await doctor(file, '--temporal', site.server.address, '--namespace', 'other');
    expect(code).toBe(1);
    expect(failures).toEqual({
      RMS: like(/cannot reach RMS/),
      credentials: like(/r1-s1.*NOT_SET/),
      'guard coverage': like(/no guard knows r1-t1 \(gpu-r1-01\)/),
      'manifests.firmware': like(/not JSON/),
      'secrets.keys': like(/"short" is not 32 bytes/),
      'api.tls': like(/cannot read .*ca.pem/),
    });
    expect(warnings).toEqual({
      budget: like(/domain d4/),
      'API access': like(/nobody/),
      namespace: like(/no namespace other/),
    });
    await expect(site.temporal.workflowService.describeNamespace({ namespace: 'other' })).rejects.toThrow(/not found/);
  });

  test('names the trays that a command guard leaves out', async () => {
    const dir = scratchDir();
    const answer = JSON.stringify({ nodes: [{ id: 'r1-t1', state: 'serving' }] });
    const guards = [{ kind: 'command', run: [process.execPath, '-p', `'${answer}'`] }];
    const { failures } = await doctor(writeSiteFile(dir, site.sim, { ...exampleSite({ dir }), guards }));
    expect(failures).toEqual({ 'guard command': like(/does not answer for r1-t2/) });
  });

  test('says where a site file is broken, and how to fix it', async () => {
    const file = writeSiteFile(scratchDir(), site.sim);
    appendFileSync(file, 'budgett: 1\n');
    const { code, stdout } = await run('doctor --site', file);
    expect(stdout).toMatch(/^failure +site file .*budgett: unknown key.*\n +fix: .*\n\n1 failure, 0 warnings\n$/);
    expect(code).toBe(1);
  });
});

describe.concurrent('for scripts and for typing', () => {
  test.for([
    ['plan nowhere --power', 2, 'NOT_FOUND'],
    ['plan r1-t1 --no-such-flag', 2, 'INVALID_ARGUMENT'],
    ['list --api 127.0.0.1:1', 5, 'UNAVAILABLE'],
  ])('"%s --json" ends with a line of JSON', async ([line, exitCode, code]) => {
    const { stderr } = await run(`${line} --json`);
    expect(JSON.parse(stderr.trim().split('\n').at(-1))).toEqual({
      error: { code, exitCode, message: expect.any(String) },
    });
  });

  test('an id may be cut short while only one begins so', async () => {
    const later = { startTime: new Date('2100-01-01'), reason: 'a\u009b\u202eb' };
    // The ids of these two tokens share their first four characters.
    const [one, other] = await Promise.all(
      ['t69', 't219'].map((idempotencyToken) => site.schedule(tray('r4-t3'), [power], { ...later, idempotencyToken })),
    );
    await expect
      .poll(async () => (await run('status', one.slice(0, 4))).stderr)
      .toContain([one, other].sort().join(', '));
    const { stdout } = await run('cancel --json', one.slice(0, 8));
    expect(JSON.parse(stdout)).toMatchObject({ id: { value: one }, status: { state: 'Cancelled' } });
    expect(stdout).toContain('a\\u009b\\u202eb');
    await site.cancel(other);
  });
});
