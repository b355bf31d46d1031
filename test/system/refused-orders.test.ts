import { afterAll, beforeAll, expect, test } from 'vitest';
import { checkRecord } from '../../src/sim/checker.js';
import { rolloutsOf } from '../rollout/support.js';
import { firmware } from '../support/operator.js';
import { startStack } from '../support/stack.js';

let site;
beforeAll(async () => {
  site = await startStack({ sim: { racks: 2, shape: { trays: 2, switches: 1, shelves: 0 } } });
});
afterAll(async () => {
  await site.stop();
  expect(checkRecord(site.sim.record)).toEqual([]);
});

/** As a script does that repeats an order without reading the answer. */
async function pester(workflowId, signal) {
  const workflow = site.temporal.workflow.getHandle(workflowId);
  for (let sent = 0; sent < 1200; sent += 50)
    await Promise.all(Array.from({ length: 50 }, () => workflow.signal(signal, 'x'.repeat(1000))));
}

test('a rollout outlives 1,200 refused orders, and obeys the next that applies', async () => {
  const rollouts = rolloutsOf(site);
  const rack = site.nextRack();
  const letGo = site.sim.holdJob(rack.trays[0].id);
  const id = await rollouts.start([rack], { canary: 0 });
  await expect.poll(() => site.sim.mutations(rack.trays[0].id), { timeout: 30_000 }).toHaveLength(1);
  await pester(`rollout-${id}`, 'resume');
  // Although it is in the middle of a wait, it goes on in a new run, which has all its signals left.
  const runs = async () => (await site.temporal.workflow.count(`WorkflowId = 'rollout-${id}'`)).count;
  await expect.poll(runs).toBeGreaterThan(1);
  await rollouts.pause(id);
  letGo();
  await rollouts.until(id, 'Completed');
  const { entries } = await site.api.listAuditEntries({ since: new Date(0) });
  expect(entries.filter(({ action }) => action === 'pause')).toHaveLength(1);
});

test('an operation outlives 1,200 refused orders, and finishes its work', async () => {
  const [tray] = site.nextRack().trays;
  const letGo = site.sim.holdJob(tray.id);
  const id = await site.schedule(tray, [firmware()]);
  await expect.poll(() => site.sim.mutations(tray.id), { timeout: 30_000 }).toHaveLength(1);
  await pester(`maintenance-${id}`, 'retry');
  letGo();
  await site.until(id, 'Completed');
});
