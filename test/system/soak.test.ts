// Soaking, the pause after the canary, and going back.
import { afterAll, beforeAll, expect, test } from 'vitest';
import { createSoakWatch } from '../../src/activities/rollout-soak.js';
import { createNicoInventory } from '../../src/drivers/inventory/nico.js';
import { checkRecord } from '../../src/sim/checker.js';
import { drainsOf, flashedTo, goBackFrom, rolloutsOf, statesOf, versionsIn } from '../rollout/support.js';
import { TYPES } from '../sim/drivers.js';
import { startCheck } from '../support/check.js';
import { mnme } from '../support/cli.js';
import { eventually } from '../support/eventually.js';
import { firmware, PATIENT, reasonOf, scopeOf, stateOf } from '../support/operator.js';
import { startReceiver } from '../support/receiver.js';
import { startStack } from '../support/stack.js';

let site, sim, rollouts, receiver, burnIn;
const allowed = { repairs: {} };
const FAILS_CHECK = '2.6.6';
beforeAll(async () => {
  burnIn = await startCheck(({ id, kind }) => kind === 'compute' && sim.firmwareOf(id) === FAILS_CHECK && 'NCCL hangs');
  site = await startStack({
    web: true,
    sim: { racks: 21, shape: { trays: 2, switches: 1, shelves: 0 }, tenancy: 0 },
    site: async ({ dir }) => {
      receiver = await startReceiver(dir);
      return { notify: [receiver.entry('json', ['held'])], checks: [burnIn.config] };
    },
  });
  [sim, rollouts] = [site.sim, rolloutsOf(site)];
});
afterAll(async () => {
  receiver.close();
  await site.stop();
  burnIn.stop();
  expect(checkRecord(sim.record, allowed)).toEqual([]);
});

const HOUR = 3600;
const racks = (amount) => Array.from({ length: amount }, () => site.nextRack());
const drains = (some) => some.map((rack) => drainsOf(sim, rack).length);
const idsOf = (nodes) => nodes.map(({ id }) => id);
const run = (...args) => mnme(args, { env: { MNME_API: site.apiAddress } });
const soaking = ({ soakEndTime }) => soakEndTime !== undefined;
const expectTold = (id, reason) =>
  eventually(() => expect(receiver.json.find((notice) => notice.id === id)?.reason).toMatch(reason));

test.concurrent('an image that falls sick later stops in the soak, and the printed command takes it back', async () => {
  const all = racks(2);
  const [current, sick] = all[0].trays;
  await site.until(await site.schedule(current), 'Completed');
  const id = await rollouts.start(all, { soakSeconds: HOUR });
  const { soakEndTime } = await rollouts.until(id, soaking);
  expect(reasonOf(await rollouts.get(id))).toContain(`Soaking until ${soakEndTime.toISOString()}`);
  expect(all[0].nodes.flatMap((node) => sim.marksOn(node.id))).toEqual([]);

  sim.raiseAlert(sick.id, { id: 'Xid', classifications: ['Hardware', `it's $(exit 1) "bad"`] });
  expect(reasonOf(await rollouts.until(id, 'Held'))).toContain(`1 node has gained an alert: ${sick.id}: Xid`);
  await expectTold(id, /stopped in the soak/);

  const back = await goBackFrom(site, id);
  await eventually(async () => {
    const { fleet } = await (await fetch(`${site.webUrl}/overview`)).json();
    expect(fleet.rollouts.find((card) => card.id === id).commands.at(-1).command).toBe(back.printed);
  });
  await rollouts.until(back.id, 'Completed');
  expect(flashedTo(sim, all, '1.0.0')).toEqual(idsOf(all[0].nodes.filter((node) => node !== current)));
  expect([sim.firmwareOf(current.id), drains(all)[1]]).toEqual(['2.0.0', 0]);
});

test.concurrent('a soak outlasts its run, and after a resume it stops only for other alerts', async () => {
  const [rack] = racks(1);
  const [first, second] = rack.trays;
  sim.raiseAlert(second.id, { id: 'OldFan' });
  const id = await rollouts.start(rack, { soakSeconds: HOUR }, { ignoredHealthAlertClassifications: ['Unclassified'] });
  const { soakEndTime } = await rollouts.until(id, soaking);
  const workflow = site.temporal.workflow.getHandle(`rollout-${id}`);
  const { runId } = await workflow.describe();
  // They fill the history, so that it continues as new at its next step.
  await Promise.all(Array.from({ length: 500 }, () => workflow.signal('noise')));

  sim.raiseAlert(first.id, { id: 'Xid' });
  expect(reasonOf(await rollouts.until(id, 'Held'))).toContain(`1 node has gained an alert: ${first.id}: Xid`);
  expect(await rollouts.resume(id)).toMatchObject({ soakEndTime, status: { state: 'In Progress' } });
  sim.raiseAlert(second.id, { id: 'Xid' });
  expect(reasonOf(await rollouts.until(id, 'Held'))).toContain(`1 node has gained an alert: ${second.id}: Xid`);
  expect((await workflow.describe()).runId).not.toBe(runId);
});

test.concurrent('a soak still watches the nodes of an operation that neither Temporal nor the record has', async () => {
  const [rack] = racks(1);
  const id = await rollouts.start(rack.switches, { soakSeconds: HOUR });
  await rollouts.until(id, soaking);
  sim.raiseAlert(rack.trays[0].id, { id: 'Xid' });

  const follower = { readOperation: async () => undefined, whyBehind: () => undefined };
  const inventory = createNicoInventory({ address: sim.nicoAddress, types: TYPES, maxAgeMs: 0 });
  const watch = createSoakWatch({ temporal: site.temporal, follower, inventory, guards: [] } as never);
  const { found } = await watch(id, 0, async () => []).finally(inventory.close);
  expect(found?.nodes).toMatchObject([{ id: rack.trays[0].id }]);
});

test.concurrent('it waits for a person after the canary, who is told', async () => {
  const all = racks(2);
  const flags = [...all.flatMap((rack) => ['--rack', rack.id]), '--power', '--pause-after-canary', '--soak', '1s'];
  expect((await run('plan', '--rollout', ...flags)).stdout).toMatch(/Soaks for 1s.*adds 2s.*\n.*waits for a person/);
  const id = (await run('rollout', ...flags, '--yes')).stdout.trim();
  const held = await rollouts.until(id, 'Held');
  expect(reasonOf(held)).toBe(`the canary is done, and waits for a person. To go on: mnme rollout resume ${id}`);
  await expectTold(id, /the canary is done/);
  expect([drains(all), held.goingBack]).toEqual([[1, 0], undefined]);

  // The soak looks once more, and an alert under another operation's hands is not the rollout's.
  const [tray] = all[0].trays;
  const letGo = sim.holdJob(tray.id);
  const other = await site.schedule(tray);
  await eventually(() => expect(flashedTo(sim, all, '2.0.0')).toEqual([tray.id]));
  sim.raiseAlert(tray.id, { id: 'HeartbeatTimeout' });
  await rollouts.resume(id);
  expect(stateOf(await rollouts.until(id, (now) => stateOf(now) !== 'In Progress'))).toBe('Completed');
  sim.clearAlert(tray.id);
  letGo();
  await site.until(other, 'Completed');

  const { stdout } = await run('plan', '--changed-by', other.slice(0, 13), '--power', '--json');
  expect(JSON.parse(stdout).nodes.map(({ node }) => node.id)).toEqual([tray.id]);
});

test.concurrent('a patient rollout that soaks has a barrier after each wave, the last too', async () => {
  const all = racks(4);
  const id = await rollouts.start(all, { ...PATIENT, soakSeconds: 2, waveSize: 2 });
  const { units, updateTime } = await rollouts.until(id, 'Completed');
  expect(units.map(({ wave }) => wave).sort()).toEqual([0, 1, 1, 2]);
  const marks = (wave) => {
    const operations = units.filter((unit) => unit.wave === wave).map(({ operationId }) => operationId.value);
    return sim.record.filter(({ operation }) => operations.includes(operation));
  };
  const next = [marks(1)[0].at, marks(2)[0].at, updateTime.getTime()];
  for (const wave of [0, 1, 2]) expect(next[wave] - marks(wave).at(-1).at).toBeGreaterThanOrEqual(2000);
});

test.concurrent.for([
  ['fails to flash', '2.0.0', /r\d+ \(Held: .*firmware failed/],
  ['flashes well and fails its check', FAILS_CHECK, /r\d+ \(Held: .*check burn-in failed: NCCL hangs/],
])('an image that %s stops at the canary, and the printed command takes it back', async ([, version, why]) => {
  const all = racks(2);
  if (version !== FAILS_CHECK) sim.failOnce(all[0].switches[0].id, 'firmware');
  const id = await rollouts.start(all, { soakSeconds: HOUR }, { activities: [firmware(version)] });
  const stopped = await rollouts.until(id, 'Held');
  expect(reasonOf(stopped)).toMatch(why);
  const [{ operationId: held }] = stopped.units;
  expect(sim.marksOn(all[0].trays[0].id)).toEqual([held.value]);

  const back = await goBackFrom(site, id);
  expect(back.shown).toContain(`Takes over the held nodes of ${held.value}`);
  const [{ operationId: repair }] = (await rollouts.until(back.id, 'Completed')).units;
  allowed.repairs[repair.value] = [held.value];
  expect(flashedTo(sim, all, '1.0.0')).toEqual(flashedTo(sim, all, version));
  expect([versionsIn(sim, all[0]), drains(all)]).toEqual([['1.0.0'], [2, 0]]);
  expect(all[0].nodes.flatMap((node) => sim.marksOn(node.id))).toEqual([]);
});

test.concurrent('without a soak, the printed command still carries the alerts that the nodes have gained', async () => {
  const all = racks(2);
  sim.raiseAlert(all[1].trays[0].id, { id: 'Leak', classifications: ['Leak'] });
  const id = await rollouts.start(all, { pauseAfterCanary: true });
  await rollouts.until(id, 'Held');
  sim.raiseAlert(all[0].trays[0].id, { id: 'Xid', classifications: ['Hardware'] });
  expect((await rollouts.get(id)).goingBack).toEqual({
    command: `mnme rollout --changed-by ${id} --firmware EARLIER_MANIFEST --force-update --ignore-alert Hardware`,
    problem: '',
  });
});

test.concurrent('racks stand for their nodes of some kinds, and what makes no sense is refused', async () => {
  const [rack] = racks(1);
  const rollout = { request: { scope: scopeOf(rack), activities: [firmware()] } };
  const { units } = await site.api.planRollout({ rollout, kinds: 'compute' });
  expect(units.flatMap(({ nodes }) => nodes.map(({ node }) => node.id)).sort()).toEqual(idsOf(rack.trays).sort());

  const refusals = [
    [{ kinds: 'tray' }, /kinds\[0\]: must be one of/],
    [{ kinds: 'power_shelf' }, /kinds: no node in scope/],
    [{ soakSeconds: 0 }, /soak_seconds: must be from 1 second/],
    [{ soakSeconds: NaN }, /soak_seconds: must be from 1 second/],
    [{ pauseAfterCanary: true, rollout: { ...rollout, canary: 0 } }, /it needs a canary/],
  ];
  for (const [more, why] of refusals)
    await expect(site.api.startRolloutWithOptions({ rollout, ...more })).rejects.toThrow(why);

  // With no nodes, the --where would choose among all the site's.
  const idle = await site.schedule(rack.switches[0], [firmware('1.0.0')]);
  await site.until(idle, 'Completed');
  const refused = await run('schedule', '--changed-by', idle, '--where', 'kind=compute', '--power', '--yes');
  expect(refused).toMatchObject({ code: 2, stderr: expect.stringContaining('has changed no node') });
});

test('a soak does not pass while the site cannot be read', async () => {
  const all = racks(2);
  const id = await rollouts.start(all, { soakSeconds: 1, pauseAfterCanary: true });
  await rollouts.until(id, 'Held');
  sim.stopNico();
  await rollouts.resume(id);
  const waiting = await rollouts.until(id, (now) => /until the updated nodes' health can be read/.test(reasonOf(now)));
  expect(statesOf(waiting)).toEqual(['Completed', 'Scheduled']);
  sim.raiseAlert(all[0].trays[0].id, { id: 'Xid' });
  sim.startNico();
  expect(reasonOf(await rollouts.until(id, 'Held'))).toMatch(/stopped in the soak/);
  expect(drains(all)).toEqual([1, 0]);
});
