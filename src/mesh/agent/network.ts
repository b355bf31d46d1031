import {
  activeMtuFault,
  addressesOf,
  interfacesSchema,
  judgeManagementAddress,
  linkFault,
  rdmaFault,
  type ManagementIdentity,
  type NetworkInterface,
} from '../../core/mesh/links.js';
import { networkObjects, type Argv, type NetworkObject, type ObjectReading } from '../../core/mesh/objects.js';
import type { FabricPort } from '../../core/mesh/plan.js';
import type { NetworkCheck } from '../../core/mesh/rank.js';
import { messageOf } from '../../core/text.js';
import type { RankConfig } from '../protocol/config.js';
import type { Host } from './host.js';
import { Journal } from './journal.js';

/** A rank's links, which are only ever checked, and its network objects, which are added and removed. */
export class Network {
  private readonly objects: NetworkObject[];
  private readonly journal: Journal;
  /** Set only by a start-up that passed every check. No other address can be given a grace. */
  private validated?: ManagementIdentity;

  constructor(
    private readonly config: RankConfig,
    private readonly host: Host,
  ) {
    this.objects = networkObjects(config.plan);
    this.journal = new Journal(config.stateDir, config.rank, this.objects);
  }

  /** Adds what is missing and adopts what is already exact. It never replaces, and a conflict stops it unchanged. */
  async up(): Promise<void> {
    this.validated = undefined;
    const interfaces = await this.interfaces();
    const identity = this.managementIdentity(interfaces);
    await this.checkLinks(interfaces, true);

    const readings = await Promise.all(this.objects.map((object) => this.read(object)));
    const conflict = this.objects.find((_, index) => readings[index]?.state === 'conflicting');
    if (conflict) throw new Error(`${conflict.key} is taken by something else; see "${conflict.show.join(' ')}"`);

    for (const [index, object] of this.objects.entries()) {
      if (readings[index]?.state === 'absent') await this.add(object);
      else if (this.journal.get(object.key) !== 'owned') await this.journal.set(object.key, 'adopted');
    }
    await this.checkObjects();
    this.validated = identity;
  }

  /** Throws unless the management address is there. */
  async checkManagement(): Promise<void> {
    this.managementIdentity(await this.interfaces());
  }

  /** Repairs nothing, and never throws. A `full` check also asks the verbs library. */
  async check(full: boolean): Promise<NetworkCheck> {
    try {
      const { validated } = this;
      if (!validated) throw new Error('the network has not passed its start-up checks');
      const interfaces = await this.interfaces();
      // The fabric comes first, always: an absent address earns a grace only if nothing else is wrong.
      await this.checkLinks(interfaces, full);
      await this.checkObjects();
      const management = judgeManagementAddress(interfaces, validated);
      if (management.state === 'present') return { result: 'passed' };
      const result = management.state === 'absent' ? 'address_absent' : 'management_mismatch';
      return { result, detail: management.detail };
    } catch (error) {
      return { result: 'fabric_fault', detail: messageOf(error) };
    }
  }

  /** Removes what this rank added, last first. Returns a warning for each object that it had to leave. */
  async down(): Promise<string[]> {
    this.validated = undefined;
    const warnings: string[] = [];
    for (const object of this.objects.toReversed()) {
      try {
        await this.remove(object);
      } catch (error) {
        warnings.push(`${object.key} was left in place: ${messageOf(error)}`);
      }
    }
    return warnings;
  }

  private async add(object: NetworkObject): Promise<void> {
    await this.journal.set(object.key, 'pending');
    await this.host.run(object.add);
    await this.journal.set(object.key, 'owned');
  }

  private async remove(object: NetworkObject): Promise<void> {
    const ownership = this.journal.get(object.key);
    if (!ownership) return;
    const { state } = await this.read(object);
    if (state !== 'absent' && ownership !== 'adopted') {
      if (ownership === 'pending') throw new Error('it may not be ours');
      if (state === 'conflicting') throw new Error('someone has changed it');
      for (const listing of object.dependants ?? []) {
        if (JSON.stringify(await this.json(listing)) !== '[]') throw new Error('it still holds filters');
      }
      await this.host.run(object.remove);
    }
    await this.journal.set(object.key, undefined);
  }

  private managementIdentity(interfaces: NetworkInterface[]): ManagementIdentity {
    const { address, plan } = this.config;
    const known = addressesOf(interfaces, plan.managementNetdev);
    if (known.includes(address)) return { netdev: plan.managementNetdev, address, known };
    throw new Error(`the management address ${address} is absent from ${plan.managementNetdev}`);
  }

  private async checkLinks(interfaces: NetworkInterface[], full: boolean): Promise<void> {
    const { plan } = this.config;
    for (const port of plan.ports) {
      const fault = linkFault(interfaces, port, plan) ?? (await this.rdmaFault(port, full));
      if (fault) throw new Error(fault);
    }
  }

  private async rdmaFault(port: FabricPort, full: boolean): Promise<string | undefined> {
    const { plan } = this.config;
    const entry = async (name: string): Promise<string> =>
      (await this.host.readSysfs(`/sys/class/infiniband/${port.rdmaDevice}/ports/1/${name}`)).trim();
    const reading = {
      state: await entry('state'),
      gid: await entry(`gids/${plan.gidIndex}`),
      gidNetdev: await entry(`gid_attrs/ndevs/${plan.gidIndex}`),
      gidType: await entry(`gid_attrs/types/${plan.gidIndex}`),
    };
    const fault = rdmaFault(reading, port, plan);
    if (fault || !full) return fault;
    return activeMtuFault(await this.host.run(['ibv_devinfo', '-d', port.rdmaDevice, '-i', '1']), port, plan);
  }

  private async checkObjects(): Promise<void> {
    for (const object of this.objects) {
      const reading = await this.read(object);
      if (reading.state === 'absent') throw new Error(`${object.key} is missing`);
      if (reading.state === 'conflicting') throw new Error(`${object.key} has been changed`);
      if (reading.fault) throw new Error(`${object.key} ${reading.fault}`);
    }
  }

  private async interfaces(): Promise<NetworkInterface[]> {
    return interfacesSchema.parse(await this.json(['ip', '-j', 'addr', 'show']));
  }

  private async read(object: NetworkObject): Promise<ObjectReading> {
    return object.read(await this.json(object.show));
  }

  private async json(argv: Argv): Promise<unknown> {
    const output = await this.host.run(argv);
    try {
      return JSON.parse(output);
    } catch (error) {
      throw new Error(`"${argv.join(' ')}" did not print JSON`, { cause: error });
    }
  }
}
