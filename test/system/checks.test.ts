// The site's checks, and takes, which end with them.
import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { Closers } from '../../src/server/closers.js';
import { startCheck } from '../support/check.js';
import { mnme } from '../support/cli.js';
import { firmware, nodeIn, power, reasonOf, scopeOf, stateOf } from '../support/operator.js';
import { serve } from '../support/running.js';
import { startStack } from '../support/stack.js';
import { findUnchecked } from '../support/unchecked.js';

const closers = new Closers();
/** By node: why it fails the burn-in, or a promise of that. */
const faults = new Map();
const forced = [];
let site, burnIn, second;

beforeAll(async () => {
  closers.add((burnIn = await startCheck(({ id }) => faults.get(id))).stop);
  closers.add((second = await startCheck(() => undefined, 'second')).stop);
  site = await startStack({ sim: { racks: 12 }, site: { checks: [burnIn.config, second.config] } });
  closers.add(site.stop);
});
afterAll(async () => {
  const unchecked = findUnchecked(site.sim, burnIn.runs, { forced });
  await closers.close();
  expect(unchecked).toEqual([]);
});

const eventually = (check) => vi.waitFor(check, { timeout: 90_000, interval: 100 });
const runsOf = (check, id) => check.runs.filter(({ operationId }) => operationId === id);
const idsIn = (run) => run.nodes.map(({ id }) => id);
const isMarked = ({ id }) => site.sim.marksOn(id).length > 0;
const cli = (...args) => mnme([...args, '--api', site.apiAddress]);
const terminate = (id) => site.temporal.workflow.getHandle(`maintenance-${id}`).terminate();

/** Returns how to let the node's burn-in end. */
function stall({ id }) {
  let end;
  faults.set(id, new Promise((resolve) => (end = resolve)));
  return () => (faults.delete(id), end());
}

async function take(targets, seconds, rest = {}) {
  const id = await site.take(targets, seconds, rest);
  await site.until(id, (status) => status.wait?.kind === 'give-back');
  return id;
}

test.concurrent('a node that fails is held, even with release on failure, and a retry only checks it', async () => {
  const [bad, good] = site.nextRack().trays;
  faults.set(bad.id, 'NCCL \u001b[31m<b>timed out');
  const id = await site.schedule([bad, good], [firmware()], { releaseOnFailure: true });
  const held = await site.until(id, 'Held');
  expect(nodeIn(held, bad).note).toBe('check burn-in failed: NCCL \u001b[31m<b>timed out');
  expect((await cli('status', id)).stdout).toContain('NCCL \\u001b[31m');
  expect([bad, good].map(isMarked)).toEqual([true, false]);
  expect(runsOf(second, id).map(idsIn)).toEqual([[good.id]]);
  expect(runsOf(burnIn, id)[0].nodes[0].activities).toEqual([
    {
      activity: 'firmware',
      outcome: 'succeeded',
      before: expect.stringContaining('1.0.0'),
      after: expect.stringContaining('2.0.0'),
    },
  ]);

  faults.delete(bad.id);
  await site.retry(id);
  expect(reasonOf(await site.until(id, 'Completed'))).toMatch(/checked by burn-in, second/);
  expect(site.sim.mutations(bad.id)).toHaveLength(1);
});

test.concurrent('a switch that fails keeps its domain out, and a repair has all of it checked', async () => {
  const { switches, trays } = site.nextRack();
  faults.set(switches[0].id, 'a link is down');
  const id = await site.schedule(switches[0]);
  await site.until(id, 'Held');
  expect(idsIn(runsOf(burnIn, id)[0])).toHaveLength(6);
  expect(trays.every(isMarked)).toBe(true);

  faults.delete(switches[0].id);
  const repair = await site.schedule(switches[0], [firmware('2.0.1')], { repairs: [{ value: id }] });
  await site.until(repair, 'Completed');
  expect(trays.some(isMarked)).toBe(false);
});

test.concurrent('an abort and a terminate leave no node unchecked, and a forced release ends the check', async () => {
  const trays = site.nextRack().trays.slice(0, 3);
  const ends = trays.map(stall);
  const ids = await Promise.all(trays.map((tray) => site.schedule(tray)));
  await eventually(() => expect(ids.map((id) => runsOf(burnIn, id).length)).toEqual([1, 1, 1]));
  const [aborted, terminated, freed] = ids;
  forced.push(freed);
  await Promise.all([site.abort(aborted), terminate(terminated), site.forceRelease(freed)]);
  await Promise.all([site.until(terminated, 'Held'), site.until(freed, 'Failed')]);
  await eventually(() => expect(runsOf(burnIn, freed)[0].isOpen).toBe(false));
  expect(trays.map(isMarked)).toEqual([true, true, false]);

  for (const end of ends) end();
  await site.retry(terminated);
  await Promise.all([site.until(aborted, 'Cancelled'), site.until(terminated, 'Completed')]);
  expect(trays.map(({ id }) => site.sim.mutations(id).length)).toEqual([1, 1, 1]);
});

test.concurrent('work that shares a drain does not ride on nodes that have failed their check', async () => {
  const { switches, trays } = site.nextRack();
  site.sim.tenantStays(trays[0].id);
  faults.set(trays[1].id, 'no');
  const host = await site.schedule(switches[0]);
  await site.until(host, /tenant/);
  const [onBad, onGood] = await Promise.all([1, 3].map((at) => site.schedule(trays[at])));
  await site.until(onBad, /waiting for operation/);
  site.sim.tenantLeaves(trays[0].id);
  await Promise.all([site.until(onGood, 'Completed'), site.until(onBad, /which is held/)]);
  expect(site.sim.mutations(trays[1].id)).toEqual([]);
});

test.concurrent('a check is run again after its worker is killed, and failures throw the breaker', async (context) => {
  let hasBeenKilled = false;
  const check = await startCheck(() => (hasBeenKilled ? 'too slow' : new Promise(() => undefined)));
  const own = await startStack({ worker: false, site: { checks: [check.config], breaker: { failuresInARow: 1 } } });
  const startWorker = () => serve(own.siteFile, own.server.address, { args: ['--role', 'worker'] });
  let worker = await startWorker();
  context.onTestFinished(async () => void (await Promise.all([worker.stop(), own.stop(), check.stop()])));
  const [tray] = own.nextRack().trays;
  const id = await own.schedule(tray);
  await eventually(() => expect(check.runs).toHaveLength(1));
  await worker.stop();
  hasBeenKilled = true;
  worker = await startWorker();
  await own.until(id, /too slow/, 120_000);
  expect(own.sim.marksOn(tray.id)).toEqual([id]);
  await eventually(async () => expect((await own.api.getSiteStatus()).pause?.cause).toBe('breaker'));
});

test.concurrent('a take waits for users, refuses what would end it, outlasts its time, and ends checked', async () => {
  const { id: rack, switches, trays } = site.nextRack();
  site.sim.raiseAlert(switches[0].id, { id: 'LinkDown', classifications: ['Hardware'] });
  const taking = await cli('take', switches[0].id, '--for', '1s', '--reason', 'a cable', '--yes', '--wait');
  expect([taking.code, trays.every(isMarked), trays.some(({ tenant }) => tenant)]).toEqual([0, true, false]);
  const id = taking.stdout.trim();
  expect(reasonOf(await site.until(id, 'Held'))).toMatch(/time ran out.*mnme give-back/);
  await eventually(async () =>
    expect((await cli('fleet', '--rack', rack)).stdout).toMatch(/TTTT +TT .*6 taken[^]* has 6 nodes/),
  );

  const repair = site.schedule(switches[0], [firmware()], { repairs: [{ value: id }] });
  for (const refused of await Promise.allSettled([site.abort(id), site.retry(id), site.forceRelease(id), repair]))
    expect(refused.reason?.details).toMatch(/hands may be inside/);
  const pushy = await site.schedule(trays[1], [power], { dangerSkipConflictExclusion: true, reason: 'now' });
  await site.until(pushy, new RegExp(`power is waiting for operation ${id}`));
  await site.abort(pushy);

  expect((await cli('extend', id, '--for', '2h')).stdout).toMatch(/In Progress: safe to touch/);
  faults.set(trays[0].id, 'a cable is loose');
  expect((await cli('give-back', id)).code).toBe(0);
  await site.until(id, /1 node held.*a cable is loose/);
  faults.delete(trays[0].id);
  await site.retry(id);
  await site.until(id, 'Completed');
  expect(runsOf(burnIn, id)[0].passed).toHaveLength(5);
  expect([...trays, ...switches].flatMap(({ id }) => [...site.sim.mutations(id), ...site.sim.marksOn(id)])).toEqual([]);
});

test.concurrent('a take that is terminated stays taken until it is given back', async () => {
  const [tray] = site.nextRack().trays;
  const id = await take(tray, 3600);
  await terminate(id);
  await eventually(() => site.temporal.workflow.getHandle(`recovery-${id}`).describe());
  await site.until(id, /^safe to touch/);
  expect(isMarked(tray)).toBe(true);
  await site.temporal.workflow.getHandle(`recovery-${id}`).signal('giveBack');
  await site.until(id, 'Completed');
  expect([isMarked(tray), runsOf(second, id).map(idsIn)]).toEqual([false, [[tray.id]]]);
});

test.concurrent('a take can be aborted before it is ready, and freed by force with the second flag after', async () => {
  const [busy, idle] = site.nextRack().trays;
  site.sim.tenantStays(busy.id);
  const plan = await site.api.planTake({ take: { request: { scope: scopeOf(busy), reason: 'a fan' }, seconds: 1 } });
  expect(plan).toMatchObject({ trays: 1, blockers: [], checks: ['burn-in', 'second'] });
  const early = (await cli('take', busy.id, '--for', '1h', '--reason', 'a fan', '--yes')).stdout.trim();
  await site.until(early, /tenant/);
  expect((await cli('give-back', early)).stderr).toMatch(/not a take whose nodes are ready/);
  await site.abort(early);
  await site.until(early, 'Cancelled');

  const id = await take(idle, 3600);
  await site.forceRelease(id, { evenIfRunning: true });
  await site.until(id, 'Failed');
  expect([isMarked(busy), isMarked(idle), runsOf(burnIn, early), runsOf(burnIn, id)]).toEqual([false, false, [], []]);
});

test.concurrent('a take of a held node mends it by hand', async () => {
  const [tray] = site.nextRack().trays;
  faults.set(tray.id, 'a GPU is missing');
  const held = await site.schedule(tray);
  await site.until(held, 'Held');
  const id = await take(tray, 3600, { repairs: [{ value: held }] });
  faults.delete(tray.id);
  await site.api.giveBackNodes({ maintenanceId: { value: id } });
  await site.until(id, 'Completed');
  expect([stateOf(await site.status(held)), isMarked(tray)]).toEqual(['Failed', false]);
});

test.concurrent('a take of a held node is not ready while its flash may be running', async () => {
  const [tray] = site.nextRack().trays;
  site.sim.holdJob(tray.id);
  const held = await site.schedule(tray);
  await site.until(held, /waiting for RMS/);
  await terminate(held);
  await site.until(held, 'Held');
  const id = await site.take(tray, 3600, { repairs: [{ value: held }] });
  const { results } = await site.until(id, /not safe to touch: a job/);
  expect([results[0].phase, isMarked(tray)]).toEqual(['NODE_PHASE_GUARDED', true]);
});

test.concurrent.for([
  [{ seconds: 0.5 }, /seconds: must be from 1 second to 30 days/],
  [{ request: { reason: ' ' } }, /reason: is required/],
  [{ request: { activities: [power] } }, /a take has none/],
])('a take with %j is refused', async ([{ request, ...rest }, why]) => {
  const scope = scopeOf(site.sim.racks[0].trays[0]);
  const take = site.api.takeNodes({ seconds: 1, ...rest, request: { scope, reason: 'a fan', ...request } });
  await expect(take).rejects.toThrow(why);
});
