import { status } from '@grpc/grpc-js';
import type { Endpoint, NodeInfo, UsernamePassword } from '../gen/rms/rack_manager.js';
import { disturbedBy, installedVersion, newNode, type Kind, type SimNode } from './fleet.js';
import type { Ending } from './jobs.js';
import type { Targets } from './manifest.js';
import type { Mutation, MutationKind } from './record.js';
import { marksOn } from './reports.js';
import { RpcError } from './server.js';
import type { Tenants } from './tenants.js';
import type { World } from './world.js';

export interface Flash {
  kind: 'firmware' | 'nvos';
  targets: Targets;
  force: boolean;
  jobId: string;
}

/** A switch is reached through NVOS, except for power. */
export type Purpose = 'power' | 'other';

const ROLES: Record<string, Kind> = { COMPUTE: 'compute', SWITCH: 'switch', POWERSHELF: 'power_shelf' };
const DESCRIBED = new RegExp(
  '^(compute/(gb200/(nvidia|wiwynn|dell)|gb300/(nvidia|lenovo|supermicro)|vrnvl72/nvidia)' +
    '|switch/(gb200|gb300|vrnvl72)/nvidia|power_shelf/(gb200|gb300|vrnvl72)/(liteon|delta))$',
);

/** What the hardware does when RMS tells it to. */
export class Devices {
  /** Nodes that requests have named and that NICo does not know. */
  readonly strangers = new Map<string, SimNode>();
  /** By node id: the only password that it takes. A node that is not here takes any. */
  readonly passwords = new Map<string, string>();
  readonly refusedLogins = new Map<string, number>();
  /** Switches whose NVOS has only the factory's admin password, which has expired and serves for nothing but a new one. */
  readonly withFactoryPassword = new Set<string>();

  constructor(
    private readonly world: World,
    private readonly tenants: Tenants,
  ) {}

  resolve(info: NodeInfo): SimNode {
    const kind = kindOf(info);
    const known = this.world.fleet.nodes.get(info.nodeId) ?? this.strangers.get(info.nodeId);
    if (known) return known;
    const node = newNode(info.nodeId, kind, info.rackId, 0);
    if (/delta$/i.test(info.type ?? info.nodeDescriptor?.attributes.vendor ?? '')) node.shelfVendor = 'Delta';
    this.strangers.set(node.id, node);
    return node;
  }

  /** Logs in to the device, and returns what went wrong. */
  logIn(info: NodeInfo, purpose: Purpose = 'other'): string | undefined {
    const problem = loginProblem(info, purpose);
    const password = this.passwords.get(info.nodeId);
    const { viaHost, endpoint } = endpointOf(info, purpose);
    const isRight = password === undefined || password === endpoint?.credentials?.auth?.value.password;
    if (problem || (isRight && !(viaHost && this.withFactoryPassword.has(info.nodeId)))) return problem;
    this.refusedLogins.set(info.nodeId, (this.refusedLogins.get(info.nodeId) ?? 0) + 1);
    return 'HTTP GET returned 401';
  }

  /** RMS falls back on the factory's password only for `admin`, and only if that is also who it logs in as. */
  setPassword(node: SimNode, info: NodeInfo, wanted: UsernamePassword, report: (ending: Ending) => void): void {
    const { faults } = this.world;
    const isAdmin = [wanted, info.hostEndpoint?.credentials?.auth?.value].every((user) => user?.username === 'admin');
    const set = (): string | undefined => {
      if (node.flash?.activating || faults.fires(`fail password ${node.id}`)) return 'the switch does not answer';
      const error = isAdmin && this.withFactoryPassword.delete(node.id) ? undefined : this.logIn(info);
      if (!error && this.passwords.has(node.id)) this.passwords.set(node.id, wanted.password);
      return error;
    };
    faults.unlessHeld([`password ${node.id}`], () => {
      const error = set();
      report(error ? { error, code: 'JOB_ERROR_CLIENT_ERROR', phase: 'update' } : { status: 'completed' });
    });
  }

  flash(node: SimNode, { kind, targets, force, jobId }: Flash, report: (ending: Ending) => void): void {
    const { world } = this;
    const end = (ending: Ending): void => {
      this.#noteEnd(node, jobId, ending);
      report(ending);
    };
    const installed = (name: string): string => (kind === 'nvos' ? node.nvos : installedVersion(node, name));
    const current = Object.entries(targets).every(([name, version]) => installed(name) === version);
    // Nothing says that a shelf skips an image that it already has.
    if (current && !force && !node.flash && node.kind !== 'power_shelf') return end({ status: 'already_up_to_date' });

    const version = [...new Set(Object.values(targets))].join(',');
    this.noteMutation(node, kind, { version, jobId });
    if (node.flash)
      return end({ error: 'the device is updating', code: 'JOB_ERROR_UPDATE_IN_PROGRESS', phase: 'update' });

    const goesBack = kind === 'firmware' && Object.entries(targets).some(([name, to]) => isOlder(to, installed(name)));
    const flash = { activating: false, lostPower: false };
    node.flash = flash;
    if (kind === 'nvos' && world.faults.fires(`factory password ${node.id}`)) this.withFactoryPassword.add(node.id);
    const rejected = world.faults.fires(`fail ${kind} ${node.id}`) || world.faults.fires(`bad image ${version}`);
    const fail = (error: string): void => {
      node.flash = undefined;
      end({ error, code: 'JOB_ERROR_CLIENT_ERROR', phase: 'update' });
    };
    this.#work([node], () => {
      if (flash.lostPower) return fail('the device lost power during the update');
      if (rejected) return fail(`the device rejected image ${version}`);
      if (goesBack && !force) return fail(`image ${version} is older than the installed one, and was not forced`);
      flash.activating = true;
      world.after('activation', () => {
        this.#boot(node, kind, world.faults.fires(`no effect ${node.id}`) ? {} : targets);
        end({ status: 'completed', activated: !world.faults.fires('no restarts') });
      });
    });
  }

  /** Returns the device's error, if it has one. It takes no notice of a flash under way. */
  setPower(node: SimNode, kind: 'power-cut' | 'power-off' | 'power-on' | 'power-cycle'): string | undefined {
    if (kind === 'power-cycle' && node.kind === 'power_shelf') return 'a power shelf cannot be restarted';
    const isRefused = this.world.faults.fires(`fail power ${node.id}`);
    this.noteMutation(node, kind, { isRefused });
    if (isRefused) return 'the BMC refused the power action';
    if (node.flash && kind !== 'power-on') node.flash.lostPower = true;
    if (kind === 'power-off' && this.world.faults.fires(`hang ${node.id}`)) return undefined;
    if (kind === 'power-on' && node.cure && --node.cure.restartsLeft === 0) node.reports?.delete(node.cure.source);
    if (kind === 'power-on' || kind === 'power-cycle') this.startHost(node);
    else node.power = 'off';
    this.tenants.react(node);
    return undefined;
  }

  /** What was installed on a host runs from its next start. */
  startHost(node: SimNode): void {
    node.power = 'on';
    node.software = { ...node.software, ...node.staged };
    node.isBooting = true;
    this.world.after('activation', () => (node.isBooting = false));
  }

  coldReboot(nodes: readonly SimNode[], report: (ending: Ending) => void): void {
    for (const node of nodes) {
      this.noteMutation(node, 'cold-reboot');
      if (node.flash) node.flash.lostPower = true;
      node.power = 'off';
    }
    this.#work(nodes, () => {
      for (const node of nodes) this.startHost(node);
      for (const node of nodes) this.tenants.react(node);
      report({ status: 'completed' });
    });
  }

  configureFabric(
    switches: readonly SimNode[],
    { topology, primary, jobId }: { topology: string; primary: string; jobId: string },
    report: (ending: Ending) => void,
  ): void {
    for (const node of switches) this.noteMutation(node, 'fabric', { version: topology, jobId });
    const broken = switches.find(({ id }) => this.world.faults.fires(`fail fabric ${id}`));
    this.#work(switches, () => {
      const ending: Ending = broken
        ? { error: `NMX-C did not reach CONFIGURED on ${broken.id}`, code: 'JOB_ERROR_OTHER', phase: 'poll' }
        : { status: 'completed' };
      for (const node of switches) {
        if (!broken) node.fabric = { topology, primary: node.id === primary };
        this.#noteEnd(node, jobId, ending);
      }
      report(ending);
    });
  }

  #work(nodes: readonly SimNode[], then: () => void): void {
    const ids = nodes.map(({ id }) => id);
    this.world.after('flash', () => this.world.faults.unlessHeld(ids, then));
  }

  #boot(node: SimNode, kind: Flash['kind'], targets: Targets): void {
    if (kind === 'nvos') node.nvos = targets.NVOS ?? node.nvos;
    else node.flashed = { ...node.flashed, ...targets };
    node.hung = Object.values(targets).some((version) => this.world.faults.fires(`never boots ${version}`));
    this.world.faults.disarm(`unreadable ${node.id}`);
    node.flash = undefined;
    Object.assign(node, { power: 'on', software: { ...node.software, ...node.staged } });
    this.tenants.react(node);
  }

  noteMutation(
    node: SimNode,
    kind: MutationKind,
    details: Pick<Mutation, 'version' | 'jobId' | 'image' | 'isRefused'> = {},
  ): void {
    const disturbed = this.strangers.has(node.id) ? [] : disturbedBy(this.world.fleet, node);
    const operations = marksOn(node);
    // RMS is not told who calls. Of several operations on the node, the one that covers most gets the benefit.
    const [unmarked = disturbed] = operations
      .map((operation) => disturbed.filter((other) => !marksOn(other).includes(operation)))
      .sort((a, b) => a.length - b.length);
    this.world.note({
      type: 'mutation',
      kind,
      node: node.id,
      nodeKind: node.kind,
      rack: node.rack,
      ...details,
      operations,
      inUse: disturbed.filter(({ tenant }) => tenant !== undefined).map(({ id }) => id),
      unmarked: unmarked.map(({ id }) => id),
    });
  }

  #noteEnd(node: SimNode, jobId: string, ending: Ending): void {
    const outcome = 'error' in ending ? 'failed' : ending.status === 'completed' ? 'completed' : 'unchanged';
    this.world.note({ type: 'job-ended', node: node.id, jobId, outcome });
  }
}

function isOlder(version: string, than: string): boolean {
  const isPlain = [version, than].every((text) => /^\d+(\.\d+)*$/.test(text));
  return isPlain && version.localeCompare(than, 'en', { numeric: true }) < 0;
}

function endpointOf(info: NodeInfo, purpose: Purpose): { viaHost: boolean; endpoint?: Endpoint } {
  const viaHost = kindOf(info) === 'switch' && purpose !== 'power';
  return { viaHost, endpoint: viaHost ? info.hostEndpoint : info.bmcEndpoint };
}

/** What the request lacks for RMS to log in to the device. */
function loginProblem(info: NodeInfo, purpose: Purpose): string | undefined {
  const { viaHost, endpoint } = endpointOf(info, purpose);
  const name = viaHost ? 'host_endpoint' : 'bmc_endpoint';
  if (!endpoint?.interface?.ipAddress) return `${name} has no IP address`;
  if (!viaHost && !endpoint.interface.macAddress) return `${name} has no MAC address`;
  return endpoint.credentials?.auth?.value.password ? undefined : `${name} has no credentials`;
}

function kindOf({ nodeId, type, nodeDescriptor }: NodeInfo): Kind {
  const numbered = ROLES[type?.split('_')[0] ?? ''];
  if (numbered) return numbered;
  const { role, product_family: family, vendor } = nodeDescriptor?.attributes ?? {};
  if (DESCRIBED.test(`${role}/${family}/${vendor}`)) return role as Kind;
  throw new RpcError(status.INVALID_ARGUMENT, `cannot resolve the type of node ${nodeId}`);
}
