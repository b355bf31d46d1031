import { labelsOf } from '../config/calendar.js';
import type { SiteFile } from '../config/site-file.js';
import type { GroupBudget } from '../core/site/group-budgets.js';
import { indexTopology, type Topology } from '../core/site/topology.js';
import { createCheck, type Check } from '../drivers/check.js';
import type { Guard } from '../drivers/guards/guard.js';
import { createAlertSource, withAlerts, type AlertSource } from '../drivers/health/alertmanager.js';
import { createFileInventory } from '../drivers/inventory/file/index.js';
import type { Inventory } from '../drivers/inventory/inventory.js';
import { createNicoInventory } from '../drivers/inventory/nico.js';
import type { ProgramPlace } from '../drivers/updaters/in-band/installer.js';
import type { Updater } from '../drivers/updaters/updater.js';
import { withMeshGroups, type SiteMesh } from '../mesh/protocol/site-mesh.js';
import type { Closable } from './closers.js';
import type { BoundSite } from './keep-binding.js';
import { openGuard, siteMesh, placeOfPrograms } from './open-guards.js';
import { openUpdater } from './open-updater.js';

export interface OpenSite {
  inventory: Inventory;
  guards: Guard[];
  readonly checks: Check[];
  alertSource: AlertSource;
  programPlace(): ProgramPlace;
  meshes: SiteMesh[];
  updater: Updater;
  close(): void;
}

/** The drivers that a site file asks for. Each connects, and reads its secrets, when it is first used. */
export function openSite(file: SiteFile, latest = () => file): OpenSite {
  const updater = openUpdater(file, latest);
  const inventory = openInventory(file, latest);
  const guards = withDistinctNames(file.guards.map((settings) => openGuard(file, settings, inventory)));
  const meshes = file.guards.filter((settings) => settings.kind === 'mesh').map(siteMesh);
  const alertSource = createAlertSource(file.health);
  const listed = withBudgetGroups(withMeshGroups(inventory, meshes), latest);
  return {
    inventory: file.health.length > 0 ? withAlerts(listed, alertSource) : listed,
    alertSource,
    programPlace: () => placeOfPrograms(file, latest()),
    guards,
    get checks() {
      return latest().checks.map((check) => createCheck(check, placeOfPrograms(file, latest())));
    },
    meshes,
    updater,
    close: () => [inventory, updater, ...guards].forEach((driver) => driver.close?.()),
  };
}

function openInventory(file: SiteFile, latest: () => SiteFile): Closable<Inventory> {
  const { inventory, guards, redfish, credentials } = file;
  const labels = (): string[] => labelsOf(latest());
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

/** Callers keep what they work out from a topology, so an edit of the budgets makes a new one. */
function withBudgetGroups(inventory: Inventory, latest: () => SiteFile): Inventory {
  let known: { plain: Topology; per: readonly GroupBudget[]; topology: Topology } | undefined;
  return {
    health: (nodes) => inventory.health(nodes),
    async topology(freshRacks) {
      const { per } = latest().budget;
      const plain = await inventory.topology(freshRacks);
      if (per.length === 0) return plain;
      if (known?.plain !== plain || known.per !== per)
        known = { plain, per, topology: { ...plain, budgetsBy: per.map(({ by }) => by) } };
      return known.topology;
    },
  };
}

/** The same drivers, of which none reaches the site before it has been verified. The updater is given nodes by the inventory. */
export function onceVerified(site: OpenSite, { inventory, verify }: BoundSite): OpenSite {
  function held<Driver extends object>(driver: Driver): Driver {
    const entries = Object.entries(driver).map(([name, member]: [string, unknown]) => [
      name,
      typeof member === 'function' ? (...args: unknown[]) => verify().then(() => member.apply(driver, args)) : member,
    ]);
    return Object.fromEntries(entries) as Driver;
  }
  return {
    ...site,
    inventory,
    guards: site.guards.map(held),
    get checks() {
      return site.checks.map(held);
    },
  };
}
