import { expect, test } from 'vitest';
import { flashedTo, rolloutsOf } from '../rollout/support.js';
import { firmware } from '../support/operator.js';
import { startStack } from '../support/stack.js';

const start = () => startStack({ sim: { racks: 2, tenancy: 0 }, site: { budget: { maxUnavailable: 4 } } });

test.concurrent.for(['now', 'patient'])(
  'going back, %s, begins with the sick trays that have spent the budget',
  async (mode, { expect, onTestFinished }) => {
    const site = await start();
    onTestFinished(site.stop);
    const { sim } = site;
    const sick = sim.racks.flatMap(({ trays }) => trays.slice(2));
    for (const { id } of sick) sim.raiseAlert(id, { id: 'Xid', classifications: ['Hardware'] });

    const rollouts = rolloutsOf(site);
    const trays = sim.racks.flatMap((rack) => rack.trays);
    const activities = [firmware('0.9.0', { forceUpdate: true })];
    const id = await rollouts.start(
      trays,
      { drain: { mode } },
      { activities, ignoredHealthAlertClassifications: ['Hardware'] },
    );
    await expect.poll(() => flashedTo(sim, sim.racks, '0.9.0')).toEqual(sick.map((tray) => tray.id));

    for (const tray of sick) sim.clearAlert(tray.id);
    await rollouts.until(id, 'Completed');
    expect(flashedTo(sim, sim.racks, '0.9.0')).toEqual(trays.map((tray) => tray.id));
  },
);

test('only the held nodes of a repair pass the budget and health', async ({ onTestFinished }) => {
  const site = await start();
  onTestFinished(site.stop);
  const { sim } = site;
  const [own, others] = sim.racks.map(({ trays }) => trays);
  sim.failOnce(own[0].id, 'firmware');
  const held = await site.schedule(own[0]);
  await site.until(held, 'Held');
  const repairs = [{ value: held }];
  await expect(site.schedule([own[0], ...others], undefined, { repairs })).rejects.toThrow(/5 trays.*allows 4/);

  for (const { id } of [own[0], ...others]) sim.raiseAlert(id, { id: 'Leak', classifications: ['Leak'] });
  await expect.poll(() => site.api.getSiteStatus()).toMatchObject({ traysOut: 5 });
  for (const [extra, wait] of [
    [own[1], /waiting for budget/],
    [others[0], /waiting for the health of 1 node/],
  ]) {
    const repair = await site.schedule([own[0], extra], undefined, { repairs });
    await site.until(repair, wait);
    await site.cancel(repair);
  }
  expect(sim.record.filter(({ type }) => type === 'mark-placed').map(({ node }) => node)).toEqual([own[0].id]);

  sim.clearAlert(own[0].id);
  const options = { repairs, ignoredHealthAlertClassifications: ['Leak'] };
  await site.until(await site.schedule([own[0], others[0]], undefined, options), 'Completed');
});
