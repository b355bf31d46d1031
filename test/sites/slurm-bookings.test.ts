// What patient work needs of Slurm: forecasts, bookings, and a warning before an eviction.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, test, vi } from 'vitest';
import { expandHostList } from '../../src/core/site/hostlist.js';
import { createSlurmGuard } from '../../src/drivers/guards/slurm/index.js';
import { eventually } from '../support/eventually.js';
import { program } from './install.js';
import { startSlurm, type Slurm } from './slurm.js';

const [MINUTE, HOUR] = [60_000, 3_600_000];
const unused = expandHostList('gpu-[01-17]');
let slurm: Slurm;
let guard: ReturnType<typeof createSlurmGuard>;
const newGuard = (options = {}) => createSlurmGuard({ ...slurm.guard, env: process.env, ...options });
beforeAll(async () => {
  slurm = await startSlurm([...unused], { gpus: 4 });
  guard = newGuard();
});
afterAll(() => slurm?.stop());
vi.setConfig({ maxConcurrency: 20 });

/** Trays of its own for a test, and an operation named after the first. */
function newTrays(amount = 1) {
  const names = unused.splice(0, amount);
  const nodes = names.map((name) => ({ id: `id-of-${name}`, kind: 'compute' as const, hostname: name }));
  const op = `for-${names[0]}`;
  return { names, nodes, op, report: async (operation = op) => (await guard.status(operation, nodes))[0] };
}
const fromNow = (ms) => Math.floor((Date.now() + ms) / 1000) * 1000;
const submit = (name, ...options) =>
  slurm.run('sbatch', '--parsable', `--nodelist=${name}`, ...options, '--wrap=exec sleep 300');
const reserve = (...settings) => slurm.run('scontrol', 'create', 'reservation', 'users=nobody', ...settings);
const fieldOf = (job, field) => slurm.run('squeue', '--noheader', `--jobs=${job}`, `--Format=${field}:`);

/** As Slurm has them. */
async function reservationsOn(names) {
  const lines = (await slurm.run('scontrol', '--oneliner', 'show', 'reservations')).split('\n');
  return lines
    .map((line) => Object.fromEntries(line.split(' ').map((pair) => pair.split('='))))
    .map(({ ReservationName: name, Nodes = '', StartTime, State: state }) => {
      return { name, state, nodes: expandHostList(Nodes), start: Date.parse(StartTime) };
    })
    .filter(({ nodes }) => nodes.some((name) => names.includes(name)));
}

test.concurrent(
  "a node's forecast names its jobs, and follows a limit that is raised or lifted",
  async ({ expect }) => {
    const { names, report } = newTrays();
    expect(await report()).toMatchObject({ users: [], freeAt: undefined, busySince: undefined });
    const short = await slurm.startJob(names[0], '--time=10', '--gres=gpu:1', '--no-requeue', '--job-name=a|b\n7|N/A');
    const long = await slurm.startJob(names[0], '--time=60', '--gpus=2', '--job-name=train');
    const [first, second] = [
      Date.parse(await fieldOf(short, 'StartTime')),
      Date.parse(await fieldOf(long, 'StartTime')),
    ];

    const seen = await report();
    expect(seen).toMatchObject({ busySince: first, freeAt: second + HOUR });
    expect(seen.users).toEqual([
      {
        id: `job ${long}`,
        name: 'train',
        owner: 'root',
        startedAt: second,
        endsAt: second + HOUR,
        gpus: 2,
        onEviction: 'restarted',
      },
      {
        id: `job ${short}`,
        name: 'a|b\n7|N/A',
        owner: 'root',
        startedAt: first,
        endsAt: first + 10 * MINUTE,
        gpus: 1,
        onEviction: 'spared',
      },
    ]);
    expect(seen.blocker).toContain(
      `job ${long} of root ("train", until ${new Date(second + HOUR).toISOString().slice(0, 16)}Z)`,
    );
    expect(await report()).toEqual(seen);

    await slurm.run('scontrol', 'update', `jobid=${short}`, 'timelimit=120');
    expect((await report()).freeAt).toBe(first + 2 * HOUR);
    await slurm.run('scontrol', 'update', `jobid=${short}`, 'timelimit=unlimited');
    expect(await report()).toMatchObject({ freeAt: undefined, busySince: first });
  },
);

test.concurrent('a booking lets a short job in and keeps a long one out, until it is released', async ({ expect }) => {
  const { names, nodes, op, report } = newTrays();
  const from = fromNow(30 * MINUTE);
  expect(await guard.book(op, nodes, from)).toEqual([]);
  await guard.book(op, nodes, from);
  expect(await reservationsOn(names)).toMatchObject([{ nodes: names, start: from }]);
  expect(await report()).toMatchObject({ state: 'serving', marked: false, booked: from, operations: [op] });
  expect((await report('another')).booked).toBeUndefined();

  const long = await submit(names[0], '--time=120');
  await slurm.startJob(names[0], '--time=10');
  expect(await slurm.jobState(long)).toBe('PENDING');

  await guard.release(op, nodes);
  await guard.release(op, nodes);
  expect(await reservationsOn(names)).toEqual([]);
  await eventually(async () => expect(await slurm.jobState(long)).toBe('RUNNING'));
});

test.concurrent('a booking moves both ways, also once it has begun, and comes back if deleted', async ({ expect }) => {
  const { names, nodes, op, report } = newTrays();
  const running = await slurm.startJob(names[0], '--time=600');
  await guard.book(op, nodes, fromNow(HOUR));
  const waiting = await submit(names[0], '--time=600');
  const moveTo = async (from) => {
    await guard.book(op, nodes, from);
    expect(await reservationsOn(names)).toMatchObject([{ start: from, state: 'INACTIVE' }]);
  };
  await moveTo(fromNow(2 * HOUR));
  await moveTo(fromNow(20 * MINUTE));

  await guard.book(op, nodes, fromNow(-HOUR));
  await guard.book(op, nodes, fromNow(0));
  await eventually(async () => expect(await slurm.node(names[0])).toMatch(/\$|maint/));
  expect(await report()).toMatchObject({ state: 'serving', alerts: [], otherMark: undefined });
  await moveTo(fromNow(HOUR));
  expect([await slurm.jobState(running), await slurm.jobState(waiting)]).toEqual(['RUNNING', 'PENDING']);

  await slurm.run('scancel', waiting);
  await slurm.run('scontrol', 'delete', `reservationname=${(await reservationsOn(names))[0].name}`);
  expect((await report()).booked).toBeUndefined();
  await moveTo(fromNow(HOUR));
});

test.concurrent("a booking's lapse opens no drained node, ends no job and is no alert", async ({ expect }) => {
  const { names, nodes, op } = newTrays(2);
  const running = await slurm.startJob(names[0], '--time=600');
  await guard.book(op, nodes, fromNow(0));
  await guard.guard(op, nodes);
  const waiting = await submit(names[1], '--time=1');
  const well = { marked: true, alerts: [], otherMark: undefined };
  const states = [
    { state: 'draining', ...well },
    { state: 'guarded', ...well },
  ];
  expect(await guard.status(op, nodes)).toMatchObject(states);

  const [{ name }] = await reservationsOn(names);
  await slurm.run('scontrol', 'update', `reservationname=${name}`, 'endtime=now+2');
  await eventually(async () => expect(await reservationsOn(names)).not.toMatchObject([{ state: 'ACTIVE' }]));
  // Once this runs, the scheduler has had its chance at the waiting job too.
  await slurm.startJob(newTrays().names[0]);
  expect(await guard.status(op, nodes)).toMatchObject(states.map((state) => ({ ...state, booked: undefined })));
  expect([await slurm.jobState(running), await slurm.jobState(waiting)]).toEqual(['RUNNING', 'PENDING']);

  await guard.book(op, nodes, fromNow(0));
  expect((await reservationsOn(names)).filter(({ state }) => state === 'ACTIVE')).toHaveLength(1);
  await guard.release(op, nodes);
  expect(await reservationsOn(names)).toEqual([]);
});

test.concurrent("someone else's reservation is named, and never booked over or removed", async ({ expect }) => {
  const { names, nodes, op } = newTrays(3);
  await reserve('reservationname=course', `nodes=${names[0]}`, 'starttime=now+2hours', 'duration=60');
  await reserve('reservationname=next-week', `nodes=${names[1]}`, 'starttime=now+7days', 'duration=60');
  const from = fromNow(HOUR);
  expect(await guard.book(op, nodes, from)).toEqual([{ id: nodes[0].id, note: expect.stringContaining('course') }]);
  expect((await guard.status(op, nodes)).map(({ booked }) => booked)).toEqual([undefined, from, from]);

  // Slurm lets them reserve over ours, and their jobs would then wait.
  await reserve('reservationname=newcomer', `nodes=${names[2]}`, 'starttime=now+2hours', 'duration=60');
  expect(await guard.book(op, nodes, from)).toHaveLength(2);
  expect((await guard.status(op, nodes)).map(({ booked }) => booked)).toEqual([undefined, from, undefined]);

  await guard.release(op, nodes);
  expect((await reservationsOn(names)).map(({ name }) => name)).toEqual(['course', 'next-week', 'newcomer']);
});

test.concurrent('operations book overlapping nodes, and a release frees only its own nodes', async ({ expect }) => {
  const { names, nodes, op } = newTrays(3);
  const from = fromNow(HOUR);
  await Promise.all([op, op].map((twice) => guard.book(twice, nodes.slice(0, 2), from)));
  expect(await guard.book('rival', nodes.slice(1), from)).toEqual([]);
  await guard.book(op, nodes.slice(2), from);
  await guard.release(op, [nodes[1]]);
  expect((await reservationsOn(names)).map(({ nodes }) => nodes)).toEqual([[names[0], names[2]], names.slice(1)]);

  const givenUp = () => Promise.reject(new Error('given up'));
  await guard.release(op, nodes);
  await expect(guard.book(op, nodes, from, givenUp)).rejects.toThrow('given up');
  expect(await reservationsOn(names)).toMatchObject([{ name: 'mnme_v1_rival_1', nodes: names.slice(1) }]);
});

/** A job that writes a line for each USR1. */
async function startListener(name, ...options) {
  const heard = join(slurm.dir, `heard-${name}`);
  const script = `--wrap=trap "echo USR1 >> ${heard}" USR1; touch ${heard}; while :; do sleep 0.2; done`;
  const job = await slurm.run('sbatch', '--parsable', script, `--nodelist=${name}`, ...options);
  await eventually(() => readFileSync(heard));
  return { job, signals: () => readFileSync(heard, 'utf8').split('\n').length - 1 };
}
const warning = (waitMs) => newGuard({ warn: { signal: 'USR1', waitMs } });

test.concurrent('a job is warned once, by whichever worker, and requeued only after the wait', async ({ expect }) => {
  const { names, nodes, op, report } = newTrays();
  const { job, signals } = await startListener(names[0]);
  const spared = await slurm.startJob(names[0], '--no-requeue');
  await slurm.run('scontrol', 'update', `jobid=${job}`, "admincomment=the site's own");
  await guard.guard(op, nodes);

  for (let poll = 0; poll < 3; poll++) await warning(HOUR).evict(op, nodes);
  await eventually(() => expect(signals()).toBe(1));
  expect((await report()).blocker).toContain('warned at');
  expect(await slurm.jobState(job)).toBe('RUNNING');

  // Given back and taken again, it gets a new warning.
  await warning(HOUR).release(op, nodes);
  expect(await fieldOf(job, 'admin_comment')).toBe("the site's own");
  await guard.guard(op, nodes);
  await warning(1).evict(op, nodes);
  await eventually(() => expect(signals()).toBe(2));
  expect(await slurm.jobState(job)).toBe('RUNNING');

  await warning(1).evict(op, nodes);
  await eventually(async () => expect(await slurm.jobState(job)).toBe('PENDING'));
  expect(await fieldOf(job, 'admin_comment')).toBe("the site's own");
  expect([signals(), await slurm.jobState(spared)]).toEqual([2, 'RUNNING']);
});

test.concurrent('a heterogeneous job is warned and requeued as a whole', async ({ expect }) => {
  const { names, nodes, op } = newTrays(2);
  const { job, signals } = await startListener(names[0], ':', `--nodelist=${names[1]}`);
  await guard.guard(op, [nodes[1]]);
  await warning(HOUR).evict(op, [nodes[1]]);
  await warning(HOUR).evict(op, [nodes[1]]);
  await eventually(() => expect(signals()).toBe(1));
  await warning(1).evict(op, [nodes[1]]);
  await eventually(async () => expect(await slurm.jobState(job)).toBe('PENDING\nPENDING'));
});

test.concurrent('a status of 54,000 trays asks Slurm no more than four times', async ({ expect }) => {
  const calls = join(slurm.dir, 'calls');
  for (const name of ['scontrol', 'squeue']) {
    const script = `#!/bin/sh\necho ${name} >> ${calls}\nexec ${program(name)} "$@"\n`;
    writeFileSync(join(slurm.dir, name), script, { mode: 0o700 });
  }
  const trays = expandHostList('gpu-[01-54000].example.com').map((id) => ({ id, kind: 'compute' as const }));
  expect(await newGuard({ binDir: slurm.dir }).status('a', trays)).toHaveLength(17);
  expect(readFileSync(calls, 'utf8').trim().split('\n').length).toBeLessThanOrEqual(4);
});
