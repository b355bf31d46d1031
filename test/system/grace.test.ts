import { expect, onTestFinished, test } from 'vitest';
import { checkRecord } from '../../src/sim/checker.js';
import { reasonOf } from '../support/operator.js';
import { startStack } from '../support/stack.js';

async function switchUpdateWithOneStubbornTenant(overrides) {
  const site = await startStack({ site: overrides });
  onTestFinished(site.stop);
  const { trays, switches } = site.nextRack();
  site.sim.tenantStays(trays[1].id);
  return { site, tray: trays[1], id: await site.schedule(switches[0]) };
}

test('under the fail policy, one tenant who outlasts the grace gets everyone their nodes back', async () => {
  const { site, tray, id } = await switchUpdateWithOneStubbornTenant({ safeguard: { grace: '1s' } });
  expect(reasonOf(await site.until(id, 'Failed'))).toMatch(new RegExp(`the grace ended.*${tray.id}.*tenant`));
  expect([site.sim.mutations(), checkRecord(site.sim.record), tray.tenant]).toEqual([[], [], expect.any(String)]);
});

test('under the evict policy, that tenant alone is forced off, and not before the grace has ended', async () => {
  const { site, tray, id } = await switchUpdateWithOneStubbornTenant({
    safeguard: { grace: '3s', onGraceExpiry: 'evict' },
    guards: [{ kind: 'nico', evictionWipesHosts: true }],
  });
  const [{ time: drainedFrom }] = (await site.until(id, 'Completed')).results[0].timeline.slice(1);
  const evictions = site.sim.record.filter(({ type }) => type === 'tenant-evicted');
  expect(evictions.map(({ node }) => node)).toEqual([tray.id]);
  expect(evictions[0].at).toBeGreaterThanOrEqual(drainedFrom.getTime() + 3000);
  expect(checkRecord(site.sim.record)).toEqual([]);
});
