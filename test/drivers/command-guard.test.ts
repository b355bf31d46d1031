import { copyFileSync, existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test, vi } from 'vitest';
import { readSiteFile } from '../../src/config/site-file.js';
import { openSite } from '../../src/server/open-site.js';
import { scratchDir } from '../support/scratch.js';

const nodes = [
  { id: 'r1-t1', kind: 'compute' as const, hostname: 'gpu-r1-01' },
  { id: '$(touch x); p1', kind: 'power_shelf' as const },
];

/** The example site, with `script` as its guard. */
function siteWith(script: string, settings = 'run: [./guard]') {
  const dir = scratchDir();
  writeFileSync(join(dir, 'site.yaml'), readFileSync('examples/site.yaml', 'utf8').replace('run: [./guard]', settings));
  writeFileSync(join(dir, 'guard'), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  const site = openSite(readSiteFile(join(dir, 'site.yaml')));
  onTestFinished(site.close);
  return { dir, guard: site.guards[0], read: (name: string) => readFileSync(join(dir, name), 'utf8') };
}
const answering = (...answers: object[]) => siteWith(`echo '${JSON.stringify({ nodes: answers })}'`).guard;

test('the program gets its arguments, the verb and every kind of node, in the site folder', async () => {
  const { guard, read } = siteWith('echo "$1|$2" >> calls; cat > input', 'run: [./guard, "$HOME *"]');
  const records = nodes.map((node) => ({ ...node, bmcIp: '192.0.2.11' }));
  for (const verb of ['guard', 'evict', 'release'] as const) await guard[verb]('op', records);
  expect(read('calls')).toBe('$HOME *|guard\n$HOME *|evict\n$HOME *|release\n');
  expect(JSON.parse(read('input'))).toEqual({ operationId: 'op', nodes });
});

test("the program has its own environment variables, but not mnme's secrets", async () => {
  vi.stubEnv('BMC_PASSWORD', 'hunter2').stubEnv('MNME_ANYTHING', 'hunter2').stubEnv('SCHEDULER_URL', 'kept');
  onTestFinished(() => void vi.unstubAllEnvs());
  const { guard, read } = siteWith('env > seen');
  await guard.guard('op', nodes);
  expect(read('seen')).toContain('SCHEDULER_URL=kept');
  expect(read('seen')).not.toContain('hunter2');
});

test('a node that is called guarded and has users is still draining', async () => {
  const guard = answering({ id: 'r1-t1', state: 'guarded', users: [{ id: 'job 7' }] });
  expect((await guard.status('op', nodes))[0]).toMatchObject({ state: 'draining', blocker: 'job 7' });
});

test('a node left out of the answer is serving, with unknown health', async () => {
  const guard = answering(
    { id: 'r1-t1', state: 'draining', blocker: 'job 4711', alerts: [{ id: 'Leak' }] },
    { id: 'not-asked', state: 'guarded' },
  );
  expect(await guard.status('op', nodes)).toEqual([
    {
      id: 'r1-t1',
      state: 'draining',
      marked: true,
      blocker: 'job 4711',
      alerts: [{ id: 'Leak', classifications: [] }],
    },
    {
      id: nodes[1].id,
      state: 'serving',
      marked: false,
      blocker: './guard status did not answer for this node',
      unanswered: './guard status did not answer for this node',
      alerts: [{ id: 'UnknownHealth', classifications: ['UnknownHealth'] }],
    },
  ]);
});

test('a forecast is read from the node, or worked out from its users', async () => {
  const users = [
    { id: 'job 1', owner: 'ada', startedAt: '2027-01-01T00:00:00Z', endsAt: '2027-01-02T00:00:00Z', gpus: 4 },
    { id: 'job 2', name: null, startedAt: '2027-01-01T06:00:00Z', endsAt: '2027-01-03T00:00:00Z' },
  ];
  const guard = answering(
    { id: 'r1-t1', state: 'serving', freeAt: '2027-01-01 12:00:00.5+02:00', busySince: '2027-01-01t00:00:00z' },
    { id: nodes[1].id, state: 'serving', freeAt: null, users, booked: '2027-01-03T00:00:00Z' },
  );
  const [first, third] = [Date.UTC(2027, 0, 1), Date.UTC(2027, 0, 3)];
  expect(await guard.status('op', nodes)).toMatchObject([
    { freeAt: Date.UTC(2027, 0, 1, 10, 0, 0, 500), busySince: first },
    { freeAt: third, busySince: first, booked: third, marked: false, blocker: 'job 2, job 1' },
  ]);
  await expect(
    answering({ id: 'r1-t1', state: 'serving', freeAt: '2027-01-01T12:00' }).status('op', nodes),
  ).rejects.toThrow('wrong nodes[0].freeAt: expected a time with its zone');
});

test('only a program that books is asked to, with the start in its input', async () => {
  expect(siteWith('').guard.book).toBeUndefined();
  const { guard, read } = siteWith('echo $1 > verb; cat > input', 'run: [./guard]\n    books: true');
  expect(await guard.book('op', nodes, Date.UTC(2027, 0, 1))).toEqual([]);
  expect(read('verb')).toBe('book\n');
  expect(JSON.parse(read('input'))).toEqual({ operationId: 'op', nodes, from: '2027-01-01T00:00:00.000Z' });
});

test('the program is not run for a caller that has been given up on', async () => {
  const { guard, dir } = siteWith('touch ran');
  await expect(guard.guard('op', nodes, () => Promise.reject(new Error('given up')))).rejects.toThrow('given up');
  expect(existsSync(join(dir, 'ran'))).toBe(false);
});

test('an answer that is wrong or contradicts itself is an error', async () => {
  await expect(answering({ id: 'r1-t1', state: 'idle' }).status('op', nodes)).rejects.toThrow('wrong nodes[0].state');
  const twice = answering({ id: 'r1-t1', state: 'serving' }, { id: 'r1-t1', state: 'guarded' });
  await expect(twice.status('op', nodes)).rejects.toThrow('answered twice for r1-t1');
});

test.each([
  ['echo "scheduler is\ndown" >&2; exit 3', './guard exited with code 3: scheduler is down'],
  ['kill -9 $$', './guard was ended by SIGKILL'],
  ['echo ok', './guard status printed "ok\\n", which is not JSON'],
  ['exec cat /dev/zero', './guard printed more than 64 MiB'],
])('%j fails with one line', async (script, message) => {
  await expect(siteWith(script).guard.status('op', nodes)).rejects.toThrow(message);
});

test('a missing program is named', async () => {
  await expect(siteWith('', 'run: [./absent]').guard.guard('op', nodes)).rejects.toThrow(
    './absent could not be started',
  );
});

test('a program that hangs is ended, with its children', async () => {
  const { guard, dir, read } = siteWith('sleep 600 & echo $! > child; wait');
  vi.useFakeTimers({ toFake: ['setTimeout'] });
  onTestFinished(() => void vi.useRealTimers());
  const outcome = guard.guard('op', nodes).catch((error) => error.message);
  while (!existsSync(join(dir, 'child')) || read('child') === '') await sleep(20);
  vi.advanceTimersByTime(30_000);
  vi.useRealTimers();

  expect(await outcome).toBe('./guard did not finish within 30 seconds');
  await expect.poll(() => isRunning(read('child').trim())).toBe(false);
});

function isRunning(pid: string) {
  try {
    // In a container, an orphan may never be reaped.
    return process.platform === 'linux'
      ? !readFileSync(`/proc/${pid}/stat`, 'utf8').includes(') Z ')
      : process.kill(Number(pid), 0);
  } catch {
    return false;
  }
}

test("the example guard waits for a user, and keeps each operation's mark apart", async () => {
  const { guard, dir } = siteWith('', `run: ["${process.execPath}", guard.mjs]`);
  copyFileSync('examples/guard', join(dir, 'guard.mjs'));
  const states = async (operation: string) => (await guard.status(operation, nodes)).map(({ state }) => state);
  mkdirSync(join(dir, '.mnme/busy'), { recursive: true });
  writeFileSync(join(dir, '.mnme/busy/r1-t1'), 'training');

  await guard.guard('a', nodes);
  await guard.guard('b', nodes);
  expect(await states('a')).toEqual(['draining', 'guarded']);
  expect((await guard.status('c', nodes))[0]).toMatchObject({ operations: ['a', 'b'], busySince: expect.any(Number) });
  rmSync(join(dir, '.mnme/busy/r1-t1'));
  await guard.release('a', nodes);
  expect([await states('a'), await states('b')]).toEqual([
    ['serving', 'serving'],
    ['guarded', 'guarded'],
  ]);
});
