// Patient work from end to end, on a real Slurm. Each test has a domain of two trays and a switch.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { Closers } from '../../src/server/closers.js';
import { rolloutsOf } from '../rollout/support.js';
import { mnme } from '../support/cli.js';
import { switchOf, writeDomains } from '../support/domains.js';
import { firmware, PATIENT, reasonOf, stateOf, scopeOf } from '../support/operator.js';
import { startReceiver } from '../support/receiver.js';
import { serve } from '../support/running.js';
import { startStack } from '../support/stack.js';
import { program } from './install.js';
import { startSlurm } from './slurm.js';

const DOMAINS = ['early', 'abort', 'ended', 'raised', 'deleted', 'theirs', 'killed', 'window', 'start'];
const MINUTE = 60_000;
const closers = new Closers();
const opening = new Date(Math.ceil(Date.now() / MINUTE + 180) * MINUTE);
const clockAt = (ms) => new Date(opening.getTime() + ms).toISOString().slice(11, 16);
let slurm, site, worker, receiver;
const startWorker = async () => (worker = await serve(site.siteFile, site.server.address));

beforeAll(async () => {
  closers.add((slurm = await startSlurm(DOMAINS.flatMap((name) => [`${name}-1`, `${name}-2`]))).stop);
  for (const name of ['scontrol', 'squeue']) {
    const script = `#!/bin/sh\necho ${name} "$@" >>"${slurm.dir}/calls"\nexec "${program(name)}" "$@"\n`;
    writeFileSync(join(slurm.dir, name), script, { mode: 0o700 });
  }
  site = await startStack({
    worker: false,
    site: async ({ dir }) => ({
      notify: [(receiver = await startReceiver(dir)).entry('json', ['booked'])],
      windows: [{ from: clockAt(0), to: clockAt(240 * MINUTE), zone: 'UTC', where: { rack: 'window' } }],
      inventory: writeDomains(dir, DOMAINS, 2),
      guards: [{ kind: 'slurm', conf: slurm.conf, binDir: slurm.dir }],
      safeguard: { pollInterval: '500ms' },
    }),
  });
  closers.add(site.stop);
  closers.add(receiver.close);
  await startWorker();
  closers.add(() => worker.stop());
}, 240_000);
afterAll(() => closers.close());

vi.setConfig({ testTimeout: 300_000, maxConcurrency: 10 });
const until = (id, wanted) => site.until(id, wanted, 200_000);
const eventually = (check) => vi.waitFor(check, { timeout: 120_000, interval: 300 });
// At a low priority, so that a job which waits in one test holds up no short job of another.
const submit = (node, minutes) =>
  slurm.run('sbatch', '--parsable', `--nodelist=${node}`, `--time=${minutes}`, '--nice=10000', '--wrap=exec sleep 300');
const flashesOf = (name) => site.sim.mutations(switchOf(name).id);

async function bookingsOf(id) {
  const lines = (await slurm.run('scontrol', '--oneliner', 'show', 'reservations')).split('\n');
  return lines
    .filter((line) => line.includes(id))
    .map((line) => ({ nodes: /Nodes=(\S+)/.exec(line)[1], start: Date.parse(/StartTime=(\S+)/.exec(line)[1]) }));
}

/** A job of an hour on the first tray, and a patient update of the switch that has booked. */
async function bookedBehindAJob(name) {
  const job = await slurm.startJob(`${name}-1`, '--time=60', '--job-name=train');
  const id = await site.schedule(switchOf(name), [firmware()], PATIENT);
  await eventually(async () => expect(await bookingsOf(id)).toHaveLength(1));
  return { job, id };
}

/** The second tray runs a short job. A long one, asked for first, does not start, and is returned. */
async function expectOnlyShortJobs(name) {
  const long = await submit(`${name}-2`, 600);
  const short = await slurm.startJob(`${name}-2`, '--time=5');
  await slurm.run('scancel', short);
  await slurm.run('scancel', await slurm.startJob(`${name}-2`, '--time=5'));
  expect(await slurm.jobState(long)).toBe('PENDING');
  return long;
}

async function expectNothingLeft(name, id, long?) {
  expect(await bookingsOf(id)).toEqual([]);
  for (const tray of [1, 2]) expect(await slurm.node(`${name}-${tray}`)).toMatch(/\|none$/);
  if (!long) return;
  await eventually(async () => expect(await slurm.jobState(long)).toBe('RUNNING'));
  await slurm.run('scancel', long);
}

async function endEarly(name, { job, id }, long?) {
  expect(flashesOf(name)).toEqual([]);
  await slurm.run('scancel', job);
  await until(id, 'Completed');
  expect(flashesOf(name)).toHaveLength(1);
  await expectNothingLeft(name, id, long);
}

test.concurrent('a booking lets short jobs run, and the flash follows a job that ends early', async () => {
  const booked = await bookedBehindAJob('early');
  const status = await until(booked.id, /booked from/);
  expect(reasonOf(status)).toContain(`job ${booked.job} of root ("train", until`);
  expect([stateOf(status), status.wait.kind]).toEqual(['In Progress', 'booking']);
  const long = await expectOnlyShortJobs('early');

  // Neither the watch on the marks nor the doctor takes a booking for a fault.
  const { stdout } = await mnme(['doctor', '--site', site.siteFile, '--temporal', site.server.address]);
  expect(stdout).toMatch(/^ok +stray marks/m);
  expect(await slurm.node('early-2')).toMatch(/\|none$/);
  await endEarly('early', booked, long);
});

test.concurrent.for([
  ['abort', 'Cancelled', (id) => site.abort(id)],
  ['ended', 'Failed', (id) => site.temporal.workflow.getHandle(`maintenance-${id}`).terminate()],
])('no booking is left by the way out "%s"', async ([name, state, stop]) => {
  const { job, id } = await bookedBehindAJob(name);
  const long = await expectOnlyShortJobs(name);
  await stop(id);
  await eventually(async () => expect(stateOf(await site.status(id))).toBe(state));
  await eventually(async () => expect(await bookingsOf(id)).toEqual([]));
  await expectNothingLeft(name, id, long);
  expect([await slurm.jobState(job), flashesOf(name)]).toEqual(['RUNNING', []]);
  await slurm.run('scancel', job);
});

test.concurrent('a raised limit moves the booking, and one that is lifted has it given back', async () => {
  const booked = await bookedBehindAJob('raised');
  const { job, id } = booked;
  const [{ start }] = await bookingsOf(id);
  await slurm.run('scontrol', 'update', `jobid=${job}`, 'timelimit=100');
  await eventually(async () => expect((await bookingsOf(id))[0].start).toBe(start + 40 * MINUTE));
  const long = await expectOnlyShortJobs('raised');

  await slurm.run('scontrol', 'update', `jobid=${job}`, 'timelimit=unlimited');
  expect(stateOf(await until(id, /waiting for a cheaper moment/))).toBe('Scheduled');
  await expectNothingLeft('raised', id, long);
  await endEarly('raised', booked);
});

test.concurrent('a booking that someone deletes is made again', async () => {
  const booked = await bookedBehindAJob('deleted');
  await slurm.run(
    'scontrol',
    'delete',
    `reservationname=${new RegExp(`mnme_v1_${booked.id}\\S+`).exec(await slurm.run('scontrol', 'show', 'reservations'))}`,
  );
  await eventually(async () => expect(await bookingsOf(booked.id)).toHaveLength(1));
  await endEarly('deleted', booked, await expectOnlyShortJobs('deleted'));
});

test.concurrent("someone else's reservation is left alone, and its tray is drained in place of a booking", async () => {
  const theirs = ['reservationname=course', 'nodes=theirs-1', 'starttime=now+3hours', 'duration=60', 'users=nobody'];
  await slurm.run('scontrol', 'create', 'reservation', ...theirs);
  const before = await bookingsOf('course');
  const booked = await bookedBehindAJob('theirs');
  await until(booked.id, /drained in place of a booking.*theirs-1.*course/);
  expect([(await bookingsOf(booked.id))[0].nodes, await slurm.node('theirs-1')]).toEqual([
    'theirs-2',
    expect.stringContaining(`failing|mnme v1: ${booked.id}@default.`),
  ]);
  await endEarly('theirs', booked, await expectOnlyShortJobs('theirs'));
  expect(await bookingsOf('course')).toEqual(before);
  await slurm.run('scontrol', 'delete', 'reservationname=course');
});

test.concurrent(
  'with its window three hours off, patient work lets short jobs run, and its plan ends in the window',
  async () => {
    const job = await slurm.startJob('window-1', '--time=60');
    const { estimate } = await site.api.planMultiNodeMaintenance({
      request: { scope: scopeOf(switchOf('window')), activities: [firmware()] },
      drain: { mode: 'patient' },
    });
    // Estimates allow an hour for the work.
    expect(Math.abs(estimate.patient.endTime - opening - 60 * MINUTE)).toBeLessThan(24 * MINUTE);
    const id = await site.schedule(switchOf('window'), [firmware()], PATIENT);
    await until(id, /cheaper moment|booked from/);
    await slurm.run('scancel', job, await slurm.startJob('window-2', '--time=10'));
    await slurm.run('scancel', await slurm.startJob('window-1', '--time=10'));
    for (const { start } of await bookingsOf(id)) expect(start).toBe(opening.getTime());
    expect(flashesOf('window')).toEqual([]);
    await site.abort(id);
  },
);

test.concurrent('a request with a start time books for it, and its tenants hear of that and of its end', async () => {
  const id = await site.schedule(switchOf('start'), [firmware()], { startTime: new Date(Date.now() + 60 * MINUTE) });
  const told = () => receiver.json.filter((notice) => notice.id === id).map(({ calledOff }) => Boolean(calledOff));
  await eventually(async () => expect([(await bookingsOf(id)).length, told()]).toEqual([1, [false]]));
  const long = await expectOnlyShortJobs('start');
  await site.cancel(id);
  await eventually(async () => expect([await bookingsOf(id), told()]).toEqual([[], [false, true]]));
  await expectNothingLeft('start', id, long);
});

test('a booking holds while the worker is dead, and the next worker ends the work', async () => {
  const booked = await bookedBehindAJob('killed');
  await until(booked.id, /booked from/);
  await worker.stop();
  const long = await expectOnlyShortJobs('killed');
  await startWorker();
  await endEarly('killed', booked, long);
});

test('a rollout that waits runs seven commands a round, however many its units', async () => {
  const job = await slurm.startJob(
    DOMAINS.map((name) => `${name}-1`).join(),
    `--nodes=${DOMAINS.length}`,
    '--time=3-0',
  );
  const plan = await mnme(['plan', 'early-sw', '--nmx', '--api', site.apiAddress]);
  expect(plan.stdout).toMatch(new RegExp(`will fail.*job ${job} of root \\("wrap"\\) until \\d{4}-.*--drain patient`));

  const rollouts = rolloutsOf(site);
  const id = await rollouts.start(DOMAINS.filter((name) => name !== 'window').map(switchOf), PATIENT, {
    activities: [firmware('3.0.0')],
  });
  await rollouts.until(id, (status) => /Waiting for a cheaper moment/.test(reasonOf(status)));
  const calls = () => readFileSync(join(slurm.dir, 'calls'), 'utf8').split('\n').length;
  const [before, startedAt] = [calls(), Date.now()];
  await eventually(() => expect(calls()).toBeGreaterThan(before + 6));
  // Three are the rollout's, and four the steering's. Rounds are at least a poll interval apart, and all but one after each step of the workflow are ten.
  expect(calls() - before).toBeLessThanOrEqual(7 * (3 + (Date.now() - startedAt) / 5000));
  await rollouts.abort(id);
  await slurm.run('scancel', job);
});
