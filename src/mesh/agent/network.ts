import {
  judgeManagementAddress,
  type FabricPort,
  type ManagementIdentity,
  type NetworkInterface,
} from '../../core/mesh/links.js';
import type { NetworkCheck } from '../../core/mesh/rank-state.js';
import { portToward, type Route } from '../../core/mesh/routes.js';
import { messageOf } from '../../core/text.js';
import type { RankConfig } from '../protocol/config.js';
import { FoundObjects } from './found-objects.js';
import type { Host } from './host.js';
import { managementIdentity, portFault, readInterfaces, readRoutes } from './links.js';
import { RingObjects } from './ring-objects.js';

/** A rank's routes, neighbours and rules: those that it installs for a ring, or those that it has found. */
export interface NetworkObjects {
  /** Something that the operator should know of them. */
  readonly note?: string;
  /** Throws unless `up` can succeed, and otherwise says what is there. It changes nothing. */
  survey(): Promise<string>;
  up(): Promise<void>;
  /** Throws unless each is in place and doing its job. */
  check(): Promise<void>;
  /** Returns a warning for each object that it should have removed, and had to leave. */
  down(): Promise<string[]>;
  /** The agent leaves on a person's word, who may go on to change the fabric. */
  forget?(): Promise<void>;
}

/** A rank's links, which are only ever checked, and its network objects. */
export class Network {
  readonly objects: NetworkObjects;
  /** Set only by a start-up that passed every check. No other address can be given a grace. */
  private validated?: ManagementIdentity;
  private routes: Route[] = [];
  private readonly portsToward = new Map<string, FabricPort | undefined>();

  constructor(
    private readonly config: RankConfig,
    private readonly host: Host,
  ) {
    this.objects = config.ring ? new RingObjects(config, config.ring.plan, host) : new FoundObjects(config, host);
  }

  async up(): Promise<void> {
    this.validated = undefined;
    const identity = await this.checkHost();
    await this.objects.up();
    await this.objects.check();
    this.routes = await readRoutes(this.host);
    this.portsToward.clear();
    this.validated = identity;
  }

  /** Throws unless `up` can succeed. It changes nothing. */
  async checkBeforeUp(): Promise<void> {
    await this.checkHost();
    await this.objects.survey();
  }

  /** Throws unless the management address is there. */
  async checkManagement(): Promise<void> {
    managementIdentity(await readInterfaces(this.host), this.config);
  }

  /** Repairs nothing, and never throws. A `full` check also asks the verbs library. */
  async check(full: boolean): Promise<NetworkCheck> {
    try {
      const { validated } = this;
      if (!validated) throw new Error('the network has not passed its start-up checks');
      const interfaces = await readInterfaces(this.host);
      // The fabric comes first, always: an absent address earns a grace only if nothing else is wrong.
      await this.checkLinks(interfaces, full);
      await this.objects.check();
      const management = judgeManagementAddress(interfaces, validated);
      if (management.state === 'present') return { result: 'passed' };
      const result = management.state === 'absent' ? 'address_absent' : 'management_mismatch';
      return { result, detail: management.detail };
    } catch (error) {
      return { result: 'fabric_fault', detail: messageOf(error) };
    }
  }

  down(): Promise<string[]> {
    this.validated = undefined;
    return this.objects.down();
  }

  /** By the routes of the start-up. The answer is kept, as both the routes and the peers may be many. */
  portToward(address: string): FabricPort | undefined {
    // A ring's two-hop paths are for RDMA, and a connection along one may leave a neighbour entry in the way of ours.
    if (this.config.ring?.plan.outgoing.some(({ to }) => to.address === address)) return undefined;
    const known = this.portsToward;
    if (!known.has(address)) known.set(address, portToward(address, this.routes, this.config.links.ports));
    return known.get(address);
  }

  private async checkHost(): Promise<ManagementIdentity> {
    const interfaces = await readInterfaces(this.host);
    const identity = managementIdentity(interfaces, this.config);
    await this.checkLinks(interfaces, true);
    return identity;
  }

  private async checkLinks(interfaces: NetworkInterface[], full: boolean): Promise<void> {
    for (const port of this.config.links.ports) {
      const fault = await portFault(this.host, interfaces, port, full);
      if (fault) throw new Error(fault);
    }
  }
}
