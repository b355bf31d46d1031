import { labelsOf } from '../config/calendar.js';
import type { SiteFile } from '../config/site-file.js';
import { indexTopology, type Topology } from '../core/site/topology.js';
import { createCheck, type Check } from '../drivers/check.js';
import type { Guard } from '../drivers/guards/guard.js';
import { createFileInventory } from '../drivers/inventory/file/index.js';
import type { Inventory } from '../drivers/inventory/inventory.js';
import { createNicoInventory } from '../drivers/inventory/nico.js';
import type { Updater } from '../drivers/updaters/updater.js';
import { withMeshGroups, type SiteMesh } from '../mesh/protocol/site-mesh.js';
import type { Closable } from './closers.js';
import { openGuard, siteMesh, withoutSecrets } from './open-guards.js';
import { openUpdater } from './open-updater.js';

export interface OpenSite {
  inventory: Inventory;
  guards: Guard[];
  checks: Check[];
  meshes: SiteMesh[];
  updater: Updater;
  close(): void;
}

/** The drivers that a site file asks for. Each connects, and reads its secrets, when it is first used. */
export function openSite(file: SiteFile, latest = () => file): OpenSite {
  const updater = openUpdater(file);
  const inventory = openInventory(file, latest);
  const guards = withDistinctNames(file.guards.map((settings) => openGuard(file, settings, inventory)));
  const meshes = file.guards.filter((settings) => settings.kind === 'mesh').map(siteMesh);
  return {
    inventory: withBudgetGroups(
      withMeshGroups(inventory, meshes),
      file.budget.per.map(({ by }) => by),
    ),
    guards,
    checks: file.checks.map((check) => createCheck(check, { cwd: file.folder, env: withoutSecrets(file) })),
    meshes,
    updater,
    close: () => [inventory, updater, ...guards].forEach((driver) => driver.close?.()),
  };
}

function openInventory(file: SiteFile, latest: () => SiteFile): Closable<Inventory> {
  const { inventory, guards, redfish, credentials } = file;
  // A window may be added without a restart. A budget stays until one, and so must its label.
  const labels = (): string[] => [...new Set([file, latest()].flatMap(labelsOf))];
  if ('file' in inventory)
    return createFileInventory(inventory.file, {
      ...inventory.table,
      labels,
      bmcColumns: Boolean(redfish ?? credentials.logins),
    });
  if ('nico' in inventory) return createNicoInventory(inventory.nico);
  const ranks = new Set(guards.flatMap((guard) => (guard.kind === 'mesh' ? guard.nodes : [])));
  const topology = indexTopology([...ranks].map((id) => ({ id, kind: 'compute', groups: [] })));
  return { topology: async () => topology, health: async () => new Map() };
}

/** Two guards of one kind are told apart by their order. */
function withDistinctNames(guards: readonly Closable<Guard>[]): Closable<Guard>[] {
  return guards.map((guard, at) => {
    const earlier = guards.slice(0, at).filter(({ name }) => name === guard.name).length;
    return earlier > 0 ? { ...guard, name: `${guard.name} (number ${earlier + 1})` } : guard;
  });
}

function withBudgetGroups(inventory: Inventory, budgetsBy: readonly string[]): Inventory {
  if (budgetsBy.length === 0) return inventory;
  const known = new WeakMap<Topology, Topology>();
  return {
    health: (nodes) => inventory.health(nodes),
    async topology(freshRacks) {
      const plain = await inventory.topology(freshRacks);
      const topology = known.get(plain) ?? { ...plain, budgetsBy };
      known.set(plain, topology);
      return topology;
    },
  };
}
