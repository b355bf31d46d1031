import { networkObjects, type NetworkObject, type ObjectReading } from '../../core/mesh/objects.js';
import type { RankPlan } from '../../core/mesh/plan.js';
import { count, messageOf } from '../../core/text.js';
import type { RankConfig } from '../protocol/config.js';
import { runForJson, type Host } from './host.js';
import { Journal } from './journal.js';

/** The objects that a rank of a ring adds and removes. */
export class RingObjects {
  readonly note?: string;
  private readonly objects: NetworkObject[];
  private readonly journal: Journal;

  constructor(
    { stateDir, rank }: RankConfig,
    plan: RankPlan,
    private readonly host: Host,
  ) {
    this.objects = networkObjects(plan);
    this.journal = new Journal(stateDir, rank, this.objects);
    this.note = this.journal.sparkringNote;
  }

  async survey(): Promise<string> {
    const present = (await this.readWithoutConflict()).filter(({ state }) => state === 'exact').length;
    return `${present} of ${count(this.objects.length, 'object')} are in place, and nothing is in the way`;
  }

  /** Adds what is missing and adopts what is already exact. It never replaces, and a conflict stops it unchanged. */
  async up(): Promise<void> {
    const readings = await this.readWithoutConflict();
    for (const [index, object] of this.objects.entries()) {
      if (readings[index]?.state === 'absent') await this.add(object);
      else if (this.journal.get(object.key) !== 'owned') await this.journal.set(object.key, 'adopted');
    }
  }

  async check(): Promise<void> {
    for (const object of this.objects) {
      const reading = await this.read(object);
      if (reading.state === 'absent') throw new Error(`${object.key} is missing`);
      if (reading.state === 'conflicting') throw new Error(`${object.key} has been changed`);
      if (reading.fault) throw new Error(`${object.key} ${reading.fault}`);
    }
  }

  /** Removes what this rank added, last first. */
  async down(): Promise<string[]> {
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

  private async readWithoutConflict(): Promise<ObjectReading[]> {
    const readings = await Promise.all(this.objects.map((object) => this.read(object)));
    const conflict = this.objects.find((_, index) => readings[index]?.state === 'conflicting');
    if (!conflict) return readings;
    const advice = `see "${conflict.show.join(' ')}". If another tool keeps the ring, "mnme mesh init" has it only watched`;
    throw new Error(`${conflict.key} is taken by something else; ${advice}`);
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

  private async read(object: NetworkObject): Promise<ObjectReading> {
    return object.read(await runForJson(this.host, object.show));
  }
}
