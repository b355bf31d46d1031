import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { manifestFor, startSimulatedSite, type SimulatedSite } from '../../sim/site.js';

export interface Playground {
  sim: SimulatedSite;
  siteFile: string;
  /** A manifest of each version, and one of an image that every device rejects. */
  manifests: Record<'2.0.0' | '3.0.0' | 'bad', string>;
}

/** A simulated site of eight racks, with a site file that describes it. Racks r1 and r2 are one NVLink domain. */
export async function startPlayground(folder: string): Promise<Playground> {
  // Long enough to watch, short enough to wait for.
  const durations = { flash: 2500, activation: 1000, tenantLeave: 1500, controllerTick: 100 };
  const sim = await startSimulatedSite({ racks: 8, joinedRacks: [['r1', 'r2']], splitRacks: ['r8'], durations });
  sim.badImage('bad');

  mkdirSync(folder, { recursive: true });
  const write = (name: string, text: string): string => {
    writeFileSync(join(folder, name), text);
    return join(folder, name);
  };
  const manifest = (version: string): string => write(`firmware-${version}.json`, manifestFor(version));
  const manifests = { '2.0.0': manifest('2.0.0'), '3.0.0': manifest('3.0.0'), bad: manifest('bad') };
  const login = { username: 'admin', passwordFile: write('password', 'simulated') };
  const site = {
    inventory: { nico: { address: sim.nicoAddress, insecure: true } },
    rms: {
      address: sim.rmsAddress,
      insecure: true,
      topologyType: 'gb200_nvl72r1_c2g4_topology',
      pollInterval: '250ms',
    },
    credentials: { bmc: login, nvos: login },
    guards: [{ kind: 'nico' }],
    safeguard: { grace: '2m', pollInterval: '250ms' },
    budget: { maxUnavailable: '50%' },
    manifests: { firmware: manifests['2.0.0'], nvos: manifests['2.0.0'] },
  };
  return { sim, manifests, siteFile: write('site.yaml', `# Written anew at each start.\n${stringify(site)}`) };
}
