import { afterAll, beforeAll, expect, test } from 'vitest';
import { startCheck } from '../support/check.js';
import { startStack } from '../support/stack.js';

const failing = new Set();
let site, check;
beforeAll(async () => {
  check = await startCheck(({ id }) => failing.has(id) && 'links are down');
  site = await startStack({ site: { checks: [check.config] } });
});
afterAll(() => Promise.all([site.stop(), check.stop()]));

/** A switch fails its check, and one of its trays is taken and given back. */
async function splitHold() {
  const { switches, trays } = site.nextRack();
  const [faulty, tray] = [switches[0], trays[1]];
  failing.add(faulty.id);
  const first = await site.schedule(faulty);
  await site.until(first, 'Held');
  const take = await site.take(tray, 600, { repairs: [{ value: first }] });
  await site.until(take, /safe to touch/);
  await site.api.giveBackNodes({ maintenanceId: { value: take } });
  await site.until(take, /^1 node held.*links are down/);
  const passedAt = () => check.runs.find((run) => run.operationId === take && run.passed.includes(tray.id))?.endedAt;
  return { first, take, faulty, tray, passedAt };
}

test.concurrent('a tray that is held for a switch is checked and returns once the switch has passed', async () => {
  const { first, take, faulty, tray, passedAt } = await splitHold();
  for (const id of [first, take]) {
    await site.retry(id);
    await site.until(id, /held.*links are down.*force-release/);
  }
  expect(site.sim.marksOn(tray.id)).toEqual([take]);

  failing.delete(faulty.id);
  await site.retry(first);
  await site.until(take, 'Completed');
  const release = site.sim.record.findLast(({ type, node }) => type === 'mark-removed' && node === tray.id);
  expect(release.at).toBeGreaterThanOrEqual(passedAt());
  expect(site.sim.marksOn(tray.id)).toEqual([]);
});

test.concurrent('if the switch is released by force, a retry frees the tray', async () => {
  const { first, take, tray, passedAt } = await splitHold();
  await site.forceRelease(first);
  await site.until(first, 'Failed');
  expect([site.sim.marksOn(tray.id), passedAt()]).toEqual([[take], undefined]);
  await site.retry(take);
  await site.until(take, 'Completed');
  expect([site.sim.marksOn(tray.id), passedAt()]).toEqual([[], expect.any(Number)]);
});
