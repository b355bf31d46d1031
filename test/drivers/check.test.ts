import { chmodSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { expect, test, vi } from 'vitest';
import { readSiteFile } from '../../src/config/site-file.js';
import { createCheck, failuresIn } from '../../src/drivers/check.js';
import { openSite } from '../../src/server/open-site.js';
import { mnme } from '../support/cli.js';
import { scratchDir } from '../support/scratch.js';

const NODES = ['a', 'b'].map((id) => ({ id, kind: 'compute', activities: [] }));
const EXIT_1 = 'exited with code 1';
const verdict = (...nodes) => JSON.stringify({ nodes });
const [A_OK, B_OK, B_BAD] = [
  { id: 'a', ok: true },
  { id: 'b', ok: true },
  { id: 'b', ok: false, detail: 'slow' },
];
const INPUT = JSON.stringify({ operationId: 'op', nodes: NODES });
const NEVER = new AbortController().signal;

test.for([
  ['exit 0', 'all is well\n', undefined, {}],
  ['exit 0, and JSON of its own', '{"tests": 3}', undefined, {}],
  ['exit 1', 'starting\nno GPU\n', EXIT_1, { a: /code 1: no GPU$/, b: /no GPU/ }],
  ['a verdict, with exit 0', verdict(A_OK, B_BAD), undefined, { b: /^slow$/ }],
  ['a verdict, with exit 1', verdict(A_OK, B_BAD), EXIT_1, { b: /^slow$/ }],
  ['a verdict that leaves one out', verdict(A_OK), undefined, { b: /left this node out/ }],
  ['an empty verdict', verdict(), undefined, { a: /left/, b: /left/ }],
  ['a verdict among logs', `start\r\n${verdict(A_OK, B_BAD)}\r\ndone\r\n`, undefined, { b: /slow/ }],
  ['an indented verdict', `start\n${JSON.stringify({ nodes: [A_OK, B_BAD] }, null, 2)}`, undefined, { b: /slow/ }],
  ['a verdict for each node', `${verdict(A_OK)}\n${verdict(B_OK)}`, undefined, {}],
  ['a brace in a later log line', `${verdict(A_OK, B_OK)}\ndone {rc=0}\n`, undefined, {}],
  ['the same after an indented one', `${JSON.stringify({ nodes: [A_OK, B_OK] }, null, 2)}\ndone {rc=0}`, undefined, {}],
  ['an echo of the input', `got ${INPUT}\n${INPUT}\n`, undefined, {}],
  ['an echo, and then a verdict', `${INPUT}\n${verdict(A_OK, B_BAD)}`, undefined, { b: /slow/ }],
  [
    'a verdict in mid-line',
    `${verdict(A_OK, B_OK)}\n[1] ${verdict(B_BAD)}`,
    undefined,
    { a: /not JSON/, b: /not JSON/ },
  ],
  ['two verdicts on one node', verdict(A_OK, B_BAD, B_OK), undefined, { b: /slow/ }],
  ['ok as text', verdict(A_OK, { id: 'b', ok: 'false' }), undefined, { a: /wrong nodes\[1\].ok/, b: /wrong/ }],
  ['a verdict that is cut off', verdict(A_OK, B_OK).slice(0, -3), undefined, { a: /not JSON/, b: /not JSON/ }],
  ['a long detail', verdict(A_OK, { ...B_BAD, detail: 'x'.repeat(9999) }), undefined, { b: /^x{179}…$/ }],
])('%s', ([, output, failure, expected]) => {
  const notes = Object.entries(expected).map(([id, note]) => ({ id, note: expect.stringMatching(note) }));
  expect(failuresIn({ output, errors: '', failure }, NODES)).toEqual(notes);
});

const check = (run, timeoutMs = 60_000, env = process.env) => createCheck({ name: 'it', run, timeoutMs }, { env });

test('a check that hangs is killed with its children', async () => {
  const [{ note }] = await check(['sh', '-c', 'sleep 600 & echo $!; wait'], 1500).run('op', NODES, NEVER);
  const [, pid] = /did not finish within 1.5 seconds: (\d+)/.exec(note);
  await vi.waitFor(() => expect(() => process.kill(Number(pid), 0)).toThrow(/ESRCH/), 20_000);
});

test('a check that has passed is not held up by a child that it forgot', async () => {
  expect(await check(['sh', '-c', 'sleep 600 &']).run('op', NODES, NEVER)).toEqual([]);
});

test('a check that prints without end is stopped', async () => {
  expect((await check(['yes']).run('op', NODES, NEVER))[0].note).toMatch(/printed more than 16 MiB/);
});

function siteWith(checks) {
  const path = join(scratchDir(), 'site.yaml');
  const rms = { address: '127.0.0.1:1', insecure: true };
  const credentials = { bmc: { username: 'admin', passwordEnv: 'CHECK_TEST_PASSWORD' } };
  writeFileSync(path, JSON.stringify({ inventory: { file: resolve('examples/nodes.csv') }, rms, credentials, checks }));
  return path;
}

test("a check gets none of the site's secrets", async ({ onTestFinished }) => {
  vi.stubEnv('CHECK_TEST_PASSWORD', 'hunter2').stubEnv('CHECK_TEST_OTHER', 'plain');
  const run = ['sh', '-c', 'echo "[$CHECK_TEST_PASSWORD] [$CHECK_TEST_OTHER]"; exit 1'];
  const site = openSite(readSiteFile(siteWith([{ name: 'it', run }])));
  onTestFinished(() => (site.close(), void vi.unstubAllEnvs()));
  expect((await site.checks[0].run('op', NODES, NEVER))[0].note).toMatch(/\[\] \[plain\]$/);
});

test('the doctor says which checks cannot be run', async () => {
  const checks = [['sh'], ['./site.yaml'], ['./missing']].map((run, at) => ({ name: `c${at}`, run }));
  const { stdout } = await mnme(['doctor', '--site', siteWith(checks), '--json']);
  const findings = JSON.parse(stdout).findings.filter(({ check }) => check.startsWith('check '));
  expect(findings.map(({ status }) => status)).toEqual(['ok', 'failure', 'failure']);
});

test('the DCGM example fails the trays whose diagnostic fails or cannot be reached', async () => {
  const dir = scratchDir();
  const answers = `*" b "*) echo "| PCIe | Fail - GPU: 2 |" ;; *" c "*) echo "No route to host" >&2; exit 255 ;;`;
  writeFileSync(join(dir, 'ssh'), `#!/bin/sh\ncase "$*" in ${answers} esac\n`);
  chmodSync(join(dir, 'ssh'), 0o755);
  const example = check(['examples/checks/dcgm'], 60_000, { PATH: `${dir}:${process.env.PATH}` });
  const nodes = [...NODES, { id: 'c', kind: 'compute' }, { id: 's', kind: 'switch', hostname: 'c' }];
  expect(await example.run('op', nodes, NEVER)).toEqual([
    { id: 'b', note: 'PCIe Fail - GPU: 2' },
    { id: 'c', note: 'No route to host' },
  ]);
});
