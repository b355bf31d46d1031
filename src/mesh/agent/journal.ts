import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { z } from 'zod';
import { hexDigits } from '../../core/mesh/config-files.js';
import type { NetworkObject } from '../../core/mesh/objects.js';
import { digest } from '../protocol/signing.js';
import { DurableJsonFile } from './state-files.js';

const SCHEMA = 'mnme-mesh-journal/v1';

/** `pending` is written before an add, so after a crash it means that we cannot tell who made the object. */
const ownership = z.enum(['pending', 'owned', 'adopted']);
export type Ownership = z.infer<typeof ownership>;

const journalSchema = z.strictObject({
  schema: z.literal(SCHEMA),
  rank: z.int(),
  plan_sha256: hexDigits(64),
  objects: z.record(z.string(), ownership),
});

/** sparkring keeps its journal at the same path as ours, and leaves it there when it stops. */
function isSparkringJournal(path: string): boolean {
  const { schema } = new DurableJsonFile(path, z.object({ schema: z.string() })).read() ?? {};
  return schema !== undefined && schema.startsWith('sparkring');
}

/** Which network objects this rank made, and so may remove. */
export class Journal {
  readonly sparkringNote?: string;
  private readonly file: DurableJsonFile<z.infer<typeof journalSchema>>;
  private readonly header: { schema: typeof SCHEMA; rank: number; plan_sha256: string };
  private readonly entries: Map<string, Ownership>;

  constructor(stateDir: string, rank: number, objects: readonly NetworkObject[]) {
    const usual = join(stateDir, 'network', `network-r${rank}.json`);
    const beside = join(stateDir, 'network', `mnme-network-r${rank}.json`);
    if (isSparkringJournal(usual)) {
      this.sparkringNote = `${usual} is sparkring's journal: it and the objects in it are left alone, and ours is ${beside}`;
    }
    // Ours stays where it was begun, also if sparkring's has been deleted since.
    this.file = new DurableJsonFile(this.sparkringNote || existsSync(beside) ? beside : usual, journalSchema);
    this.header = { schema: SCHEMA, rank, plan_sha256: digest(objects.map(({ add }) => add)) };
    const found = this.file.read() ?? { ...this.header, objects: {} };
    this.entries = new Map(Object.entries(found.objects));

    const known = [...this.entries.keys()].every((key) => objects.some((object) => object.key === key));
    if (found.rank !== rank || found.plan_sha256 !== this.header.plan_sha256 || !known) {
      const advice = 'run "mnme mesh cleanup" with the files that it was written for';
      throw new Error(`${this.file.path} lists the objects of another rank or topology: ${advice}`);
    }
  }

  get(key: string): Ownership | undefined {
    return this.entries.get(key);
  }

  async set(key: string, value: Ownership | undefined): Promise<void> {
    if (value) this.entries.set(key, value);
    else this.entries.delete(key);
    if (this.entries.size > 0) await this.file.write({ ...this.header, objects: Object.fromEntries(this.entries) });
    else await this.file.remove();
  }
}
