import type { ForgeService } from '../gen/nico/forge.js';
import type { RackManagerService } from '../gen/rms/rack_manager.js';
import type { RackManagerV2Service } from '../gen/rms/rack_manager_v2.js';
import type { Devices } from './devices.js';
import { joinDomain, type SimNode } from './fleet.js';
import { operationOf } from './reports.js';
import type { SimRms } from './rms.js';
import type { SimServer } from './server.js';
import type { Tenants } from './tenants.js';
import type { World } from './world.js';

export type Rpc = Capitalize<keyof ForgeService | keyof RackManagerService | keyof RackManagerV2Service>;
export type Work = 'firmware' | 'install' | 'nvos' | 'power' | 'fabric' | 'password';

export interface ForeignAlert {
  id: string;
  classifications?: string[];
  /** The report that carries it. `hardware-health.bmc-sensors` by default. */
  source?: string;
  /** A Replace report hides every other report on the node. */
  replace?: boolean;
  /** It goes away once the node has been switched on so many times. */
  curedByRestarts?: number;
}

/** What can be made to happen on a simulated site. Nodes are named by id. */
export interface Controls {
  failOnce(node: string, work: Work): void;
  failAlways(node: string, work: Work): void;
  /** Every device rejects this version. */
  badImage(version: string): void;
  /** This version flashes well, and a tray that gets it shows `HeartbeatTimeout` until it gets another. */
  neverBoots(version: string): void;
  /** For a real scheduler, whose hosts the simulator cannot restart: RMS says of each flash that it restarted nothing. */
  restartsNoHosts(): void;
  /** The node's BMC and NVOS take only this password, which by default nobody has. `refusedLogins` counts the tries. */
  changePassword(node: string, password?: string): void;
  /** The switch's next NVOS install leaves it with the factory's password, whether or not it succeeds. */
  losePasswordAtInstall(node: string): void;
  /** Jobs that set the switch's password wait until the returned function is called. */
  holdPasswordJob(node: string): () => void;
  /** RMS cannot read the node until its next flash or NVOS install has ended. */
  unreadableUntilFlashed(node: string): void;
  /** The next flash, install or power action on the node takes effect, and RMS's answer says nothing of the node. */
  leaveOutOfNextAnswer(node: string): void;
  /** RMS takes a location with no `Type` for a payload, as the manifests in the data of release 0.1.0 need. */
  acceptUntypedLocations(): void;
  /** The node's next flash or NVOS install completes, and its version stays as it was. */
  completeWithoutEffect(node: string): void;
  /** The tray's host takes no notice of its next shutdown. */
  hang(tray: string): void;
  /** The node's jobs stay in mid-flash until the returned function is called. */
  holdJob(node: string): () => void;
  /** Downloads fail without this access token. */
  requireAccessToken(token: string): void;
  /** RMS's errors quote the passwords and the access token of the request. */
  leakSecrets(): void;

  /** The next call takes effect, and its caller gets UNAVAILABLE. */
  loseNextReply(rpc: Rpc): void;
  /** The next calls get UNAVAILABLE, and have no effect. */
  failNextCalls(rpc: Rpc, times?: number): void;
  /** Drops RMS's connections, jobs and locks. Devices carry on with their work. */
  restartRms(): void;
  /** The first half of a restart. */
  stopRms(): void;
  startRms(): void;
  /** Until it restarts, RMS refuses new jobs and reports the running ones as cancelled. */
  beginRmsShutdown(): void;
  stopNico(): void;
  startNico(): void;
  /** NICo fails to remove reports from the node until the returned function is called. */
  refuseMarkRemoval(node: string): () => void;

  /** Another tool removes mnme's marks from the node. */
  reopen(node: string): void;
  /** NICo gives the nil UUID as the node's NVLink domain until the returned function is called. */
  hideDomain(node: string): () => void;
  /** NICo lists the node, and leaves it out of every lookup, until the returned function is called. */
  leaveUndescribed(node: string): () => void;
  /** NICo gives another address for the node's BMC until the returned function is called. */
  readdress(node: string): () => void;

  raiseAlert(node: string, alert: ForeignAlert): void;
  clearAlert(node: string, source?: string): void;
  /** NICo shows no health for the node until the returned function is called. */
  hideHealth(node: string): () => void;
  /** NICo's state for the node: `Failed/Discovery` for a tray, `error` for a switch. */
  setState(node: string, state: string): void;
  moveToDomainOf(node: string, other: string): void;
  /** A person switches an empty tray off, which raises `PoweredOff`. */
  switchOff(tray: string): void;
  switchOn(tray: string): void;

  /** The tray has a tenant, who ignores marks and leaves only if evicted or told to. */
  tenantStays(tray: string): void;
  /** The tenant leaves, and nobody wants the tray after. */
  tenantLeaves(tray: string): void;
  /** A tenant lands on the tray whatever its marks, and leaves in the usual time. */
  tenantArrives(tray: string): void;

  /** Ends every fault and outage, lets held jobs go and makes tenants heed marks. Alerts and states stay. */
  heal(): void;
}

export interface Parts {
  world: World;
  tenants: Tenants;
  devices: Devices;
  rms: SimRms;
  rmsServer: SimServer;
  nicoServer: SimServer;
  node(id: string): SimNode;
}

const SENSORS = 'hardware-health.bmc-sensors';

export function createControls({ world, tenants, devices, rms, rmsServer, nicoServer, node }: Parts): Controls {
  const { faults } = world;
  const until = (fault: string): (() => void) => {
    faults.arm(fault);
    return () => faults.disarm(fault);
  };
  const change = (id: string, edit: (found: SimNode) => unknown): void => {
    edit(node(id));
    tenants.react(node(id));
  };

  const controls: Controls = {
    failOnce: (id, work) => faults.arm(`fail ${work} ${id}`, 1),
    failAlways: (id, work) => faults.arm(`fail ${work} ${id}`),
    badImage: (version) => faults.arm(`bad image ${version}`),
    neverBoots: (version) => faults.arm(`never boots ${version}`),
    restartsNoHosts: () => void faults.arm('no restarts'),
    changePassword: (id, password = 'a password that nobody has') => void devices.passwords.set(id, password),
    losePasswordAtInstall: (id) => faults.arm(`factory password ${id}`, 1),
    holdPasswordJob: (id) => controls.holdJob(`password ${id}`),
    unreadableUntilFlashed: (id) => faults.arm(`unreadable ${id}`),
    leaveOutOfNextAnswer: (id) => faults.arm(`leave out ${id}`, 1),
    acceptUntypedLocations: () => faults.arm('untyped locations'),
    completeWithoutEffect: (id) => faults.arm(`no effect ${id}`, 1),
    hang: (id) => faults.arm(`hang ${id}`, 1),
    holdJob(id) {
      faults.hold(id);
      return () => faults.letGo(id);
    },
    requireAccessToken: (token) => void (rms.accessToken = token),
    leakSecrets: () => faults.arm('leak secrets'),

    loseNextReply: (rpc) => faults.arm(`drop reply ${rpc}`, 1),
    failNextCalls: (rpc, times = 1) => faults.arm(`drop call ${rpc}`, times),
    restartRms() {
      controls.stopRms();
      controls.startRms();
    },
    stopRms() {
      rmsServer.goDown();
      rms.forget();
    },
    startRms: () => rmsServer.comeUp(),
    beginRmsShutdown: () => rms.jobs.shutDown(),
    stopNico: () => nicoServer.goDown(),
    startNico: () => nicoServer.comeUp(),
    refuseMarkRemoval: (id) => until(`keep marks ${id}`),

    reopen(id) {
      change(id, ({ reports, kind }) => {
        for (const source of reports?.keys() ?? []) {
          const operation = operationOf(source);
          if (operation && reports?.delete(source))
            world.note({ type: 'mark-lifted', node: id, nodeKind: kind, operation });
        }
      });
    },
    hideDomain: (id) => until(`no domain ${id}`),
    leaveUndescribed: (id) => until(`undescribed ${id}`),
    readdress: (id) => until(`other address ${id}`),

    raiseAlert(id, { id: alertId, classifications = [], source = SENSORS, replace, curedByRestarts }) {
      if (curedByRestarts) node(id).cure = { restartsLeft: curedByRestarts, source };
      change(id, (found) => {
        const others = found.reports?.get(source)?.report?.alerts ?? [];
        const report = { source, alerts: [...others, { id: alertId, message: alertId, classifications }] };
        (found.reports ??= new Map()).set(source, { report, mode: replace ? 'Replace' : 'Merge' });
      });
    },
    clearAlert: (id, source = SENSORS) => change(id, ({ reports }) => reports?.delete(source)),
    hideHealth: (id) => until(`no health ${id}`),
    setState: (id, state) => change(id, (found) => (found.state = state)),
    moveToDomainOf: (id, other) => joinDomain(world.fleet, node(id), node(other).domain ?? ''),
    switchOff(id) {
      node(id).power = 'off';
      tenants.leave(node(id), 'tenant-left');
    },
    switchOn: (id) => change(id, (tray) => (tray.power = 'on')),

    tenantStays(id) {
      change(id, (tray) => tenants.stubborn.add(tray));
      tenants.arrive(node(id));
    },
    tenantLeaves(id) {
      node(id).inDemand = false;
      tenants.stubborn.delete(node(id));
      tenants.leave(node(id), 'tenant-left');
    },
    tenantArrives: (id) => tenants.arrive(node(id)),

    heal() {
      faults.clear();
      devices.passwords.clear();
      devices.withFactoryPassword.clear();
      if (rms.jobs.stopping) controls.stopRms();
      controls.startRms();
      controls.startNico();
      for (const { id } of tenants.stubborn) change(id, (tray) => tenants.stubborn.delete(tray));
    },
  };
  return controls;
}
