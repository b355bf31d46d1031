import { expect, onTestFinished, test } from 'vitest';
import { LIMITS } from '../../src/core/limits.js';
import { checkRecord } from '../../src/sim/checker.js';
import { manifestFor } from '../../src/sim/site.js';
import { firmware, nmx, nvos, power, scopeOf } from '../support/operator.js';
import { startStack } from '../support/stack.js';

function largestManifest() {
  const manifest = { ...JSON.parse(manifestFor('2.0.0')), Notes: '' };
  return JSON.stringify({ ...manifest, Notes: 'x'.repeat(LIMITS.manifestBytes - JSON.stringify(manifest).length) });
}

test('an operation at the limits fails on every tray, is retried, and completes with room to spare', async () => {
  const site = await startStack({ sim: { racks: 93, shape: { trays: 18, switches: 9, shelves: 0 }, tenancy: 0.1 } });
  onTestFinished(site.stop);
  const nodes = site.sim.racks.flatMap((rack) => rack.nodes);
  const targets = nodes.slice(0, LIMITS.nodes);
  const trays = targets.filter(({ kind }) => kind === 'compute');
  const manifest = largestManifest();
  const activities = [firmware('', { firmwareVersion: manifest }), nvos('', { configJson: manifest }), power, nmx];
  const oneMore = { extraSafeguardNodes: scopeOf(nodes[LIMITS.nodes]) };
  await expect(site.schedule(targets, activities, oneMore)).rejects.toThrow(/INVALID_ARGUMENT.*impacts 2501 nodes/);

  for (const { id } of trays) site.sim.failOnce(id, 'firmware');
  const id = await site.schedule(targets, activities);
  const workflow = site.temporal.workflow.getHandle(`maintenance-${id}`);
  expect((await site.until(id, 'Held', 600_000)).results).toHaveLength(LIMITS.nodes);
  await site.retry(id);
  await workflow.result();

  expect(targets.filter((node) => site.sim.firmwareOf(node.id) !== '2.0.0')).toEqual([]);
  expect(checkRecord(site.sim.record, { retries: { [id]: 1 } })).toEqual([]);
  const { historySize, historyLength } = await workflow.describe();
  console.log(
    `${LIMITS.nodes} nodes, two rounds: ${historyLength} events, ${(historySize / 1e6).toFixed(1)} MB of history`,
  );
  expect(historySize).toBeLessThan(25_000_000);
});
