import { spawn } from 'node:child_process';
import { chmodSync, readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { expect, test, vi } from 'vitest';
import { readSiteFile } from '../../src/config/site-file.js';
import { createCheck } from '../../src/drivers/check.js';
import { failuresIn } from '../../src/core/operation/verdicts.js';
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
  ['a pass, and then a crash', verdict(A_OK, B_OK), EXIT_1, { a: /code 1/, b: /code 1/ }],
  ['a verdict, and then a kill', verdict(A_OK, B_BAD), 'was ended by SIGKILL', { a: /SIGKILL/, b: /SIGKILL/ }],
  ['a verdict, and then its own timeout', verdict(A_OK, B_BAD), 'exited with code 124', { a: /124/, b: /124/ }],
  ...Object.entries({
    Python: "{'nodes': [{'id': 'a', 'ok': True}, {'id': 'b', 'ok': False}]}",
    'Python, with only a pass': "{'nodes': [{'id': 'a', 'ok': True}]}",
    Node: "{\n  nodes: [ { id: 'b', ok: false } ]\n}",
    Ruby: '{:nodes=>[{:id=>"b", :ok=>false}]}',
    Go: '{"Nodes":[{"ID":"b","OK":false}]}',
    YAML: 'nodes:\n- id: b\n  ok: false\n',
    'a shell that ate the quotes': '{nodes: [{id: b, ok: false}]}',
    "Ansible's debug": `ok: [b] => ${JSON.stringify({ msg: verdict(B_BAD) })}`,
    'a bare list': JSON.stringify([A_OK, B_BAD]),
    'a bare answer': JSON.stringify(A_OK),
    'a bare no': '{"ok": false}',
  }).map(([name, output]) => [`a verdict from ${name}`, output, undefined, { a: /a verdict/, b: /a verdict/ }]),
  ...Object.entries({
    Ansible: 'ok: [a]\nok: [b] => {"msg": "fine"}\nPLAY RECAP\na : ok=2 changed=0 failed=0\n',
    'a list of hosts': 'nodes: [a, b]\nnodes:\n- a\n- b\nok: all\n',
    "Python's echo of the input": `${INPUT.replaceAll('"', "'")}\nok: [a]\na : ok=1\n`,
    "a web service's answer": '{"ok":true,"channel":"ops"}',
  }).map(([name, output]) => [`no verdict from ${name}`, output, undefined, {}]),
  ['a long detail', verdict(A_OK, { ...B_BAD, detail: 'x'.repeat(9999) }), undefined, { b: /^x{179}…$/ }],
])('%s', ([, output, failure, expected]) => {
  const notes = Object.entries(expected).map(([id, note]) => ({ id, note: expect.stringMatching(note) }));
  const code = failure ? /code (\d+)/.exec(failure)?.[1] : 0;
  expect(failuresIn({ output, errors: '', failure, exitCode: code && Number(code) }, NODES)).toEqual(notes);
});

test('a verdict on standard error passes nobody', () => {
  expect(failuresIn({ output: '', errors: verdict(A_OK, B_BAD), exitCode: 0 }, NODES)).toHaveLength(2);
});

const check = (run, timeoutMs = 60_000, env = process.env) => createCheck({ name: 'it', run, timeoutMs }, { env });

test('a check that hangs is killed with its children', async () => {
  const [{ note }] = await check(['sh', '-c', 'sleep 600 & echo $!; wait'], 1500).run('op', NODES, NEVER);
  const [, pid] = /did not finish within 1.5 seconds: (\d+)/.exec(note);
  await vi.waitFor(() => expect(() => process.kill(Number(pid), 0)).toThrow(/ESRCH/), 20_000);
});

test('a check that passes its first round and then hangs fails every node', async () => {
  const hangs = check(['sh', '-c', 'echo "$0"; sleep 600', verdict(A_OK, B_OK)], 1000);
  expect((await hangs.run('op', NODES, NEVER)).map(({ id }) => id)).toEqual(['a', 'b']);
});

/** An orphan that has been killed may stay a zombie. */
function isAlive(pid) {
  try {
    return !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));
  } catch {
    return false;
  }
}

test.for([
  ['killed', 'SIGKILL', 600_000],
  ['frozen until the timeout', 'SIGSTOP', 4000],
])('nothing of a check outlives a worker that is %s', async ([, signal, timeoutMs], { onTestFinished }) => {
  const file = join(scratchDir(), 'pids');
  // `timeout` leaves the process group, and `setsid` the session.
  const script = 'timeout 600 sleep 600 & a=$!; setsid sleep 600 & echo $$ $a $! > "$0"; wait';
  const settings = JSON.stringify({ name: 'it', run: ['sh', '-c', script, file], timeoutMs });
  const code = `(it) => it.createCheck(${settings}, { env: process.env }).run('op', [])`;
  const worker = spawn(process.execPath, ['-e', `import('./dist/drivers/check.js').then(${code})`]);
  onTestFinished(() => void worker.kill('SIGKILL'));
  const pids = await vi.waitFor(() => /^(\d+) (\d+) (\d+)\n/.exec(readFileSync(file, 'utf8')).slice(1), 30_000);
  worker.kill(signal);
  await expect.poll(() => pids.filter(isAlive)).toEqual([]);
});

test('a child that a check leaves running ends with it', async () => {
  const [{ note }] = await check(['sh', '-c', 'sleep 600 >/dev/null 2>&1 & echo $!; exit 1']).run('op', NODES, NEVER);
  await expect.poll(() => isAlive(/: (\d+)/.exec(note)[1])).toBe(false);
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
  const answers = `*" b "*) echo "| PCIe | Fail - GPU: 2 |" ;; *" c "*) echo "No route to host" >&2; exit 255 ;; *" a "*) echo "| PCIe | Pass |" ;;`;
  writeFileSync(join(dir, 'ssh'), `#!/bin/sh\ncase "$*" in ${answers} esac\n`);
  chmodSync(join(dir, 'ssh'), 0o755);
  const example = check(['examples/checks/dcgm'], 60_000, { PATH: `${dir}:${process.env.PATH}` });
  const nodes = [
    ...NODES,
    { id: 'c', kind: 'compute' },
    { id: 'd', kind: 'compute' },
    { id: 's', kind: 'switch', hostname: 'c' },
  ];
  expect(await example.run('op', nodes, NEVER)).toEqual([
    { id: 'b', note: 'PCIe Fail - GPU: 2' },
    { id: 'c', note: 'No route to host' },
    { id: 'd', note: 'dcgmi reported no result' },
  ]);
});
