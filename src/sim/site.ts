import { ForgeService } from '../gen/nico/forge.js';
import { RackManagerService } from '../gen/rms/rack_manager.js';
import { RackManagerV2Service } from '../gen/rms/rack_manager_v2.js';
import { createControls, type Controls, type Rpc } from './controls.js';
import { Devices } from './devices.js';
import {
  buildFleet,
  componentsOf,
  installedVersion,
  newNode,
  type FleetOptions,
  type SimNode,
  type SimRack,
} from './fleet.js';
import { startInstaller, type InstallerOptions, type SimInstaller } from './installer.js';
import type { JobLimits } from './jobs.js';
import { SimNico, type NicoLayout } from './nico.js';
import type { Mutation, SiteEvent } from './record.js';
import { SimBmc, type BmcOptions } from './redfish/bmc.js';
import { marksOn } from './reports.js';
import { SimRms } from './rms.js';
import { SimServer, type ServerTls } from './server.js';
import { Tenants } from './tenants.js';
import { World, type Durations } from './world.js';

export { manifestFor } from './manifest.js';

export interface SiteOptions extends FleetOptions, Partial<JobLimits> {
  /** `new` by default. */
  layout?: NicoLayout;
  /** An RMS from before GetVersion. */
  oldRms?: boolean;
  /** Any free port by default. */
  rmsPort?: number;
  nicoPort?: number;
  /** Mutual TLS, for both services. */
  tls?: ServerTls;
  /** Whatever is left out is instant. */
  durations?: Partial<Durations>;
}

export interface SimulatedSite extends Controls {
  readonly rmsAddress: string;
  readonly nicoAddress: string;
  /** Everything that was done to the site, oldest first. */
  readonly record: readonly SiteEvent[];
  /** May be changed while the site runs. */
  readonly durations: Durations;
  readonly racks: readonly SimRack[];
  rack(id: string): SimRack;
  /** Also finds a node that only RMS has heard of. */
  node(id: string): SimNode;
  /** The version of the node's firmware, or its versions joined by commas if the components differ. */
  firmwareOf(id: string): string;
  /** How often the node's BMC or NVOS has refused a password. */
  refusedLogins(id: string): number;
  hasFactoryPassword(id: string): boolean;
  /** The operations whose marks are on the node now. */
  marksOn(id: string): string[];
  /** Those of one node, or all. */
  mutations(node?: string): (Mutation & { at: number })[];
  /** How often an RPC has arrived. */
  calls(rpc: Rpc): number;
  /** Gives a tray a BMC that speaks Redfish. An id that the site does not know makes a new server. */
  addBmc(id: string, options: BmcOptions): Promise<SimBmc>;
  /** Programs that install something on the hosts. */
  addInstaller(name: string, options?: InstallerOptions): Promise<SimInstaller['settings']>;
  close(): Promise<void>;
}

/** Starts a site that speaks NICo's and RMS's protocols on loopback. */
export async function startSimulatedSite(options: SiteOptions = {}): Promise<SimulatedSite> {
  const { layout = 'new', maxJobs = 10_000, jobTtlMs = 24 * 3_600_000, tls } = options;
  const durations = { flash: 0, activation: 0, tenantLeave: 0, controllerTick: 0, ...options.durations };
  const world = new World(buildFleet(options), durations);
  const { fleet, record, faults } = world;
  const tenants = new Tenants(world);
  const devices = new Devices(world, tenants);
  const rms = new SimRms(world, devices, { maxJobs, jobTtlMs });
  if (options.oldRms) faults.arm('old RMS');

  const rmsServer = new SimServer(faults);
  rmsServer.add(RackManagerService, rms.handlers);
  rmsServer.add(RackManagerV2Service, rms.handlersV2);
  const nicoServer = new SimServer(faults);
  nicoServer.add(ForgeService, new SimNico(world, tenants, layout).handlers);

  const node = (id: string): SimNode => fleet.nodes.get(id) ?? devices.strangers.get(id) ?? missing(`node ${id}`);
  const bmcs: SimBmc[] = [];
  const addBmc = async (id: string, bmcOptions: BmcOptions): Promise<SimBmc> => {
    if (!fleet.nodes.has(id)) devices.strangers.set(id, newNode(id, 'compute', '', 0));
    const bmc = new SimBmc(node(id), bmcOptions, { world, devices, tenants });
    await bmc.listen();
    bmcs.push(bmc);
    return bmc;
  };
  const installers: SimInstaller[] = [];
  const addInstaller: SimulatedSite['addInstaller'] = async (name, installerOptions = {}) => {
    const installer = await startInstaller(name, installerOptions, { world, devices, node });
    installers.push(installer);
    return installer.settings;
  };
  const close = async (): Promise<void> => {
    await Promise.all([rmsServer.close(), nicoServer.close(), ...bmcs.map((bmc) => bmc.close())]);
    for (const installer of installers) installer.close();
    world.stop();
  };

  try {
    return {
      ...createControls({ world, tenants, devices, rms, rmsServer, nicoServer, node }),
      rmsAddress: await rmsServer.listen(options.rmsPort ?? 0, tls),
      nicoAddress: await nicoServer.listen(options.nicoPort ?? 0, tls),
      record,
      durations,
      racks: [...fleet.racks.values()],
      rack: (id) => fleet.racks.get(id) ?? missing(`rack ${id}`),
      node,
      firmwareOf: (id) => [...new Set(componentsOf(node(id)).map((name) => installedVersion(node(id), name)))].join(),
      hasFactoryPassword: (id) => devices.withFactoryPassword.has(id),
      refusedLogins: (id) => devices.refusedLogins.get(id) ?? 0,
      marksOn: (id) => marksOn(node(id)),
      mutations: (id) =>
        record.filter((event) => event.type === 'mutation').filter((event) => !id || event.node === id),
      calls: (rpc) => rmsServer.calls.get(rpc) ?? nicoServer.calls.get(rpc) ?? 0,
      addBmc,
      addInstaller,
      close,
    };
  } catch (error) {
    await close();
    throw error;
  }
}

function missing(what: string): never {
  throw new Error(`the simulated site has no ${what}`);
}
