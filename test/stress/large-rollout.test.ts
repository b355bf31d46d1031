import { expect, onTestFinished, test } from 'vitest';
import { checkRecord, peakMarkedTrays } from '../../src/sim/checker.js';
import { manifestFor } from '../../src/sim/site.js';
import { drainsOf, rolloutsOf, versionsIn } from '../rollout/support.js';
import { firmware } from '../support/operator.js';
import { startStack } from '../support/stack.js';

test('a rollout over 40 racks keeps to a 10% budget, and drains each domain once', { timeout: 240_000 }, async () => {
  const site = await startStack({
    sim: { racks: 40, shape: { trays: 2, switches: 1, shelves: 0 }, joinedRacks: [['r7', 'r30']] },
    site: { budget: { maxUnavailable: '10%' } },
  });
  onTestFinished(site.stop);
  const { sim, temporal } = site;
  const rollouts = rolloutsOf(site);
  const manifest = JSON.stringify({ ...JSON.parse(manifestFor('2.0.0')), Notes: 'padding '.repeat(1000) });
  const id = await rollouts.start(
    [],
    { allRacks: true },
    { activities: [firmware('', { firmwareVersion: manifest })] },
  );
  const { units } = await rollouts.until(id, 'Completed');

  const racks = Array.from({ length: 40 }, (_, at) => sim.rack(`r${at + 1}`));
  expect(racks.map((rack) => [drainsOf(sim, rack).length, ...versionsIn(sim, rack)])).toEqual(
    racks.map(() => [1, '2.0.0']),
  );
  expect(checkRecord(sim.record, { budget: 8 })).toEqual([]);
  expect(peakMarkedTrays(sim.record)).toBeGreaterThan(4);

  // No wave is marked before the one before it is back.
  const waveOf = new Map(units.map(({ operationId, wave }) => [operationId.value, wave]));
  const waves = sim.record.flatMap(({ operation }) => (operation ? [waveOf.get(operation)] : []));
  expect(waves).toEqual(waves.toSorted());
  expect([0, 1, 2, 3, 4].map((wave) => units.filter((unit) => unit.wave === wave).length)).toEqual([1, 10, 10, 10, 8]);

  // However often it has continued as new, only its last run has a state.
  const runs = "WorkflowType = 'rollout'";
  await expect.poll(async () => (await temporal.workflow.count(`${runs} AND MnmeState IS NOT NULL`)).count).toBe(1);

  const { events } = await temporal.workflow.getHandle(`rollout-${id}`).fetchHistory();
  const inputs = events.flatMap((event) => event.activityTaskScheduledEventAttributes?.input.payloads ?? []);
  expect(inputs.filter(({ data }) => Buffer.from(data).includes('padding'))).toEqual([]);
});
