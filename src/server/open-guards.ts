import type { GuardSettings } from '../config/guards.js';
import type { SiteFile } from '../config/site-file.js';
import type { Topology } from '../core/site/topology.js';
import { createCommandGuard } from '../drivers/guards/command.js';
import type { Guard } from '../drivers/guards/guard.js';
import type { KubernetesGuardOptions } from '../drivers/guards/kubernetes/index.js';
import type { ReadSite } from '../drivers/guards/names.js';
import { createNicoGuard } from '../drivers/guards/nico.js';
import { createSlurmGuard } from '../drivers/guards/slurm/index.js';
import type { Inventory } from '../drivers/inventory/inventory.js';
import type { ProgramPlace } from '../drivers/updaters/in-band/installer.js';
import { MeshClient } from '../mesh/protocol/client.js';
import { loadRankConfig } from '../mesh/protocol/config.js';
import { createMeshGuard } from '../mesh/protocol/guard.js';
import type { SiteMesh } from '../mesh/protocol/site-mesh.js';
import type { Closable } from './closers.js';

export function openGuard(file: SiteFile, settings: GuardSettings, inventory: Inventory): Closable<Guard> {
  const readSite = lastKnownSite(inventory);
  switch (settings.kind) {
    case 'command':
      return createCommandGuard({ ...settings, cwd: file.folder, env: withoutSecrets(file) });
    case 'slurm':
      return createSlurmGuard({ ...settings, readSite, env: withoutSecrets(file) });
    case 'kubernetes':
      return lazyKubernetesGuard({ ...settings, readSite });
    case 'mesh':
      return createMeshGuard(siteMesh(settings));
    case 'nico': {
      if (!('nico' in file.inventory)) throw new Error('the nico guard needs inventory.nico');
      const { address, tls } = file.inventory.nico;
      return createNicoGuard({ address, tls, evictionWipesHosts: settings.evictionWipesHosts });
    }
  }
}

export function siteMesh({ config, nodes }: GuardSettings & { kind: 'mesh' }): SiteMesh {
  const open = (): MeshClient => {
    const client = new MeshClient(loadRankConfig(config).mesh);
    if (client.ranks.length === nodes.length) return client;
    // A rank without a node would be left out of every drain.
    throw new Error(`${config} has ${client.ranks.length} ranks, and its guard names ${nodes.length} nodes`);
  };
  return { nodes, open };
}

/** An inventory that is being edited must not keep a guard from putting its mark back, or from a release. */
function lastKnownSite(inventory: Inventory): ReadSite {
  let known: Topology | undefined;
  return async () => {
    try {
      known = await inventory.topology();
    } catch (error) {
      if (!known) throw error;
    }
    return known.nodes.values();
  };
}

function withoutSecrets({ secretVariables }: SiteFile): NodeJS.ProcessEnv {
  const isOurs = (name: string): boolean => name.startsWith('MNME_') || secretVariables.includes(name);
  return Object.fromEntries(Object.entries(process.env).filter(([name]) => !isOurs(name)));
}

/** The Kubernetes client is slow to load, and most commands never call it. */
function lazyKubernetesGuard({ steers = true, ...options }: KubernetesGuardOptions & { steers?: boolean }): Guard {
  let guard: Guard | undefined;
  const load = async (): Promise<Guard> =>
    (guard ??= (await import('../drivers/guards/kubernetes/index.js')).createKubernetesGuard(options));
  return {
    name: 'kubernetes',
    marksWithoutDraining: false,
    steers,
    guard: async (...args) => (await load()).guard(...args),
    status: async (...args) => (await load()).status(...args),
    evict: async (...args) => (await load()).evict(...args),
    release: async (...args) => (await load()).release(...args),
    sign: async (...args) => (await load()).sign?.(...args),
    steer: async (...args) => (await load()).steer?.(...args),
    steeringConcerns: async (...args) => (await (await load()).steeringConcerns?.(...args)) ?? [],
    objections: async (...args) => (await (await load()).objections?.(...args)) ?? [],
    concerns: async (...args) => (await (await load()).concerns?.(...args)) ?? [],
  };
}

/** For checks and installers, which get no secret of the site file as it is now or as it was at the start. */
export function placeOfPrograms(atStart: SiteFile, { secretVariables }: SiteFile): ProgramPlace {
  const env = withoutSecrets({ ...atStart, secretVariables: [...atStart.secretVariables, ...secretVariables] });
  return { cwd: atStart.folder, env };
}
