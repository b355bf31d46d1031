import { spawnSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { readSiteFile } from '../src/config/site-file.js';
import { updaterTimings } from '../src/config/updaters.js';
import { scratchDir } from './support/scratch.js';

const RMS = 'rms: { address: "127.0.0.1:8801", insecure: true }\n';
const LEAST = `inventory: { file: nodes.csv }\n${RMS}`;
const NICO = `inventory: { nico: { address: "127.0.0.1:1079", insecure: true } }\n${RMS}`;
const [MINUTE, HOUR] = [60_000, 3_600_000];

function saved(contents: string | Buffer) {
  const path = join(scratchDir(), 'site.yaml');
  writeFileSync(path, contents);
  return path;
}
const read = (contents: string | Buffer) => readSiteFile(saved(contents));

test('the example is read, with paths from its own folder', () => {
  expect(readSiteFile('examples/site.yaml')).toMatchObject({
    inventory: { file: resolve('examples/nodes.csv') },
    rms: { address: '127.0.0.1:8801', tls: undefined, pollIntervalMs: 1000 },
    guards: [{ kind: 'command', run: ['./guard'] }],
    safeguard: { graceMs: 4 * HOUR, onGraceExpiry: 'fail' },
    budget: { maxUnavailable: { percent: 50 } },
  });
});

test('what is left out, or left empty, has its default', () => {
  const { folder, ...site } = read(`${NICO}budget:\nguards:\n`);
  const types = {
    compute: 'COMPUTE_GB200_NVIDIA',
    switch: 'SWITCH_GB200_NVIDIA',
    power_shelf: 'POWERSHELF_GB200_LITEON',
  };
  expect(site).toEqual({
    inventory: { nico: { address: '127.0.0.1:1079', maxAgeMs: MINUTE, types } },
    checks: [],
    health: [],
    installers: [],
    rms: {
      address: '127.0.0.1:8801',
      pollIntervalMs: 10_000,
      jobTimeoutMs: 6 * HOUR,
      unknownTimeoutMs: HOUR,
      verifyTimeoutMs: 15 * MINUTE,
    },
    credentials: {},
    guards: [],
    safeguard: {
      drain: 'now',
      graceMs: 4 * HOUR,
      onGraceExpiry: 'fail',
      pollIntervalMs: 10_000,
      evictionTimeoutMs: 30 * MINUTE,
      returnTimeoutMs: 30 * MINUTE,
    },
    budget: { per: [] },
    windows: [],
    freezes: [],
    breaker: { failuresInARow: 3 },
    admission: { livenessIntervalMs: 30_000 },
    manifests: {},
    gpusPerTray: 4,
    notify: [],
    secrets: { keys: [] },
    api: { viewers: [], admins: [], bypass: [] },
    temporal: {},
    store: {},
    secretVariables: [],
  });
});

test('durations, counts, and a file from Windows or a web page', () => {
  const text = `\ufeff${LEAST}safeguard:\n  grace:\u00a01h 30m\n  returnTimeout: 1.5 days\nbudget: { maxUnavailable: 18 }\n`;
  expect(read(Buffer.from(text.replaceAll('\n', '\r\n'), 'utf16le'))).toMatchObject({
    safeguard: { graceMs: 90 * MINUTE, returnTimeoutMs: 36 * HOUR },
    budget: { maxUnavailable: { count: 18 } },
  });
});

test.each([
  [`${LEAST}safeguard:\n  garce: 4h`, ':4: safeguard.garce: unknown key; expected keys among grace, onGraceExpiry'],
  [`${LEAST}safeguard:\n  grace: 4`, ':4: safeguard.grace: expected a duration with its unit'],
  [`${LEAST}safeguard: { grace: "4" }`, ':3: safeguard.grace: expected a duration with its unit'],
  [`${LEAST}safeguard: { grace: 1M }`, ':3: safeguard.grace: expected a duration with its unit'],
  [`${LEAST}safeguard: { grace: -4h }`, ':3: safeguard.grace: expected a duration with its unit'],
  [
    `${LEAST}health: [{ kind: alertmanager, url: 'http://alerts.example.com', nodeLabel: n, tokenEnv: T }]`,
    ':3: health[0]: expected a url that begins with https://',
  ],
  [
    `${LEAST}health: [{ kind: alertmanager, url: 'https://a.example.com', nodeLabel: n, tokenEnv: T, tokenFile: t }]`,
    ':3: health[0]: expected either tokenEnv or tokenFile',
  ],
  [`${LEAST}safeguard: { pollInterval: 0s }`, ':3: safeguard.pollInterval: expected a duration from 10ms to 1h'],
  [`${LEAST}budget: { maxUnavailable: 0.5 }`, ':3: budget.maxUnavailable: expected a number of trays'],
  [`${LEAST}budget: { maxUnavailable: 101% }`, ':3: budget.maxUnavailable: expected a number of trays'],
  [`${LEAST}budget:\n  maxUnavailable:`, ':4: budget.maxUnavailable: expected a number of trays'],
  [`${LEAST}guards:\n  - kind: slurm\n  - kind: pbs`, ':5: guards[1].kind: expected a guard whose kind is command'],
  [`${LEAST}guards:\n  - kind: command`, ':4: guards[0].run: missing; expected a list of the program'],
  [`${LEAST}guards: [{ kind: nico }]`, ':3: guards[0]: expected inventory.nico'],
  [
    `${NICO}guards: [{ kind: nico }]\nsafeguard: { onGraceExpiry: evict }`,
    ':3: guards[0]: expected evictionWipesHosts',
  ],
  [`${LEAST}credentials: { bmc: { username: a } }`, ':3: credentials.bmc: expected either passwordEnv or passwordFile'],
  [`${LEAST}secrets: { keys: [{ id: a, keyEnv: A }, { id: a, keyEnv: B }] }`, ':3: secrets.keys: expected a different'],
  [`${LEAST}api: { admins: [ops] }`, ':3: api.admins[0]: expected user:NAME for a user of this host, or api.tls'],
  ...['user: ann', '"user: ann"', 'User:ann', '"user:"', 'user:#ann', 'user:#01'].map((name) => [
    `${LEAST}api: { admins: [user:bob, user:#7, ${name}] }`,
    ':3: api.admins[2]: expected user:NAME or user:#UID',
  ]),
  [`${LEAST}temporal: { tls: { cert: a.pem } }`, ':3: temporal.tls: expected both cert and key'],
  [LEAST.replace(', insecure: true', ''), ':2: rms: expected either tls'],
  [LEAST.replace('true', 'true, tls: { ca: a, cert: b, key: c }'), ':2: rms: expected either tls'],
  [LEAST.replace('127.0.0.1:8801', 'https://127.0.0.1'), ':2: rms.address: expected HOST:PORT'],
  [`inventory: {}\n${RMS}`, ':1: inventory: expected either file or nico'],
  [LEAST + RMS, ':3: not valid YAML: Map keys must be unique'],
  [`${LEAST}---\nbudget: {}`, ':3: not valid YAML'],
  ['', ':1: inventory: missing'],
  ['inventory: { file: nodes.csv }\nguards: [{ kind: slurm }]', ':1: rms: missing'],
  [`guards: [{ kind: slurm }, { kind: mesh, config: a, nodes: [a, b, c, d] }]`, ':1: inventory: missing'],
  ['- a list', ':1: the file: expected keys among inventory, rms'],
])('a fault names its file, line and key (%#)', (contents, message) => {
  const path = saved(contents);
  expect(() => readSiteFile(path)).toThrow(path + message);
});

test("eviction in NICo is allowed with the guard's own opt-in", () => {
  const site = read(`${NICO}guards: [{ kind: nico, evictionWipesHosts: true }]\nsafeguard: { onGraceExpiry: evict }`);
  expect(site.guards).toEqual([{ kind: 'nico', evictionWipesHosts: true }]);
});

test.each(['password: hunter2', 'password: "hunter2', 'passwordEnv: hunter2!'])('%s is not echoed', (line) => {
  const path = saved(`${LEAST}credentials:\n  bmc:\n    username: a\n    ${line}`);
  expect(() => readSiteFile(path)).toThrow(/^(?!.*hunter2).*site\.yaml:6/s);
});

test('secrets are read when they are needed, and anew each time', () => {
  onTestFinished(() => void vi.unstubAllEnvs());
  const { folder, credentials, secrets, temporal, secretVariables } = read(`${LEAST}
credentials: { bmc: { username: admin, passwordEnv: TEST_BMC }, nvos: { username: admin, passwordFile: nvos } }
secrets: { keys: [{ id: one, keyEnv: TEST_KEY }] }
temporal: { apiKeyEnv: TEST_API_KEY }`);
  expect(secretVariables).toEqual(['TEST_BMC', 'TEST_KEY', 'TEST_API_KEY']);
  expect(credentials.bmc).toThrow('the BMC password is missing: set the environment variable TEST_BMC');
  expect(credentials.nvos).toThrow('cannot read the NVOS password');

  const key = randomBytes(32);
  vi.stubEnv('TEST_BMC', 'b').stubEnv('TEST_KEY', key.toString('base64')).stubEnv('TEST_API_KEY', 't');
  writeFileSync(join(folder, 'nvos'), ' n \r\n');
  expect([credentials.bmc?.().password, credentials.nvos?.().password, temporal.apiKey?.()]).toEqual(['b', ' n ', 't']);
  expect(secrets.keys[0].key()).toEqual(key);

  vi.stubEnv('TEST_KEY', key.toString('hex'));
  expect(secrets.keys[0].key).toThrow('the encryption key "one" is not 32 bytes in base64');
});

test.each(['docs/site-file.md', 'docs/guards.md'])('every site file in %s is valid', (page) => {
  const blocks = [...readFileSync(page, 'utf8').matchAll(/```yaml\n(.*?)```/gs)].map(([, block]) => block);
  expect(blocks).not.toEqual([]);
  for (const block of blocks) read(block.includes('inventory:') ? block : NICO + block);
});

test('mnme nodes needs no password and no server, and says in one line what is wrong', () => {
  const nodes = (...args: string[]) =>
    spawnSync(process.execPath, ['dist/cli/main.js', 'nodes', '--site', ...args], { encoding: 'utf8', env: {} });
  expect(JSON.parse(nodes('examples/site.yaml', '--json').stdout).nodes).toHaveLength(15);
  expect(nodes('examples/site.yaml').stdout).toMatch(/^r4-t1 +compute +r4 +d4 +gpu-r4-01 +192\.0\.2\.41 +loop-a$/m);

  const { status, stdout, stderr } = nodes(saved(LEAST));
  expect([status, stdout]).toEqual([1, '']);
  expect(stderr).toMatch(/^mnme: inventory .*nodes\.csv: ENOENT.*\n$/);
});

test.for([
  [{ rms: { pollIntervalMs: 10_000 } }, 10_000],
  [{ rms: { pollIntervalMs: 10_000 }, redfish: { pace: {} } }, 2000],
  [{ rms: { pollIntervalMs: 500 }, redfish: { pace: { pollIntervalMs: 5000 } } }, 500],
])('with %j, jobs are polled every %i ms', ([settings, ms]) => {
  expect(updaterTimings(settings).rmsPollMs).toBe(ms);
});
