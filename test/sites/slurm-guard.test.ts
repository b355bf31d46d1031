import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { expandHostList } from '../../src/core/site/hostlist.js';
import { createSlurmGuard } from '../../src/drivers/guards/slurm/index.js';
import { isNewerSlurm } from './install.js';
import { startSlurm, type Slurm } from './slurm.js';

const NAMES = [...expandHostList('gpu-[01-32]'), 'long.example.com', 'twin.site1', 'twin.site2', 'sleeper', 'spared'];
const unused = [...NAMES];
let slurm: Slurm;
let guard: ReturnType<typeof createSlurmGuard>;
beforeAll(async () => {
  slurm = await startSlurm(NAMES, { sleepers: ['sleeper', 'spared'] });
  // A login's own filter must not hide jobs from the guard.
  guard = createSlurmGuard({ ...slurm.guard, env: { ...process.env, SQUEUE_USERS: 'nobody' } });
});
afterAll(() => slurm?.stop());

function newTray() {
  const name = unused.shift()!;
  const nodes = [{ id: `id-of-${name}`, kind: 'compute' as const, hostname: name }];
  const report = async (operation = 'a') => (await guard.status(operation, nodes))[0];
  // As an operation does while it waits.
  const untilGuarded = () =>
    expect.poll(() => guard.guard('a', nodes).then(() => report())).toMatchObject({ state: 'guarded' });
  return { name, nodes, report, untilGuarded };
}
const tray = (id, hostname) => ({ id, kind: 'compute' as const, hostname });
const update = (name: string, ...settings: string[]) =>
  slurm.run('scontrol', 'update', `nodename=${name}`, ...settings);

test('a tray is guarded only when its job has ended and completed, and then resumes', async () => {
  const { name, nodes, report } = newTray();
  const hold = join(slurm.dir, `hold-${name}`);
  writeFileSync(hold, '');
  onTestFinished(() => rmSync(hold, { force: true }));
  const job = await slurm.startJob(name);
  expect(await report()).toMatchObject({
    state: 'serving',
    marked: false,
    blocker: `job ${job} of root ("wrap", no time limit)`,
    alerts: [],
  });

  await guard.guard('a', nodes);
  await guard.guard('a', nodes);
  expect(await slurm.node(name)).toBe('failing|mnme v1: a');
  expect(await report()).toMatchObject({ state: 'draining', marked: true, otherMark: undefined, alerts: [] });

  await slurm.run('scancel', job);
  expect(await report()).toMatchObject({ state: 'draining', blocker: `job ${job} of root (completing)` });
  rmSync(hold);
  await expect.poll(() => report()).toMatchObject({ state: 'draining', guardAgain: true });
  await guard.guard('a', nodes);
  expect(await report()).toMatchObject({ state: 'guarded', blocker: undefined, guardAgain: undefined });
  expect(await slurm.node(name)).toBe('drained|mnme v1: a');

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
  await second.untilGuarded();
  expect(await slurm.jobState(stubborn)).toBe('RUNNING');
  expect((await third.report()).blocker).toBe(`job ${stubborn} of root ("wrap", no time limit, cannot be requeued)`);
});

test("eviction requeues one task of an array, and not the array's tasks on other nodes", async () => {
  const trays = [newTray(), newTray()];
  const others = `--exclude=${NAMES.filter((name) => !trays.some((tray) => tray.name === name))}`;
  const array = await slurm.run('sbatch', '--parsable', '--array=1-2', '--exclusive', others, '--wrap=exec sleep 300');
  const running = async () =>
    (await slurm.run('squeue', '--noheader', `--jobs=${array}`, '--states=R', '--format=%A %N')).split('\n');
  await expect.poll(running).toHaveLength(2);

  // The task that has the array's own id.
  const tasks = await running();
  const { nodes, untilGuarded } = trays.find(({ name }) => tasks.includes(`${array} ${name}`));
  await guard.guard('a', nodes);
  await guard.evict('a', nodes);
  await untilGuarded();
  expect(await running()).toEqual(tasks.filter((task) => !task.startsWith(`${array} `)));
  await slurm.run('scancel', array);
});

test('eviction requeues a heterogeneous job from a node that has only its second part', async () => {
  const [first, second] = [newTray(), newTray()];
  const parts = [`--nodelist=${first.name}`, ':', `--nodelist=${second.name}`];
  const job = await slurm.run('sbatch', '--parsable', '--wrap=exec sleep 300', ...parts);
  await expect.poll(() => slurm.jobState(job)).toBe('RUNNING\nRUNNING');

  await guard.guard('a', second.nodes);
  await guard.evict('a', second.nodes);
  await expect.poll(() => slurm.jobState(job)).toBe('PENDING\nPENDING');
  await slurm.run('scancel', job);
});

test("a late eviction spares the job on a node that is now another operation's", async () => {
  const { name, nodes } = newTray();
  const job = await slurm.startJob(name);
  await guard.guard('b', nodes);
  await guard.evict('a', nodes);
  expect(await slurm.jobState(job)).toBe('RUNNING');
});

test('a call that has been given up on after its read writes nothing', async () => {
  const { name, nodes } = newTray();
  const job = await slurm.startJob(name);
  const givenUp = () => Promise.reject(new Error('given up'));
  await expect(guard.guard('a', nodes, givenUp)).rejects.toThrow('given up');
  expect(await slurm.node(name)).toBe('allocated|none');

  await guard.guard('a', nodes);
  await expect(guard.evict('a', nodes, givenUp)).rejects.toThrow('given up');
  await expect(guard.release('a', nodes, givenUp)).rejects.toThrow('given up');
  expect([await slurm.jobState(job), await slurm.node(name)]).toEqual(['RUNNING', 'failing|mnme v1: a']);
});

test('a node that Slurm reboots under our drain is still ours, and resumes', async () => {
  const { name, nodes, report } = newTray();
  await guard.guard('a', nodes);
  await slurm.run('scontrol', 'reboot', name);
  await expect.poll(() => slurm.node(name)).toContain('mnme v1: a : reboot issued');
  expect(await report()).toMatchObject({ marked: true, otherMark: undefined });

  await guard.release('a', nodes);
  await expect.poll(() => slurm.node(name)).toMatch(/^idle\*?\|none$/);
});

test("Slurm's other additions leave with our reason, and one that names a fault keeps the node out", async () => {
  const { name, nodes } = newTray();
  const releaseFrom = async (reason) => {
    await update(name, 'state=drain', `reason=${reason}`);
    await guard.release('a', nodes);
    return slurm.node(name);
  };
  for (const addition of ['reboot issued : reboot complete', 'reboot timed out', 'ResumeTimeout reached']) {
    expect(await releaseFrom(`mnme v1: a : ${addition}`)).toMatch(/^idle\*?\|none$/);
  }
  expect(await releaseFrom('mnme v1: a : Prolog/Epilog failure : Not responding')).toMatch(
    /^drained\*?\|Prolog\/Epilog failure$/,
  );
});

test('a node whose epilog fails after its last job stays out, and no job starts there meanwhile', async () => {
  const trays = [newTray(), newTray(), newTray()];
  const [silent, outspoken, sound] = trays;
  const nodes = trays.flatMap(({ nodes }) => nodes);
  const drainIt = `SLURM_CONF=${slurm.conf} scontrol update nodename=$SLURMD_NODENAME state=drain reason="epilog failed"`;
  writeFileSync(join(slurm.dir, `epilog-${silent.name}`), 'exit 1');
  writeFileSync(join(slurm.dir, `epilog-${outspoken.name}`), `${drainIt}; exit 1`);
  const job = await slurm.startJob(trays.map(({ name }) => name).join(), '--nodes=3');
  await guard.guard('a', nodes);
  await guard.guard('b', nodes);
  const next = await slurm.run('sbatch', '--parsable', `--nodelist=${sound.name}`, '--wrap=exec sleep 300');
  await slurm.run('scancel', job);
  await expect.poll(() => slurm.jobState(job)).toBe('CANCELLED');
  await guard.release('b', nodes);
  for (const { untilGuarded } of trays) await untilGuarded();
  expect(await slurm.jobState(next)).toBe('PENDING');

  await guard.release('a', nodes);
  expect(await slurm.node(silent.name)).toMatch(/^drained\|Epilog error/);
  expect(await slurm.node(outspoken.name)).toBe('drained|epilog failed');
  await expect.poll(() => slurm.jobState(next)).toBe('RUNNING');
});

test.runIf(isNewerSlurm)('our nodes are kept awake, and the last operation out undoes only that', async () => {
  const nodes = [tray('t1', 'sleeper'), tray('t2', 'spared')];
  const exempt = async () => /^SuspendExcNodes *= (.*)$/m.exec(await slurm.run('scontrol', 'show', 'config'))[1];
  const reports = () => guard.status('a', nodes);
  await slurm.run('scontrol', 'update', 'SuspendExcNodes=spared');
  await update('sleeper', 'comment=row 4');
  expect(await guard.objections(nodes, nodes)).toEqual([]);

  await guard.guard('a', nodes);
  await expect.poll(reports).toMatchObject([{ state: 'guarded' }, { state: 'guarded' }]);
  await slurm.run('scontrol', 'update', 'SuspendExcNodes-=sleeper');
  const blocker = expect.stringContaining('SuspendTime');
  expect(await reports()).toMatchObject([{ state: 'draining', blocker, guardAgain: true }, { state: 'guarded' }]);
  await guard.guard('a', nodes);
  await guard.guard('b', nodes);
  await guard.release('a', nodes);
  expect(expandHostList(await exempt()).sort()).toEqual(['sleeper', 'spared']);

  await guard.release('b', nodes);
  expect(await exempt()).toBe('spared');
  expect(await slurm.run('scontrol', 'show', 'node', 'sleeper')).toMatch(/Comment=row 4$/m);
});

test.runIf(isNewerSlurm)('a release is not kept from its end by an exemption that Slurm has forgotten', async () => {
  const nodes = [tray('t1', 'sleeper')];
  await guard.guard('a', nodes);
  await slurm.run('scontrol', 'update', 'SuspendExcNodes=');
  await guard.release('a', nodes);
  expect(await slurm.run('scontrol', 'show', 'node', 'sleeper')).not.toContain('mnme');
});

test('a tray that mnme cannot keep awake may not be flashed, unless the site says that it is spared', async () => {
  const [sleeper, awake] = [tray('t1', 'sleeper'), tray('t2', 'long')];
  // A list with a count cannot be added to, on any release.
  if (isNewerSlurm) await slurm.run('scontrol', 'update', 'SuspendExcNodes=sleeper,spared:1');
  onTestFinished(async () => void (isNewerSlurm && (await slurm.run('scontrol', 'update', 'SuspendExcNodes='))));
  expect(await guard.objections([sleeper, awake], [sleeper, awake])).toEqual([
    {
      detail: expect.stringMatching(/SuspendTime.* sleeper in/),
      fix: expect.stringContaining('sparedBySuspendProgram'),
    },
  ]);
  expect(await guard.objections([sleeper, awake], [awake])).toEqual([]);
  const trusting = createSlurmGuard({ ...slurm.guard, env: process.env, sparedBySuspendProgram: true });
  expect(await trusting.objections([sleeper], [sleeper])).toEqual([]);
});

test('a mark that names no namespace is carried on and released, and that of the same id elsewhere is not', async () => {
  const { name, nodes, report } = newTray();
  await update(name, 'state=drain', 'reason=mnme v1: a,a@there.2');
  const booking = ['reservationname=mnme_v1_a_1', `nodes=${name}`, 'starttime=now+1hour', 'duration=60', 'users=root'];
  await slurm.run('scontrol', 'create', 'reservation', ...booking);
  expect(await report('a@here.1')).toMatchObject({ state: 'guarded', marked: true, booked: expect.any(Number) });

  await guard.guard('a@here.1', nodes);
  await guard.release('a@here.1', nodes);
  expect(await slurm.node(name)).toBe('drained|mnme v1: a@there.2');
  expect(await report('a@here.1')).toMatchObject({ marked: false, booked: undefined, operations: ['a@there.2'] });
});

test('a reason that outlives a resume is no mark, and does not make a later fault ours', async () => {
  const { name, nodes, report } = newTray();
  await guard.guard('a', nodes);
  await guard.release('a', nodes);
  expect(await report()).toMatchObject({ state: 'serving', marked: false, operations: [] });

  writeFileSync(join(slurm.dir, `epilog-${name}`), 'exit 1');
  await slurm.run('scancel', await slurm.startJob(name));
  await expect.poll(() => report()).toMatchObject({ state: 'guarded', marked: false, operations: [] });
  await guard.release('a', nodes);
  expect(await slurm.node(name)).toBe('drained|Epilog error');
});

test('a node that is given back under a running job keeps no reason of ours', async () => {
  const { name, nodes } = newTray();
  await slurm.startJob(name);
  await guard.guard('a', nodes);
  await guard.release('a', nodes);
  const record = await slurm.run('scontrol', 'show', 'node', name);
  expect(record).toMatch(/State=ALLOCATED[ +](?!DRAIN|FAIL)/);
  expect(record).not.toMatch(isNewerSlurm ? /mnme/ : /mnme|Reason=/);
});

test('a name that differs only by its domain is that node, either way', async () => {
  const { name } = newTray();
  const job = await slurm.startJob(name);
  const nodes = [tray('t1', `${name}.example.com`), tray('t2', 'long'), tray('t3', 'long.example.org')];
  await guard.guard('a', nodes);
  expect(await guard.status('a', nodes)).toMatchObject([
    { id: 't1', state: 'draining', blocker: expect.stringContaining(`job ${job}`), operations: ['a'] },
    { id: 't2', state: 'guarded' },
  ]);
  expect(await slurm.node('long.example.com')).toBe('drained|mnme v1: a');
});

test('a name that could mean two nodes drains neither, and a mark from before is still removed', async () => {
  const nodes = [tray('t1', 'twin')];
  await guard.guard('a', nodes);
  const ambiguity = expect.stringContaining('twin.site1 or twin.site2');
  expect(await guard.status('a', nodes)).toMatchObject([{ state: 'serving', marked: false, ambiguity }]);
  expect(await slurm.node('twin.site1,twin.site2')).toBe('idle|none');

  await update('twin.site1', 'state=drain', 'reason=mnme v1: a');
  expect(await guard.status('a', nodes)).toMatchObject([{ marked: true }]);
  await guard.release('a', nodes);
  await expect.poll(() => slurm.node('twin.site1')).toBe('idle|none');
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
  expect(await report()).toMatchObject({ state: 'draining', blocker: `job ${job} of root ("wrap", suspended)` });
  await slurm.run('scontrol', 'resume', job);
});

test("a person's earlier drain guards the node, and is left as it was found", async () => {
  const { name, nodes, report } = newTray();
  await update(name, 'state=drain', 'reason=bad DIMM [slot 3] State=IDLE');

  await guard.guard('a', nodes);
  const otherMark = 'drained by someone else: bad DIMM [slot 3] State=IDLE';
  expect(await report()).toMatchObject({ state: 'guarded', operations: ['a'], otherMark, alerts: [] });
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

/** Slurm counts in seconds, and sees a reboot only if it came after the node's last answer. 24.11 sets no drained node down. */
async function rebootUntilDown(name) {
  const bootOf = (record) => /BootTime=\S+/.exec(record)[0];
  const before = bootOf(await slurm.run('scontrol', 'show', 'node', name));
  const rebootUnlessSeen = async () => {
    const record = await slurm.run('scontrol', 'show', 'node', name);
    const isSeen = isNewerSlurm ? bootOf(record) !== before : record.includes('State=DOWN');
    if (!isSeen) await slurm.reboot(name);
    return isSeen;
  };
  await expect.poll(rebootUnlessSeen, { interval: 2000 }).toBe(true);
}

test("a node that goes down by rebooting under a person's drain looks healthy, and keeps the drain", async () => {
  const { name, nodes, report } = newTray();
  await update(name, 'state=drain', 'reason=needs firmware');
  await guard.guard('a', nodes);
  await rebootUntilDown(name);
  await expect.poll(() => report()).toMatchObject({ state: 'guarded', alerts: [] });

  await guard.release('a', nodes);
  expect(await slurm.node(name)).toMatch(/^drained\*?\|needs firmware/);
});

test('a node that goes down by rebooting under our drain looks healthy, and resumes', async () => {
  const { name, nodes, report } = newTray();
  await guard.guard('a', nodes);
  await rebootUntilDown(name);
  await expect.poll(() => report()).toMatchObject({ state: 'guarded', marked: true, alerts: [] });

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

test("a check's job runs under the drain that a remedy has adopted, and under no other", async () => {
  const { name, nodes } = newTray();
  const script = join(slurm.dir, 'pass.sbatch');
  writeFileSync(script, '#!/bin/sh\n#SBATCH --output=/dev/null\n');
  const runUnder = (drainReason) =>
    guard.runJob('a', [{ ...nodes[0], drainReason }], { script, timeoutMs: 60_000 }, new AbortController().signal);
  await update(name, 'state=drain', 'reason=Xid 79');
  await guard.guard('a', nodes);
  expect(await runUnder('Xid 79')).toHaveLength(1);
  await guard.adoptDrain('a', nodes, { reason: 'Xid 79', isMended: false });
  expect(await runUnder('Xid 48')).toHaveLength(1);
  expect(await runUnder('Xid 79')).toEqual([]);
  await guard.release('a', nodes);
  expect(await slurm.node(name)).toMatch(/^drain.*\|Xid 79$/);
});

test("a check's job starts although a late guard has closed its node again, and a person's drain stays", async () => {
  const { name, nodes } = newTray();
  const script = join(slurm.dir, 'late.sbatch');
  writeFileSync(script, '#!/bin/sh\n#SBATCH --output=/dev/null\n#SBATCH --begin=now+4\n');
  const runWhile = async (closeIt, signal = new AbortController().signal) => {
    const job = guard.runJob('a', nodes, { script, timeoutMs: 60_000 }, signal).catch((error) => error.name);
    await expect.poll(() => slurm.node(name)).not.toMatch(/^drain/);
    await closeIt();
    return job;
  };
  await guard.guard('a', nodes);
  expect(await runWhile(() => guard.guard('a', nodes))).toEqual([]);

  await expect.poll(() => guard.guard('a', nodes).then(() => slurm.node(name))).toMatch(/^drained/);
  const byHand = () => update(name, 'state=drain', 'reason=smoke');
  expect(await runWhile(byHand, AbortSignal.timeout(8000))).toMatch(/AbortError|TimeoutError/);
  await guard.release('a', nodes);
  expect(await slurm.node(name)).toMatch(/^drain.*\|smoke$/);
});
