// What is said of versions, and a switch's password around an install. RMS restarts here, so the tests run one at a time.
import { afterAll, afterEach, beforeAll, expect, test } from 'vitest';
import { checkRecord } from '../../src/sim/checker.js';
import { eventually } from '../support/eventually.js';
import { firmware, nmx, nodeIn, nvos, scopeOf } from '../support/operator.js';
import { startStack } from '../support/stack.js';

let site, sim;
const allowed = { retries: {}, held: [] };
beforeAll(async () => {
  site = await startStack({ sim: { racks: 10, shape: { trays: 2, switches: 2, shelves: 0 }, tenancy: 0 } });
  ({ sim } = site);
});
afterEach(() => sim.heal());
afterAll(async () => {
  await site.stop();
  expect(checkRecord(sim.record, allowed)).toEqual([]);
});

const runs = ({ id }, version) => (sim.node(id).flashed = { BMC: version, HMC: version, BIOS: version });
const changes = ({ id }) => sim.mutations(id).map(({ kind }) => kind);
const result = (status, node) => nodeIn(status, node).activities[0];
const restores = () => sim.calls('UpdateSwitchSystemPassword');

test('a newer version is left alone, and one with no order is named by the plans and the audit', async () => {
  const [newer, odd] = site.nextRack().trays;
  runs(newer, '96.00.A6.00.01');
  runs(odd, 'engineering sample');
  const request = { scope: scopeOf([newer, odd]), activities: [firmware('96.00.74.00.01')] };
  const doubt = 'BMC engineering sample and 96.00.74.00.01 have no order, so this may be a downgrade';

  const { warnings } = await site.api.planMultiNodeMaintenance({ request });
  const { units } = await site.api.planRollout({ rollout: { request } });
  const { audit } = await site.until(await site.schedule([newer, odd], request.activities), 'Failed');

  expect([changes(newer), changes(odd)]).toEqual([[], ['firmware']]);
  expect(audit.slice(1)).toMatchObject([{ action: 'flash-unordered', reason: doubt }]);
  expect(units[0].matchingNodeIds).toEqual([]);
  for (const notes of [warnings, [...units[0].blockers, ...units[0].warnings]])
    expect(notes).toEqual([expect.stringContaining('which is newer than'), expect.stringContaining(doubt)]);
});

test('an install that loses the password gets it back, once, before anything logs in', async () => {
  const { switches } = site.nextRack();
  const before = restores();
  sim.losePasswordAtInstall(switches[0].id);
  const status = await site.until(await site.schedule(switches, [nvos(), nmx]), 'Completed');
  expect([sim.hasFactoryPassword(switches[0].id), sim.refusedLogins(switches[0].id)]).toEqual([false, 0]);
  expect([restores() - before, result(status, switches[0]).versionAfter]).toEqual([2, '2.0.0']);
});

test('so does one that fails, and its retry can log in', async () => {
  const [one] = site.nextRack().switches;
  sim.losePasswordAtInstall(one.id);
  sim.failOnce(one.id, 'nvos');
  const id = await site.schedule(one, [nvos()]);
  expect(result(await site.until(id, 'Held'), one).error).toBe('the device rejected image 2.0.0');
  expect(sim.hasFactoryPassword(one.id)).toBe(false);
  allowed.retries[id] = 1;
  await site.retry(id);
  await site.until(id, 'Completed');
});

test('a password that cannot be restored holds the switch, and no login is tried', async () => {
  const [one] = site.nextRack().switches;
  sim.losePasswordAtInstall(one.id);
  sim.failOnce(one.id, 'password');
  const status = await site.until(await site.schedule(one, [nvos()]), 'Held');
  allowed.held.push(status.id.value);
  expect(result(status, one).error).toBe('its password could not be restored: the switch does not answer');
  expect(sim.refusedLogins(one.id)).toBe(0);
});

test('a restore whose reply or job is lost is sent again, and the install is not', async () => {
  const [one] = site.nextRack().switches;
  const before = restores();
  sim.losePasswordAtInstall(one.id);
  sim.failNextCalls('UpdateSwitchSystemPassword');
  const letGo = sim.holdPasswordJob(one.id);
  const id = await site.schedule(one, [nvos()]);
  await eventually(() => expect(restores() - before).toBe(2));
  sim.restartRms();
  await eventually(() => expect(restores() - before).toBe(3));
  letGo();
  await site.until(id, 'Completed');
  expect([changes(one), sim.hasFactoryPassword(one.id)]).toEqual([['nvos'], false]);
});

test('an install whose own reply is lost costs one refused login', async () => {
  const [one] = site.nextRack().switches;
  sim.losePasswordAtInstall(one.id);
  sim.loseNextReply('ApplySwitchSystemImage');
  await site.until(await site.schedule(one, [nvos()]), 'Completed');
  expect([changes(one), sim.hasFactoryPassword(one.id), sim.refusedLogins(one.id)]).toEqual([['nvos'], false, 1]);
});
