import { expect, onTestFinished, test } from 'vitest';
import { checkRecord } from '../../src/sim/checker.js';
import { flashedTo, goBackFrom, rolloutsOf } from '../rollout/support.js';
import { firmware, scopeOf } from '../support/operator.js';
import { startStack } from '../support/stack.js';

test('more nodes than an operation could name go back by rack, and no others', { timeout: 600_000 }, async () => {
  const site = await startStack({ sim: { racks: 37, shape: { trays: 72, switches: 1, shelves: 0 }, tenancy: 0 } });
  onTestFinished(site.stop);
  const { sim, api } = site;
  const rollouts = rolloutsOf(site);
  const [spared] = sim.racks[0].trays;
  // Its last unit is never done, as nobody mends this tray.
  sim.raiseAlert(spared.id, { id: 'Fan' });
  const { rolloutId } = await api.startRolloutWithOptions({
    rollout: { request: { scope: scopeOf(sim.racks), activities: [firmware()] }, waveSize: 12 },
    options: { where: { kind: 'compute' } },
  });
  const trays = sim.racks.flatMap((rack) => rack.trays).filter((tray) => tray !== spared);
  await expect.poll(() => sim.mutations().length, { timeout: 300_000, interval: 1000 }).toBe(trays.length);
  await rollouts.abort(rolloutId.value);
  await rollouts.until(rolloutId.value, 'Cancelled');

  const { id } = await goBackFrom(site, rolloutId.value);
  const { audit } = await rollouts.until(id, 'Completed');
  expect(audit[0].values.kinds).toBe('compute');
  expect(flashedTo(sim, sim.racks, '1.0.0')).toEqual(trays.map((tray) => tray.id));
  expect(checkRecord(sim.record)).toEqual([]);
});
