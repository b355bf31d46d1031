import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { checkRecord } from '../../src/sim/checker.js';
import { manifestFor } from '../../src/sim/site.js';
import { mnme } from '../support/cli.js';
import { eventually } from '../support/eventually.js';
import { firmware, nmx, nvos, power, reasonOf, scopeOf, stateOf } from '../support/operator.js';
import { ME } from '../support/other-user.js';
import { startStack } from '../support/stack.js';
import { drainsOf, rolloutsOf, statesOf, versionsIn } from '../rollout/support.js';

let site, sim, rollouts;
const allowed = { repairs: {}, retries: {}, held: [] };
beforeAll(async () => {
  site = await startStack({ sim: { racks: 32, shape: { trays: 2, switches: 1, shelves: 0 } } });
  [sim, rollouts] = [site.sim, rolloutsOf(site)];
});
afterAll(async () => {
  await site.stop();
  expect(checkRecord(sim.record, allowed)).toEqual([]);
});

const racks = (amount) => Array.from({ length: amount }, () => site.nextRack());
const drains = (some) => some.map((rack) => drainsOf(sim, rack).length);
const workflow = (id) => site.temporal.workflow.getHandle(`rollout-${id}`);
const flashing = (node) =>
  eventually(() => expect(sim.record.some((event) => event.type === 'mutation' && event.node === node.id)).toBe(true));

async function repair(rack, held, version) {
  const id = await site.schedule(rack, [firmware(version)], { repairs: [held] });
  allowed.repairs[id] = [held.value];
  await site.until(id, 'Completed');
  return id;
}

test.concurrent('a bad image stops at the canary, and a repair brings that domain back', async () => {
  const all = racks(3);
  sim.badImage('6.6.6');
  const id = await rollouts.start(all, { maxFailures: 5 }, { activities: [firmware('6.6.6')] });
  const stopped = await rollouts.until(id, 'Held');
  expect(reasonOf(stopped)).toMatch(`a canary failed. ${all[0].id} (Held`);
  expect(drains(all)).toEqual([1, 0, 0]);

  await repair(all[0], stopped.units[0].operationId, '1.5.0');
  expect(versionsIn(sim, all[0])).toEqual(['1.5.0']);
  // Another image proves nothing about this one.
  await rollouts.until(id, ({ units }) => units[0].state === 'Failed');
  await rollouts.abort(id);
  expect(statesOf(await rollouts.until(id, 'Cancelled'))).toEqual(['Failed', 'Cancelled', 'Cancelled']);
  expect(drains(all)).toEqual([2, 0, 0]);
});

test.concurrent(
  'past the threshold it stops, and completes once a retry and a repair have mended the units',
  async () => {
    const all = racks(3);
    for (const rack of all.slice(0, 2)) sim.failOnce(rack.switches[0].id, 'firmware');
    const id = await rollouts.start(all, { canary: 0, waveSize: 1, maxFailures: 1 });
    const stopped = await rollouts.until(id, 'Held');
    expect(reasonOf(stopped)).toMatch('2 units failed and max_failures is 1');
    expect(drains(all)).toEqual([1, 1, 0]);

    const [first, second] = stopped.units.map(({ operationId }) => operationId);
    allowed.retries[first.value] = 1;
    const [repairId] = await Promise.all([repair(all[1], second, '2.0.0'), site.retry(first.value)]);
    await rollouts.resume(id);
    expect((await rollouts.until(id, 'Completed')).units[1].repairId.value).toBe(repairId);
    expect(all.flatMap((rack) => versionsIn(sim, rack))).toEqual(['2.0.0', '2.0.0', '2.0.0']);
  },
);

test.concurrent('run again it does only what is left, and a skipped unit is no canary', async () => {
  const all = racks(3);
  const activities = [firmware(), nvos(), power, nmx];
  await Promise.all([
    rollouts.start(all[0], {}, { activities }).then((id) => rollouts.until(id, 'Completed')),
    site.schedule(all[1].trays[0]).then((id) => site.until(id, 'Completed')),
  ]);
  const plan = await site.api.planRollout({ rollout: { request: { scope: scopeOf(all), activities } } });
  expect(plan.units.map(({ wave, skipped, trays }) => [wave, skipped, trays])).toEqual([
    [0, true, 0],
    [0, false, 2],
    [1, false, 2],
  ]);

  const from = sim.record.length;
  const status = await rollouts.until(await rollouts.start(all, {}, { activities }), 'Completed');
  expect(statesOf(status)).toEqual(['skipped', 'Completed', 'Completed']);
  expect(status.units.map(({ wave }) => wave)).toEqual([0, 0, 1]);
  expect(drains(all)).toEqual([1, 2, 1]);
  expect(sim.record.slice(from).filter(({ type, node }) => type === 'mutation' && node === all[1].trays[0].id)).toEqual(
    [],
  );
  expect(all.flatMap((rack) => versionsIn(sim, rack))).toEqual(['2.0.0', '2.0.0', '2.0.0']);

  for (const asked of [[firmware('2.0.0', { forceUpdate: true })], [power]]) {
    const again = await site.api.planRollout({ rollout: { request: { scope: scopeOf(all), activities: asked } } });
    expect(again.trays).toBe(6);
  }
});

test.concurrent('a pause takes back what has not started, outlives a continue-as-new, and is audited', async () => {
  const all = racks(2);
  const letGo = sim.holdJob(all[0].trays[0].id);
  sim.raiseAlert(all[1].trays[0].id, { id: 'Leak' });
  const token = { idempotencyToken: 'paused' };
  const id = await rollouts.start(all, { canary: 0 }, token);
  const waiting = await rollouts.until(id, (status) => /health/.test(reasonOf(status)));
  await flashing(all[0].trays[0]);
  await rollouts.pause(id);
  await rollouts.until(id, 'Held');
  expect(stateOf(await site.status(waiting.units[1].operationId.value))).toBe('Cancelled');
  sim.clearAlert(all[1].trays[0].id);

  // Orders that do not apply fill the history, until the next step hands over to a new run.
  const { runId } = await workflow(id).describe();
  for (let sent = 0; sent < 500; sent += 25)
    await Promise.all(Array.from({ length: 25 }, () => workflow(id).signal('pause', 7)));
  letGo();
  await eventually(async () => expect((await workflow(id).describe()).runId).not.toBe(runId));
  expect(await rollouts.start(all, { canary: 0 }, token)).toBe(id);
  expect(drains(all)).toEqual([1, 0]);

  await workflow(id).signal('resume', 'from the page');
  const { audit } = await rollouts.until(id, 'Completed');
  expect(drains(all)).toEqual([1, 1]);
  expect(audit.filter(({ dropped }) => !dropped).map(({ action, verified }) => [action, verified])).toEqual([
    ['rollout', true],
    ['pause', true],
    ['resume', false],
  ]);
  expect(audit[2].dropped).toMatch('malformed');
  const listed = async () => (await site.api.listRollouts()).rollouts.filter((one) => one.id.value === id);
  await eventually(async () => expect(await listed()).toMatchObject([{ state: 'Completed', requester: ME }]));
});

test.concurrent.for(['the API', "Temporal's cancel"])(
  'an abort by %s sees the running flash to its end',
  async (way) => {
    const all = racks(2);
    const letGo = sim.holdJob(all[0].trays[0].id);
    const id = await rollouts.start(all);
    await flashing(all[0].trays[0]);
    await (way === 'the API' ? rollouts.abort(id) : workflow(id).cancel());
    const aborting = await rollouts.until(id, (status) => /^aborted.*Waiting for/.test(reasonOf(status)));
    await expect(rollouts.resume(id)).rejects.toThrow('it is ending');
    letGo();
    await rollouts.until(id, 'Cancelled');
    expect(stateOf(await site.status(aborting.units[0].operationId.value))).toBe('Cancelled');
    expect(drains(all)).toEqual([1, 0]);
  },
);

test.concurrent('one token makes one rollout, and a terminated one says so', async () => {
  const all = racks(2);
  const later = { idempotencyToken: 'once', startTime: new Date(Date.now() + 3_600_000) };
  const [id, again] = await Promise.all([rollouts.start(all, {}, later), rollouts.start(all.toReversed(), {}, later)]);
  expect(again).toBe(id);
  await expect(rollouts.start(all, { waveSize: 2 }, later)).rejects.toThrow('ALREADY_EXISTS');
  await rollouts.until(id, ({ units }) => units[0].operationId);
  const children = site.temporal.workflow.count.bind(site.temporal.workflow, `MnmeOrigin = 'rollout ${id}'`);
  await eventually(async () => expect((await children()).count).toBe(1));
  await workflow(id).terminate();
  expect(reasonOf(await rollouts.until(id, 'Failed'))).toMatch('terminated');
  await expect(rollouts.pause(id)).rejects.toThrow('it has ended as Failed');
});

test.concurrent('at its expiry it starts nothing more', async () => {
  const all = racks(2);
  for (const { trays } of all) sim.raiseAlert(trays[0].id, { id: 'Leak' });
  const id = await rollouts.start(all, {}, { expireTime: new Date(Date.now() + 10_000) });
  expect(reasonOf(await rollouts.until(id, 'Failed'))).toMatch('it expired');
  expect(drains(all)).toEqual([0, 0]);
});

test.concurrent.for([
  [[], {}, {}, 'scope: either name'],
  [[{ id: 'r1' }], { allRacks: true }, {}, 'scope: either name'],
  [[{ id: 'nowhere' }], {}, {}, 'not in the inventory: nowhere'],
  [[{ id: 'r1' }], { waveSize: 0 }, {}, 'wave_size: must be from 1 to 200'],
  [[{ id: 'r1' }], {}, { dangerSkipConflictExclusion: true, reason: 'x' }, 'not for a rollout'],
])('it refuses %j %j %j', async ([targets, pace, request, message]) => {
  await expect(rollouts.start(targets, pace, request)).rejects.toThrow(message);
});

test.concurrent('the commands plan, run and show a rollout', async () => {
  const all = racks(2);
  const manifest = join(site.dir, 'manifest.json');
  writeFileSync(manifest, manifestFor('2.0.0'));
  const run = (...args) => mnme([...args, '--api', site.apiAddress]);
  const what = [...all.flatMap(({ id }) => ['--rack', id]), '--firmware', manifest];

  const plan = await run('plan', '--rollout', ...what);
  expect(plan.stdout).toMatch(new RegExp(`canary +1 +3 +2 +8 +1 +${all[0].id}\n`));
  expect(drains(all)).toEqual([0, 0]);
  const watched = await run('rollout', ...what, '--yes', '--watch');
  expect(watched).toMatchObject({ code: 0, stderr: expect.stringMatching(/^Accepted[^\n]*\n$/) });
  expect(all.flatMap((rack) => versionsIn(sim, rack))).toEqual(['2.0.0', '2.0.0']);

  const [, id] = /([\da-f-]{36}) +rollout of/.exec(watched.stdout);
  const [status, list, pause] = await Promise.all([
    run('status', id, '--json'),
    run('rollout', 'list'),
    run('rollout', 'pause', id),
  ]);
  expect(JSON.parse(status.stdout).units).toHaveLength(2);
  expect(list.stdout).toMatch(id);
  expect(pause).toMatchObject({ code: 2, stderr: expect.stringMatching('it has ended as Completed') });
});
