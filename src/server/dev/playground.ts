import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { stringify } from 'yaml';
import { startProgram } from '../../sim/program.js';
import { startScheduler, type SimScheduler } from '../../sim/scheduler.js';
import { manifestFor, startSimulatedSite, type SimulatedSite } from '../../sim/site.js';

export interface Playground {
  sim: SimulatedSite;
  scheduler: SimScheduler;
  /** Each of these nodes fails its next burn-in, with this detail. */
  faults: Map<string, string>;
  siteFile: string;
  /** A manifest of each version, and one of an image that every device rejects. */
  manifests: Record<'2.0.0' | '3.0.0' | 'bad', string>;
  close(): Promise<void>;
}

/** A simulated site of eight racks that are full of jobs, with a site file that describes it. Racks r1 and r2 are one NVLink domain. */
export async function startPlayground(folder: string): Promise<Playground> {
  // Long enough to watch, short enough to wait for.
  const durations = { flash: 2500, activation: 1000, controllerTick: 100 };
  const sim = await startSimulatedSite({
    racks: 8,
    joinedRacks: [['r1', 'r2']],
    splitRacks: ['r8'],
    tenancy: 0,
    durations,
  });
  sim.badImage('bad');
  const scheduler = await startScheduler(sim.racks.flatMap(({ trays }) => trays.map(({ id }) => id)));
  const faults = new Map<string, string>();
  const burnIn = await startProgram(({ nodes }) =>
    sleep(1500, { nodes: nodes.map(({ id }) => ({ id, detail: faults.get(id), ok: !faults.delete(id) })) }),
  );

  mkdirSync(folder, { recursive: true });
  const write = (name: string, text: string): string => {
    writeFileSync(join(folder, name), text);
    return join(folder, name);
  };
  const manifest = (version: string): string => write(`firmware-${version}.json`, manifestFor(version));
  const manifests = { '2.0.0': manifest('2.0.0'), '3.0.0': manifest('3.0.0'), bad: manifest('bad') };
  const login = { username: 'admin', passwordFile: write('password', 'simulated') };
  const site = {
    inventory: { nico: { address: sim.nicoAddress, insecure: true, hostnames: true } },
    rms: {
      address: sim.rmsAddress,
      insecure: true,
      topologyType: 'gb200_nvl72r1_c2g4_topology',
      pollInterval: '250ms',
    },
    credentials: { bmc: login, nvos: login },
    guards: [{ kind: 'nico' }, { kind: 'command', run: scheduler.run }],
    checks: [{ name: 'burn-in', run: burnIn.run }],
    installers: [await sim.addInstaller('driver', { takesMs: () => 500 })],
    remediation: {
      rules: [{ name: 'off-the-bus', when: { alert: 'GpuOffTheBus' }, try: ['restart', 'hard-restart'] }],
      settle: '1s',
    },
    safeguard: { grace: '30m', pollInterval: '400ms' },
    budget: { maxUnavailable: '50%' },
    manifests: { firmware: manifests['2.0.0'], nvos: manifests['2.0.0'] },
  };
  const siteFile = write('site.yaml', `# Written anew at each start.\n${stringify(site)}`);
  const close = (): Promise<void> => (scheduler.close(), burnIn.close(), sim.close());
  return { sim, scheduler, faults, manifests, siteFile, close };
}
