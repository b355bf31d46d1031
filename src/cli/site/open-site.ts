import { createCommandGuard } from '../../drivers/command-guard.js';
import type { Guard } from '../../drivers/guard.js';
import { createFileInventory } from '../../drivers/inventory-file/index.js';
import type { Inventory } from '../../drivers/inventory.js';
import type { ClusterOptions } from '../../drivers/kubernetes-guard/cluster.js';
import { MeshClient } from '../../drivers/mesh/client.js';
import { loadRankConfig } from '../../drivers/mesh/config.js';
import { createMeshGuard } from '../../drivers/mesh/guard.js';
import { withMeshGroups, type SiteMesh } from '../../drivers/mesh/site-mesh.js';
import { createNicoGuard } from '../../drivers/nico/guard.js';
import { createNicoInventory } from '../../drivers/nico/inventory.js';
import { createRmsUpdater } from '../../drivers/rms/updater.js';
import { createSlurmGuard } from '../../drivers/slurm-guard/index.js';
import type { Updater } from '../../drivers/updater.js';
import type { GuardSettings, SiteFile } from './site-file.js';

export interface OpenSite {
  inventory: Inventory;
  guards: Guard[];
  meshes: SiteMesh[];
  updater: Updater;
  close(): void;
}

type Closable<Driver> = Driver & { close?(): void };

/** The drivers that a site file asks for. Each connects, and reads its secrets, when it is first used. */
export function openSite(file: SiteFile): OpenSite {
  const { address, tls, topologyType } = file.rms;
  const updater = createRmsUpdater({ address, tls, topologyType, credentials: file.credentials });
  const inventory: Closable<Inventory> =
    'file' in file.inventory ? createFileInventory(file.inventory.file) : createNicoInventory(file.inventory.nico);
  const guards = file.guards.map((settings) => openGuard(file, settings));
  const meshes = file.guards.filter((settings) => settings.kind === 'mesh').map(siteMesh);
  return {
    inventory: withMeshGroups(inventory, meshes),
    guards,
    meshes,
    updater,
    close: () => [inventory, updater, ...guards].forEach((driver) => driver.close?.()),
  };
}

function openGuard(file: SiteFile, settings: GuardSettings): Closable<Guard> {
  switch (settings.kind) {
    case 'command':
      return createCommandGuard({ ...settings, cwd: file.folder, env: withoutSecrets(file) });
    case 'slurm':
      return createSlurmGuard({ ...settings, env: withoutSecrets(file) });
    case 'kubernetes':
      return lazyKubernetesGuard(settings);
    case 'mesh':
      return createMeshGuard(siteMesh(settings));
    case 'nico': {
      if (!('nico' in file.inventory)) throw new Error('the nico guard needs inventory.nico');
      const { address, tls } = file.inventory.nico;
      return createNicoGuard({ address, tls, evictionWipesHosts: settings.evictionWipesHosts });
    }
  }
}

function siteMesh({ config, nodes }: GuardSettings & { kind: 'mesh' }): SiteMesh {
  return { nodes, open: () => new MeshClient(loadRankConfig(config).mesh) };
}

function withoutSecrets({ secretVariables }: SiteFile): NodeJS.ProcessEnv {
  const isOurs = (name: string): boolean => name.startsWith('MNME_') || secretVariables.includes(name);
  return Object.fromEntries(Object.entries(process.env).filter(([name]) => !isOurs(name)));
}

/** The Kubernetes client is slow to load, and most commands never call it. */
function lazyKubernetesGuard(options: ClusterOptions): Guard {
  let guard: Guard | undefined;
  const load = async (): Promise<Guard> =>
    (guard ??= (await import('../../drivers/kubernetes-guard/index.js')).createKubernetesGuard(options));
  return {
    name: 'kubernetes',
    marksWithoutDraining: false,
    guard: async (...args) => (await load()).guard(...args),
    status: async (...args) => (await load()).status(...args),
    evict: async (...args) => (await load()).evict(...args),
    release: async (...args) => (await load()).release(...args),
  };
}
