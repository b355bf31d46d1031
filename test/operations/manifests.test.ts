// A lost reply strikes whichever call comes next, so the tests run one at a time.
import { afterAll, beforeAll, expect, test } from 'vitest';
import { manifestFor } from '../../src/sim/site.js';
import { editedManifest } from '../sim/drivers.js';
import { firmware, nodeIn } from '../support/operator.js';
import { startStack } from '../support/stack.js';

let site;
beforeAll(async () => {
  site = await startStack({ sim: { racks: 6 }, site: { rms: { unknownTimeout: '500ms' } } });
});
afterAll(() => site.stop());

const flashOf = (firmwareVersion) => [firmware('', { firmwareVersion })];
const result = (status, node) => nodeIn(status, node).activities[0];
const twice = editedManifest('2.0.0', ({ HMC }, parts) => parts.push({ ...HMC, Version: '2.0.1' }));
const unversioned = editedManifest('2.0.0', ({ HMC }) => delete HMC.Version);

test('a board of type PowerShelf is flashed', async () => {
  const { trays, shelves } = site.nextRack();
  const manifest = manifestFor('2.0.0').replace('"Power Shelf"', '"PowerShelf"');
  await site.until(await site.schedule([trays[0], shelves[0]], flashOf(manifest)), 'Completed');
  expect(site.sim.firmwareOf(shelves[0].id)).toBe('2.0.0');
});

test('a manifest with no payload, and a named node with no work, are refused with nothing drained', async () => {
  const { trays, switches } = site.nextRack();
  const before = site.sim.record.length;
  const blank = editedManifest('2.0.0', ({ BMC }) => (BMC.Locations[0].Location = ''));
  await expect(site.schedule(trays[0], flashOf(blank))).rejects.toThrow(/nothing to download for BMC/);
  const trayOnly = [firmware('2.0.0', { components: ['HMC'] })];
  await expect(site.schedule([trays[0], switches[0]], trayOnly)).rejects.toThrow(/nothing would be done to/);
  expect(site.sim.record).toHaveLength(before);
});

test("a rack's nodes that lack the component are reported as skipped", async () => {
  const rack = site.nextRack();
  const status = await site.until(await site.schedule(rack, [firmware('2.0.0', { components: ['BMC'] })]), 'Completed');
  expect(result(status, rack.shelves[0]).outcome).toBe('OUTCOME_SKIPPED');
  expect(rack.nodes.filter(({ flashed }) => flashed?.BMC)).toEqual([...rack.trays, ...rack.switches]);
});

test('a rack takes a manifest that is only for trays', async () => {
  const rack = site.nextRack();
  const manifest = JSON.parse(manifestFor('2.0.0'));
  manifest.Milestones[0].BoardSKUs.length = 1;
  const status = await site.until(await site.schedule(rack, flashOf(JSON.stringify(manifest))), 'Completed');
  expect(result(status, rack.switches[0]).outcome).toBe('OUTCOME_SKIPPED');
  expect(rack.nodes.filter(({ flashed }) => flashed)).toEqual(rack.trays);
});

test("with a part that is listed twice or has no version, the job's result stands, marked as not verified", async () => {
  const { trays } = site.nextRack();
  const check = async (manifest, at) => {
    const status = await site.until(await site.schedule(trays[at], flashOf(manifest)), 'Completed');
    expect(result(status, trays[at]).note).toMatch(/version of HMC/);
    expect(site.sim.mutations(trays[at].id)).toHaveLength(1);
  };
  await Promise.all([twice, unversioned].map(check));
});

test('such a part is never proof after a lost reply', async () => {
  const [tray] = site.nextRack().trays;
  site.sim.loseNextReply('ApplyFirmwareObject');
  const status = await site.until(await site.schedule(tray, flashOf(unversioned)), 'Held');
  expect([result(status, tray).outcome, site.sim.mutations(tray.id).length]).toEqual(['OUTCOME_UNKNOWN', 1]);
});
