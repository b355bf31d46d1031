import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { checkRecord } from '../../src/sim/checker.js';
import { firmware, nmx, nodeIn, nvos, power, reasonOf, stateOf } from '../support/operator.js';
import { ME } from '../support/other-user.js';
import { startStack } from '../support/stack.js';

let site;
const allowed = { repairs: {}, retries: {} };
beforeAll(async () => {
  site = await startStack({
    sim: { racks: 21 },
    site: { safeguard: { returnTimeout: '3s' }, rms: { unknownTimeout: '2s' } },
  });
});
afterAll(async () => {
  await site.stop();
  // No way out leaves a mark of ours, or removes anyone else's.
  expect(checkRecord(site.sim.record, allowed)).toEqual([]);
});

const flashing = /waiting for RMS to finish/;
const marked = (nodes) => nodes.filter(({ id }) => site.sim.marksOn(id).length > 0).map(({ id }) => id);
const ids = (nodes) => nodes.map(({ id }) => id);
const outcomes = (status, node) => nodeIn(status, node).activities.map(({ outcome }) => outcome.slice(8));
const workflow = (id) => site.temporal.workflow.getHandle(`maintenance-${id}`);
const mayRetry = (id) => (allowed.retries[id] = (allowed.retries[id] ?? 0) + 1);

async function repair(held, targets, activities) {
  const id = await site.schedule(targets, activities, { repairs: held.map((value) => ({ value })) });
  allowed.repairs[id] = held;
  return id;
}

describe.concurrent('a failed update', () => {
  test('is no longer named once its node has been freed', async () => {
    const [first, second] = site.nextRack().trays;
    for (const { id } of [first, second]) site.sim.failOnce(id, 'firmware');
    const id = await site.schedule([first, second]);
    await site.until(id, 'Held');
    await site.forceRelease(id, { nodeIds: [first.id] });
    const reason = reasonOf(await site.until(id, /^1 node held/));
    expect([reason.includes(first.id), reason.includes(second.id)]).toEqual([false, true]);
    await site.forceRelease(id);
    await site.until(id, 'Failed');
  });

  test('holds only the failed trays, each with its job and error, until a retry mends them', async () => {
    const { trays } = site.nextRack();
    for (const tray of trays.slice(0, 2)) site.sim.failOnce(tray.id, 'firmware');
    const id = await site.schedule(trays, [firmware(), power]);
    const status = await site.until(id, 'Held');

    expect(marked(trays)).toEqual(ids(trays.slice(0, 2)));
    expect(reasonOf(status)).toMatch(new RegExp(`firmware failed.*mnme retry ${id}.*mnme force-release ${id}`));
    expect(nodeIn(status, trays[0]).activities[0]).toMatchObject({
      rmsJobId: expect.stringMatching(/./),
      error: expect.stringMatching(/./),
    });
    expect([outcomes(status, trays[0]), outcomes(status, trays[3])]).toEqual([
      ['FAILED', 'SKIPPED'],
      ['SUCCEEDED', 'SUCCEEDED'],
    ]);
    await site.until(await site.schedule(trays[3], [firmware('3.0.0')]), 'Completed');

    mayRetry(id);
    await site.retry(id);
    await site.until(id, 'Completed');
    expect(trays.slice(0, 3).map((tray) => site.sim.mutations(tray.id).length)).toEqual([4, 4, 3]);
  });

  test("holds a switch's whole domain, leaves its fabric alone, and can be freed node by node", async () => {
    const { trays, switches, shelves, nodes } = site.nextRack();
    site.sim.failAlways(switches[0].id, 'nvos');
    const id = await site.schedule(switches, [nvos(), nmx], {
      extraSafeguardNodes: { powerShelfIds: [shelves[0].id] },
    });
    expect(outcomes(await site.until(id, 'Held'), switches[1])).toEqual(['SUCCEEDED', 'SKIPPED']);
    expect(marked(nodes)).toEqual(ids([...trays, ...switches]));
    await expect(site.abort(id)).rejects.toThrow(/FAILED_PRECONDITION.*frees no failed node/);
    await expect(site.forceRelease(id, { nodeIds: [shelves[0].id] })).rejects.toThrow(/does not hold/);

    const queued = await site.schedule(trays[0]);
    await site.until(queued, new RegExp(`held; "mnme status ${id}"`));
    await site.forceRelease(id, { nodeIds: [trays[0].id] });
    await site.until(queued, 'Completed');
    await expect(site.retry(id)).rejects.toThrow(/FAILED_PRECONDITION.*impact has grown/);
    await site.forceRelease(id, { reason: 'replaced the switch' });
    expect(reasonOf(await site.until(id, 'Failed'))).toContain(`released by force by ${ME}`);
  });

  test('stops at the first shelf of a rack', async () => {
    const { shelves, nodes } = site.nextRack();
    const [first, second] = shelves.toSorted((a, b) => (a.id < b.id ? -1 : 1));
    site.sim.failOnce(first.id, 'firmware');
    const id = await site.schedule(shelves);
    await site.until(id, 'Held');
    expect([marked(nodes), site.sim.mutations(second.id)]).toEqual([ids(nodes), []]);

    mayRetry(id);
    await workflow(id).signal('retry');
    await site.until(id, 'Completed');
    expect(shelves.map((shelf) => site.sim.firmwareOf(shelf.id))).toEqual(['2.0.0', '2.0.0']);
  });

  test('is released on request, and ends Failed', async () => {
    const { switches, nodes } = site.nextRack();
    site.sim.failOnce(switches[0].id, 'firmware');
    await site.until(await site.schedule(switches[0], [firmware()], { releaseOnFailure: true }), 'Failed');
    expect(marked(nodes)).toEqual([]);
  });

  test('includes a node that comes back with a new alert', async () => {
    const { trays } = site.nextRack();
    const letGo = site.sim.holdJob(trays[0].id);
    const id = await site.schedule(trays.slice(0, 2));
    await site.until(id, flashing);
    site.sim.raiseAlert(trays[0].id, { id: 'BmcSensor', classifications: ['Hardware'] });
    letGo();
    expect(reasonOf(await site.until(id, 'Held'))).toMatch(/did not come back healthy: BmcSensor/);
    expect(marked(trays)).toEqual([trays[0].id]);

    site.sim.clearAlert(trays[0].id);
    await site.retry(id);
    await site.until(id, 'Completed');
  });
});

describe.concurrent('a repair', () => {
  test('takes the held domain past the queue, and brings it back', async () => {
    const { trays, switches } = site.nextRack();
    site.sim.failOnce(switches[0].id, 'firmware');
    const broken = await site.schedule(switches[0]);
    await site.until(broken, 'Held');
    const queued = await site.schedule(trays[0]);

    const id = await repair([broken], switches[0], [firmware('2.0.1')]);
    await site.until(id, 'Completed');
    const old = await site.until(broken, 'Failed');
    expect([reasonOf(old), nodeIn(old, trays[0]).phase]).toEqual([expect.stringContaining(id), 'NODE_PHASE_MOVED']);
    await site.until(queued, 'Completed');
    expect(site.sim.firmwareOf(switches[0].id)).toBe('2.0.1');
  });

  test('keeps what it did not fix, for the next repair', async () => {
    const { trays, switches, nodes } = site.nextRack();
    for (const { id } of switches) site.sim.failOnce(id, 'firmware');
    const broken = await site.schedule(switches);
    await site.until(broken, 'Held');

    const partial = await repair([broken], switches[0], [firmware()]);
    expect(reasonOf(await site.until(partial, 'Held'))).toContain(`${switches[1].id}: firmware failed`);
    await site.until(broken, 'Failed');
    expect(site.sim.marksOn(trays[0].id)).toEqual([partial]);

    const trayOnly = await repair([partial], trays[0], [power]);
    expect(reasonOf(await site.until(trayOnly, 'Held'))).toContain(switches[1].id);
    await site.until(await repair([partial, trayOnly], switches[1], [firmware()]), 'Completed');
    for (const id of [partial, trayOnly]) await site.until(id, 'Failed');
    expect(marked(nodes)).toEqual([]);
  });

  test('is refused unless it impacts a held node', async () => {
    const { trays } = site.nextRack();
    site.sim.failOnce(trays[0].id, 'firmware');
    const broken = await site.schedule(trays[0]);
    await site.until(broken, 'Held');
    await expect(repair([broken], trays[1])).rejects.toThrow(/FAILED_PRECONDITION.*impacts none/);
    await site.forceRelease(broken);
    await site.until(broken, 'Failed');
    await expect(repair([broken], trays[0])).rejects.toThrow(/FAILED_PRECONDITION.*not Held/);
  });
});

describe.concurrent('an abort', () => {
  const ways = {
    'the API': (id) => site.abort(id),
    'the cancel signal': (id) => workflow(id).signal('cancel'),
    "Temporal's cancel": (id) => workflow(id).cancel(),
  };

  test.for(Object.keys(ways))('by %s sees the running job to its end, and starts nothing new', async (way) => {
    const [tray] = site.nextRack().trays;
    const letGo = site.sim.holdJob(tray.id);
    const id = await site.schedule(tray, [firmware(), power]);
    await site.until(id, flashing);
    await ways[way](id);
    const { audit } = await site.until(id, (status) => status.audit.length === 2);
    expect([audit[1].action, audit[1].verified, marked([tray])]).toEqual(['abort', way === 'the API', [tray.id]]);

    letGo();
    expect(outcomes(await site.until(id, 'Cancelled'), tray)).toEqual(['SUCCEEDED', 'SKIPPED']);
    expect(site.sim.mutations(tray.id)).toHaveLength(1);
  });

  test('in the drain gives everything back', async () => {
    const { trays, switches, nodes } = site.nextRack();
    site.sim.tenantStays(trays[0].id);
    const id = await site.schedule(switches[0]);
    await site.until(id, /tenant/);
    await site.abort(id);
    await site.until(id, 'Cancelled');
    expect([marked(nodes), site.sim.mutations(switches[0].id)]).toEqual([[], []]);
  });

  test('never frees a node whose job then fails', async () => {
    const [tray] = site.nextRack().trays;
    site.sim.failOnce(tray.id, 'firmware');
    const letGo = site.sim.holdJob(tray.id);
    const id = await site.schedule(tray);
    await site.until(id, flashing);
    await site.abort(id);
    letGo();
    await site.until(id, 'Held');
    expect(marked([tray])).toEqual([tray.id]);
    await workflow(id).signal('forceRelease', 'looked at it');
    await site.until(id, 'Failed');
  });
});

describe.concurrent('a forced release', () => {
  test('needs a second flag while a job runs', async () => {
    const [tray] = site.nextRack().trays;
    site.sim.holdJob(tray.id);
    const id = await site.schedule(tray, [firmware(), power]);
    await site.until(id, flashing);
    await expect(site.forceRelease(id)).rejects.toThrow(/FAILED_PRECONDITION.*even_if_running/);
    await workflow(id).signal('forceRelease', { evenIfRunning: true });
    expect(outcomes(await site.until(id, 'Failed'), tray)).toEqual(['UNKNOWN', 'SKIPPED']);
  });

  test('ends a stuck drain, and never leads to a change', async () => {
    const [tray] = site.nextRack().trays;
    site.sim.tenantStays(tray.id);
    const id = await site.schedule(tray);
    await site.until(id, /tenant/);
    await site.forceRelease(id);
    await site.until(id, 'Failed');
    expect([marked([tray]), site.sim.mutations(tray.id)]).toEqual([[], []]);
  });
});

test.concurrent('a guard that will not release holds the node, and is tried again until it does', async () => {
  const { trays } = site.nextRack();
  const mend = site.sim.refuseMarkRemoval(trays[0].id);
  const id = await site.schedule(trays.slice(0, 2));
  expect(reasonOf(await site.until(id, 'Held'))).toMatch(/will not release.*force-release/);
  expect(marked(trays)).toEqual([trays[0].id]);
  mend();
  await site.until(id, 'Completed');
});

test.concurrent('a signal that is malformed or does not apply is recorded and dropped', async () => {
  const [tray] = site.nextRack().trays;
  site.sim.tenantStays(tray.id);
  const id = await site.schedule(tray);
  await site.until(id, /tenant/);
  await workflow(id).signal('retry');
  await workflow(id).signal('forceRelease', { node: tray.id });
  await workflow(id).signal('cancel', 42);
  for (const notForPeople of ['notice', 'order']) await workflow(id).signal(notForPeople);
  const status = await site.until(id, ({ audit }) => audit.length === 6);
  expect(status.audit.slice(1).map(({ dropped }) => dropped)).toEqual(
    [/only a Held/, /malformed.*node/, /malformed/, /malformed/, /malformed/].map((pattern) =>
      expect.stringMatching(pattern),
    ),
  );
  expect(stateOf(status)).toBe('In Progress');
  site.sim.tenantLeaves(tray.id);
  await site.until(id, 'Completed');
});
