import { onTestFinished } from 'vitest';
import { createNicoGuard } from '../../src/drivers/guards/nico.js';
import { createNicoInventory, type NicoInventoryOptions } from '../../src/drivers/inventory/nico.js';
import { createRmsUpdater, type RmsOptions } from '../../src/drivers/updaters/rms/updater.js';
import { manifestFor, startSimulatedSite, type SiteOptions } from '../../src/sim/site.js';

export const TOPOLOGY = 'gb200_nvl72r1_c2g4_topology';
export const TYPES = {
  compute: 'COMPUTE_GB200_NVIDIA',
  switch: 'SWITCH_GB200_NVIDIA',
  power_shelf: 'POWERSHELF_GB200_LITEON',
};
export const CREDENTIALS = {
  bmc: () => ({ username: 'root', password: 'bmc-s3cret' }),
  nvos: () => ({ username: 'admin', password: 'nvos-s3cret' }),
};

export function firmware(version, more = {}) {
  return { manifest: manifestFor(version), components: [], force: false, ...more };
}

/** The simulator's manifest, after `edit` has changed the trays' parts. It gets them by name, and as their list. */
export function editedManifest(version, edit) {
  const manifest = JSON.parse(manifestFor(version));
  const parts = manifest.Milestones[0].BoardSKUs[0].Components.Firmware;
  edit(Object.fromEntries(parts.map((part) => [part.Component, part])), parts);
  return JSON.stringify(manifest);
}

/** Closed when the current test ends. */
export function kept<T extends { close(): unknown }>(resource: T) {
  onTestFinished(async () => void (await resource.close()));
  return resource;
}

export function updaterFor(site, options: Partial<RmsOptions> = {}) {
  return kept(
    createRmsUpdater({ address: site.rmsAddress, topologyType: TOPOLOGY, credentials: CREDENTIALS, ...options }),
  );
}

export function inventoryFor(site, options: Partial<NicoInventoryOptions> = {}) {
  return kept(createNicoInventory({ address: site.nicoAddress, types: TYPES, maxAgeMs: 3_600_000, ...options }));
}

/** A small site, the production drivers connected to it, and its first rack as NICo's driver describes it. */
export async function drivenSite(options: SiteOptions = {}) {
  const site = kept(await startSimulatedSite({ shape: { trays: 4, switches: 2, shelves: 2 }, ...options }));
  const inventory = inventoryFor(site);
  const { nodes } = await inventory.topology();
  const described = (members) => members.map(({ id }) => nodes.get(id)!);
  const rack = site.rack('r1');
  return {
    site,
    inventory,
    rms: updaterFor(site),
    guard: kept(createNicoGuard({ address: site.nicoAddress, evictionWipesHosts: true })),
    described,
    trays: described(rack.trays),
    switches: described(rack.switches),
    shelves: described(rack.shelves),
    all: described(rack.nodes),
  };
}
