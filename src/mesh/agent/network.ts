import { judgeManagementAddress, type ManagementIdentity, type NetworkInterface } from '../../core/mesh/links.js';
import { networkObjects, type NetworkObject, type ObjectReading } from '../../core/mesh/objects.js';
import type { NetworkCheck } from '../../core/mesh/rank-state.js';
import { messageOf } from '../../core/text.js';
import type { RankConfig } from '../protocol/config.js';
import { runForJson, type Host } from './host.js';
import { Journal } from './journal.js';
import { managementIdentity, portFault, readInterfaces } from './links.js';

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

  /** A note for the operator, if sparkring has left its journal here. */
  get sparkringJournal(): string | undefined {
    return this.journal.sparkringNote;
  }

  /** Adds what is missing and adopts what is already exact. It never replaces, and a conflict stops it unchanged. */
  async up(): Promise<void> {
    this.validated = undefined;
    const { identity, readings } = await this.checkBeforeUp();
    for (const [index, object] of this.objects.entries()) {
      if (readings[index]?.state === 'absent') await this.add(object);
      else if (this.journal.get(object.key) !== 'owned') await this.journal.set(object.key, 'adopted');
    }
    await this.checkObjects();
    this.validated = identity;
  }

  /** Throws unless the links are right and nothing is in the way of the objects. It changes nothing. */
  async checkBeforeUp(): Promise<{ identity: ManagementIdentity; readings: ObjectReading[] }> {
    const interfaces = await readInterfaces(this.host);
    const identity = managementIdentity(interfaces, this.config);
    await this.checkLinks(interfaces, true);
    return { identity, readings: await this.readWithoutConflict() };
  }

  async readWithoutConflict(): Promise<ObjectReading[]> {
    const readings = await Promise.all(this.objects.map((object) => this.read(object)));
    const conflict = this.objects.find((_, index) => readings[index]?.state === 'conflicting');
    if (conflict) throw new Error(`${conflict.key} is taken by something else; see "${conflict.show.join(' ')}"`);
    return readings;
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
        if (JSON.stringify(await runForJson(this.host, listing)) !== '[]') throw new Error('it still holds filters');
      }
      await this.host.run(object.remove);
    }
    await this.journal.set(object.key, undefined);
  }

  private async checkLinks(interfaces: NetworkInterface[], full: boolean): Promise<void> {
    const { plan } = this.config;
    for (const port of plan.ports) {
      const fault = await portFault(this.host, interfaces, port, plan, full);
      if (fault) throw new Error(fault);
    }
  }

  private async checkObjects(): Promise<void> {
    for (const object of this.objects) {
      const reading = await this.read(object);
      if (reading.state === 'absent') throw new Error(`${object.key} is missing`);
      if (reading.state === 'conflicting') throw new Error(`${object.key} has been changed`);
      if (reading.fault) throw new Error(`${object.key} ${reading.fault}`);
    }
  }

  private async read(object: NetworkObject): Promise<ObjectReading> {
    return object.read(await runForJson(this.host, object.show));
  }
}
