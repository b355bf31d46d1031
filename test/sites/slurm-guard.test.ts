import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { expandHostList } from '../../src/core/site/hostlist.js';
import { createSlurmGuard } from '../../src/drivers/guards/slurm/index.js';
import { startSlurm, type Slurm } from './slurm.js';

const unused = expandHostList('gpu-[01-18]');
let slurm: Slurm;
let guard: ReturnType<typeof createSlurmGuard>;
beforeAll(async () => {
  slurm = await startSlurm(unused);
  // A login's own filter must not hide jobs from the guard.
  guard = createSlurmGuard({ conf: slurm.conf, env: { ...process.env, SQUEUE_USERS: 'nobody' } });
});
afterAll(() => slurm?.stop());

function newTray() {
  const name = unused.shift()!;
  const nodes = [{ id: `id-of-${name}`, kind: 'compute' as const, hostname: name }];
  return { name, nodes, report: async (operation = 'a') => (await guard.status(operation, nodes))[0] };
}
const update = (name: string, ...settings: string[]) =>
  slurm.run('scontrol', 'update', `nodename=${name}`, ...settings);

test('a tray is guarded only when its job has ended and completed, and then resumes', async () => {
  const { name, nodes, report } = newTray();
  const hold = join(slurm.dir, `hold-${name}`);
  writeFileSync(hold, '');
  onTestFinished(() => rmSync(hold, { force: true }));
  const job = await slurm.startJob(name);
  expect(await report()).toMatchObject({ state: 'serving', marked: false, blocker: `job ${job} of root`, alerts: [] });

  await guard.guard('a', nodes);
  await guard.guard('a', nodes);
  expect(await slurm.node(name)).toBe('draining|mnme v1: a');
  expect(await report()).toMatchObject({ state: 'draining', marked: true, otherMark: undefined });

  await slurm.run('scancel', job);
  expect(await report()).toMatchObject({ state: 'draining', blocker: `job ${job} of root (completing)` });
  rmSync(hold);
  await expect.poll(report).toMatchObject({ state: 'guarded', blocker: undefined });

  await guard.release('a', nodes);
  await guard.release('a', nodes);
  await expect.poll(() => slurm.node(name)).toBe('idle|none');
});

test('eviction requeues a job that spans nodes, and names one that forbids it', async () => {
  const [first, second, third] = [newTray(), newTray(), newTray()];
  const nodes = [...second.nodes, ...third.nodes];
  const wide = await slurm.startJob(`${first.name},${second.name}`, '--nodes=2');
  const stubborn = await slurm.startJob(third.name, '--no-requeue');
  await guard.evict('a', nodes);
  expect(await slurm.jobState(wide)).toBe('RUNNING');

  await guard.guard('a', nodes);
  await guard.evict('a', nodes);
  await guard.evict('a', nodes);

  await expect.poll(() => slurm.jobState(wide)).toBe('PENDING');
  await expect.poll(second.report).toMatchObject({ state: 'guarded' });
  expect(await slurm.jobState(stubborn)).toBe('RUNNING');
  expect((await third.report()).blocker).toBe(`job ${stubborn} of root (cannot be requeued)`);
});

test("eviction requeues one task of an array, and not the array's tasks on other nodes", async () => {
  const trays = [newTray(), newTray()];
  const others = `--exclude=${expandHostList('gpu-[01-17]').filter((name) => !trays.some((tray) => tray.name === name))}`;
  const array = await slurm.run('sbatch', '--parsable', '--array=1-2', '--exclusive', others, '--wrap=exec sleep 300');
  const running = async () =>
    (await slurm.run('squeue', '--noheader', `--jobs=${array}`, '--states=R', '--format=%A %N')).split('\n');
  await expect.poll(running).toHaveLength(2);

  // The task that has the array's own id.
  const tasks = await running();
  const { nodes, report } = trays.find(({ name }) => tasks.includes(`${array} ${name}`));
  await guard.guard('a', nodes);
  await guard.evict('a', nodes);
  await expect.poll(report).toMatchObject({ state: 'guarded' });
  expect(await running()).toEqual(tasks.filter((task) => !task.startsWith(`${array} `)));
  await slurm.run('scancel', array);
});

test('a node that Slurm is about to reboot is not guarded', async () => {
  const { name, nodes, report } = newTray();
  await guard.guard('a', nodes);
  await slurm.run('scontrol', 'reboot', name);
  expect(await report()).toMatchObject({ state: 'draining', blocker: 'a reboot that Slurm has pending' });
});

test('a suspended job still blocks, though its node looks idle', async () => {
  const { name, nodes, report } = newTray();
  const job = await slurm.startJob(name);
  await slurm.run('scontrol', 'suspend', job);
  await guard.guard('a', nodes);
  expect(await report()).toMatchObject({ state: 'draining', blocker: `job ${job} of root` });
  await slurm.run('scontrol', 'resume', job);
});

test("a person's earlier drain guards the node, and is left as it was found", async () => {
  const { name, nodes, report } = newTray();
  await update(name, 'state=drain', 'reason=bad DIMM [slot 3] State=IDLE');

  await guard.guard('a', nodes);
  const otherMark = 'drained by someone else: bad DIMM [slot 3] State=IDLE';
  expect(await report()).toMatchObject({ state: 'guarded', marked: false, otherMark, alerts: [] });
  await guard.release('a', nodes);

  expect(await slurm.node(name)).toBe('drained|bad DIMM [slot 3] State=IDLE');
});

test.each(['fan noise', 'mnme v1: a and fan noise'])("a person's drain in mid-flash survives: %s", async (reason) => {
  const { name, nodes } = newTray();
  await guard.guard('a', nodes);
  await update(name, 'state=drain', `reason=${reason}`);
  await guard.release('a', nodes);
  expect(await slurm.node(name)).toBe(`drained|${reason}`);
});

test('a node that a person had set down is closed for the work, and stays down with its reason', async () => {
  const { name, nodes, report } = newTray();
  await update(name, 'state=down', 'reason=ask "the vendor" first');
  expect(await report()).toMatchObject({ state: 'serving', alerts: [{ id: 'Down' }] });

  await guard.guard('a', nodes);
  expect(await report()).toMatchObject({ state: 'guarded', marked: true, otherMark: 'down: ask "the vendor" first' });
  await guard.release('a', nodes);

  expect(await slurm.node(name)).toMatch(/^down\*?\|ask "the vendor" first$/);
});

/** Slurm counts in seconds, and sees a reboot only if it came after the node's last answer. */
function rebootUntilDown(name) {
  return expect
    .poll(
      async () => {
        const record = await slurm.run('scontrol', 'show', 'node', name);
        if (!record.includes('State=DOWN')) await slurm.reboot(name);
        return record;
      },
      { interval: 2000 },
    )
    .toContain('State=DOWN');
}

test("a node that goes down by rebooting under a person's drain looks healthy, and keeps the drain", async () => {
  const { name, nodes, report } = newTray();
  await update(name, 'state=drain', 'reason=needs firmware');
  await guard.guard('a', nodes);
  await rebootUntilDown(name);
  await expect.poll(report).toMatchObject({ state: 'guarded', alerts: [] });

  await guard.release('a', nodes);
  expect(await slurm.node(name)).toMatch(/^drained\*?\|needs firmware/);
});

test('a node that goes down by rebooting under our drain looks healthy, and resumes', async () => {
  const { name, nodes, report } = newTray();
  await guard.guard('a', nodes);
  await rebootUntilDown(name);
  await expect.poll(report).toMatchObject({ state: 'guarded', marked: true, alerts: [] });

  await guard.release('a', nodes);
  await expect.poll(() => slurm.node(name)).toMatch(/^idle\*?\|none$/);
});

test('of two operations on one node, the last one out resumes it', async () => {
  const { name, nodes } = newTray();
  await guard.guard('a', nodes);
  await guard.guard('b', nodes);
  await guard.release('a', nodes);
  await guard.release('a', nodes);
  expect(await slurm.node(name)).toBe('drained|mnme v1: b');
  await guard.release('b', nodes);
  await expect.poll(() => slurm.node(name)).toBe('idle|none');
});

test('operations that join and leave one node at the same moment lose no mark and leave none', async () => {
  const { name, nodes } = newTray();
  await guard.guard('a', nodes);
  await Promise.all([guard.guard('b', nodes), guard.guard('c', nodes), guard.release('a', nodes)]);
  expect(await slurm.node(name)).toMatch(/^drained\|mnme v1: (b,c|c,b)$/);
  await Promise.all([guard.release('b', nodes), guard.release('c', nodes)]);
  await expect.poll(() => slurm.node(name)).toBe('idle|none');
});

test('only trays that Slurm has are reported, by host name or else by id', async () => {
  const { name } = newTray();
  const nodes = [
    { id: 'by-host', kind: 'compute' as const, hostname: name.toUpperCase() },
    { id: name, kind: 'compute' as const },
    { id: 'a-switch', kind: 'switch' as const, hostname: name },
    { id: 'ALL', kind: 'compute' as const, hostname: 'gpu-[01-17]' },
  ];
  await guard.guard('a', nodes.slice(2));
  expect(await slurm.node(name)).toBe('idle|none');
  expect((await guard.status('a', nodes)).map(({ id }) => id)).toEqual(['by-host', name]);
});

test('a missing scontrol is an error, not an unknown node', async () => {
  const broken = createSlurmGuard({ binDir: slurm.dir, env: process.env });
  await expect(broken.status('a', [{ id: 'gpu-01', kind: 'compute' }])).rejects.toThrow(
    /scontrol could not be started/,
  );
});
