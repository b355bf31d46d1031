// What an operation says of a node must be what happened to it.
import { afterAll, beforeAll, expect, test } from 'vitest';
import { checkRecord } from '../../src/sim/checker.js';
import { rolloutsOf } from '../rollout/support.js';
import { firmware, nodeIn, nvos, reasonOf, stateOf } from '../support/operator.js';
import { startStack } from '../support/stack.js';

let site;
beforeAll(async () => {
  site = await startStack({
    sim: { racks: 10 },
    site: { safeguard: { returnTimeout: '4s' }, rms: { unknownTimeout: '2s', verifyTimeout: '2s' } },
  });
});
afterAll(() => site.stop());

const timesMarked = ({ id }) =>
  site.sim.record.filter(({ type, node }) => type === 'mark-placed' && node === id).length;
const resultOn = (status, node) => nodeIn(status, node).activities[0];

test.concurrent('a tray that would go back is left alone before any drain, unless it is forced', async () => {
  const [newer, older] = site.nextRack().trays;
  await site.until(await site.schedule(newer, [firmware('2.0.1')]), 'Completed');

  const status = await site.until(await site.schedule([newer, older], [firmware('2.0.0')]), (now) =>
    /Completed|Failed/.test(stateOf(now)),
  );
  expect([site.sim.firmwareOf(newer.id), timesMarked(newer), site.sim.firmwareOf(older.id)]).toEqual([
    '2.0.1',
    1,
    '2.0.0',
  ]);
  expect(resultOn(status, newer).note).toMatch(/BMC.*2\.0\.1.*--force-update/);

  await site.until(await site.schedule(newer, [firmware('2.0.0', { forceUpdate: true })]), 'Completed');
  expect(site.sim.firmwareOf(newer.id)).toBe('2.0.0');
});

test.concurrent('an image that the nodes run already drains nothing', async () => {
  const { trays, switches } = site.nextRack();
  await site.until(await site.schedule(switches[0], [firmware('1.0.0')]), 'Completed');
  expect([timesMarked(trays[0]), site.sim.mutations(switches[0].id)]).toEqual([0, []]);
});

test.concurrent('an NVOS install that changes nothing is no success because the switch was unreadable', async () => {
  const [node] = site.nextRack().switches;
  site.sim.unreadableUntilFlashed(node.id);
  site.sim.completeWithoutEffect(node.id);
  await site.until(await site.schedule(node, [nvos()]), 'Held');
  expect(site.sim.node(node.id).nvos).toBe('1.0.0');
});

test.concurrent('a refused login stops the operation before the drain, after one try', async () => {
  const { trays } = site.nextRack();
  site.sim.changePassword(trays[0].id);
  expect(reasonOf(await site.until(await site.schedule(trays), 'Failed'))).toMatch(/refused the login/);
  expect([site.sim.refusedLogins(trays[0].id), trays.map(timesMarked)]).toEqual([1, [0, 0, 0, 0]]);
});

test.concurrent("a node that is missing from the updater's answer is not flashed again", async () => {
  const [tray] = site.nextRack().trays;
  site.sim.leaveOutOfNextAnswer(tray.id);
  await site.until(await site.schedule(tray, [firmware('2.0.0', { forceUpdate: true })]), 'Completed');
  expect(site.sim.mutations(tray.id)).toHaveLength(1);
});

test.concurrent('a switch whose domain is the nil UUID takes out every tray that it may serve', async () => {
  const { trays, switches, nodes } = site.nextRack();
  for (const { id } of [switches[0], trays[1]]) site.sim.hideDomain(id);
  await site.until(await site.schedule(switches[0]), 'Completed');
  expect(checkRecord(site.sim.record.filter(({ node }) => nodes.some(({ id }) => id === node)))).toEqual([]);
});

test('an image that flashes well and never boots trips the breaker', async () => {
  const own = await startStack({ site: { breaker: { failuresInARow: 2 }, safeguard: { returnTimeout: '1s' } } });
  try {
    const { trays } = own.nextRack();
    own.sim.neverBoots('2.0.0');
    for (const tray of trays.slice(0, 2)) await own.until(await own.schedule(tray), 'Held');
    await own.until(await own.schedule(trays[2]), /breaker/);
    expect(own.sim.mutations()).toHaveLength(2);
  } finally {
    await own.stop();
  }
});

test('a rollout leaves a newer tray alone, and its operation says so', async () => {
  const [newer, older] = site.nextRack().trays;
  await site.until(await site.schedule(newer, [firmware('2.0.1')]), 'Completed');
  const rollouts = rolloutsOf(site);
  const { units } = await rollouts.until(await rollouts.start([newer, older]), 'Completed');
  expect([newer, older].map(({ id }) => site.sim.firmwareOf(id))).toEqual(['2.0.1', '2.0.0']);
  const { audit } = await site.status(units[0].operationId.value);
  expect(audit[0].values.left_alone).toMatch(new RegExp(`${newer.id}.*2\\.0\\.1.*--force-update`));
});
