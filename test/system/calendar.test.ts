// Windows, freezes, labels and budgets per group, on a site whose file is edited while it runs.
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, expect, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { mnme } from '../support/cli.js';
import { tray } from '../support/example-site.js';
import { firmware, power, reasonOf } from '../support/operator.js';
import { startStack } from '../support/stack.js';
import { edit, fileGuard, fileSite } from './file-site.js';

const HOUR = 3_600_000;
let site, guard;
beforeAll(async () => {
  site = await startStack({
    site({ dir }) {
      const overrides = fileSite(['only'], { budget: { per: [{ by: 'row', maxUnavailable: 2 }] } })({ dir });
      const rowOf = (line) => (line.startsWith('id') ? 'Row,Password' : `${/^r[12]/.test(line) ? 'A' : 'B'},hunter2`);
      edit(join(dir, 'nodes.csv'), (text) => text.replace(/^.+$/gm, (line) => `${line},${rowOf(line)}`));
      return overrides;
    },
  });
  guard = fileGuard(site.dir, 'only');
});
afterAll(() => site.stop());
afterEach(() => setCalendar({}));

const run = (...args) => mnme([...args, '--api', site.apiAddress]);
const setCalendar = ({ windows = [], freezes = [] }) =>
  edit(site.siteFile, (text) => stringify({ ...parse(text), windows, freezes }));
const clock = (hours) => new Date(Date.now() + hours * HOUR).toISOString().slice(11, 16);
const windowIn = (hours, row) => ({ from: clock(hours), to: clock(hours + 2), zone: 'UTC', where: row && { row } });
const freeze = (untilMs) => ({
  from: new Date(Date.now() - HOUR).toISOString(),
  to: new Date(untilMs).toISOString(),
  reason: 'launch',
});

test('a freeze in mid-drain gives the nodes back, and lifting it early lets the work go', async () => {
  const leave = guard.set('busy r1-t1');
  const id = await site.schedule(tray('r1-t1'));
  await site.until(id, /a job/);
  const end = Date.now() + 48 * HOUR;
  setCalendar({ freezes: [freeze(end)] });
  const { wait } = await site.until(id, /waiting for the calendar: the freeze "launch" ends/);
  leave();
  expect([wait.kind, Number(wait.deadline), guard.marksOn('r1-t1'), site.sim.mutations('r1-t1')]).toEqual([
    'freeze',
    end,
    0,
    [],
  ]);
  setCalendar({});
  await site.until(id, 'Completed');
});

test('work that has begun runs to its end in a freeze, and a retry waits for it', async () => {
  const letGo = site.sim.holdJob('r1-t2');
  site.sim.failOnce('r4-t3', 'firmware');
  const [begun, failed] = [await site.schedule(tray('r1-t2'), [firmware(), power]), await site.schedule(tray('r4-t3'))];
  await Promise.all([site.until(begun, /waiting for RMS/), site.until(failed, 'Held')]);
  setCalendar({ freezes: [freeze(Date.now() + HOUR)] });
  letGo();
  await site.until(begun, 'Completed');
  await expect(site.retry(failed)).rejects.toThrow(/freeze "launch"/);
  await site.forceRelease(failed);
});

test('a window holds back its own row, and a bypass passes it', async () => {
  setCalendar({ windows: [windowIn(6, 'a'), windowIn(-1, 'B')] });
  expect((await run('plan', 'r1-t3', '--power')).stdout).toMatch(
    /Blocked: waiting for the calendar: the window opens \w{3} \d\d:\d\d UTC/,
  );
  expect((await mnme(['doctor', '--site', site.siteFile])).stdout).toMatch(/^ok +window +row=a: the window opens/m);
  const waiting = await site.schedule(tray('r1-t3'));
  expect((await site.until(waiting, /window opens/)).wait.kind).toBe('window');
  await site.until(await site.schedule(tray('r3-t1')), 'Completed');
  expect(await run('schedule', 'r1-t3', '--power', '--ignore-windows', '--yes', '--watch')).toMatchObject({ code: 0 });
  expect(site.sim.firmwareOf('r1-t3')).toBe('1.0.0');
  await site.cancel(waiting);
});

test('a drain begins before its window, and the empty node waits for it', async () => {
  setCalendar({ windows: [windowIn(2)] });
  const leave = guard.set('busy r1-t4');
  const id = await site.schedule(tray('r1-t4'));
  await site.until(id, /a job/);
  leave();
  await site.until(id, /waiting for the calendar/);
  expect([guard.marksOn('r1-t4'), site.sim.mutations('r1-t4')]).toEqual([1, []]);
  setCalendar({ windows: [windowIn(-1)] });
  await site.until(id, 'Completed');
});

test.for([
  [{ windows: () => [windowIn(1, 'A'), windowIn(8, 'B')] }, ['r2-t1', 'r3-t1'], /never open at the same time/],
  [{ windows: () => [windowIn(1, 'Z')] }, ['r2-t1'], /windows\[0\].where.*no node has row=Z/],
  [{ windows: () => [] }, ['r4-t1', 'r4-t3'], /3 trays of row B, whose budget allows 2/],
  [{ windows: () => [] }, ['--where', 'rwo=A'], /no node has rwo=A; the columns are .*row/],
])('what could never run is refused by name (%#)', async ([{ windows }, nodes, message]) => {
  setCalendar({ windows: windows() });
  expect(await run('plan', ...nodes, '--power')).toMatchObject({ code: 2, stderr: expect.stringMatching(message) });
});

test("a row's budget holds back that row alone", async () => {
  const leaves = ['r1-t1', 'r1-t2'].map((id) => guard.set(`busy ${id}`));
  const first = await site.schedule(['r1-t1', 'r1-t2'].map(tray), [power]);
  await site.until(first, /a job/);
  const second = await site.schedule(tray('r2-t1'), [power]);
  expect(reasonOf(await site.until(second, /budget/))).toBe('waiting for budget: row A has 2 of 2 out');
  await site.until(await site.schedule(tray('r3-t1'), [power]), 'Completed');
  expect(site.sim.mutations('r2-t1')).toEqual([]);
  for (const leave of leaves) leave();
  await site.until(second, 'Completed');
});

test('labels choose nodes, and other columns stay unread', async () => {
  const { stdout } = await run('nodes', '--json', '--where', 'row=B', '--where', 'kind=switch');
  expect(JSON.parse(stdout).nodes).toMatchObject([{ id: 'r3-s1', labels: { row: 'B' } }]);
  expect(stdout).not.toContain('hunter2');
  const plan = JSON.parse(
    (
      await run(
        'plan',
        '--where',
        'rack=r1',
        '--where',
        'kind=compute',
        '--exclude',
        'gpu-r1-[01-02]',
        '--power',
        '--json',
      )
    ).stdout,
  );
  expect(plan.nodes.map(({ node }) => node.id)).toEqual(['r1-t3', 'r1-t4']);
});

test('a budget by a column that the inventory lacks is an error', async ({ onTestFinished }) => {
  onTestFinished(edit(site.siteFile, (text) => text.replace('by: row', 'by: rwo')));
  expect((await mnme(['nodes', '--site', site.siteFile])).stderr).toMatch(
    /names the column "rwo", and the header has only/,
  );
});
