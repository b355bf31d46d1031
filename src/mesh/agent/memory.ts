import { join } from 'node:path';
import { z } from 'zod';
import { memoryOf, memorySchema, type Memory } from '../../core/mesh/memory.js';
import type { RankState } from '../../core/mesh/rank-state.js';
import type { RankConfig } from '../protocol/config.js';
import { DurableJsonFile } from './state-files.js';

const SCHEMA = 'mnme-mesh-memory/v1';

const fileSchema = memorySchema.extend({ schema: z.literal(SCHEMA), mesh: z.string() });

/** The part of a rank's state that outlives its agent, and a reboot. */
export class MemoryFile {
  private readonly file: DurableJsonFile<z.infer<typeof fileSchema>>;
  private readonly mesh: string;
  private written?: string;
  private lastWrite: Promise<void> = Promise.resolve();

  constructor({ marksDir, rank, mesh }: RankConfig) {
    this.file = new DurableJsonFile(join(marksDir, `memory-r${rank}.json`), fileSchema);
    this.mesh = mesh.id;
  }

  /** What was decided of another mesh on this host is nothing to this one. */
  read(): Memory | undefined {
    const stored = this.file.read();
    return stored?.mesh === this.mesh ? stored : undefined;
  }

  /** One write at a time, in the order of the calls. Resolves once the disk has this state. */
  save(state: RankState, now: number): Promise<void> {
    const memory = memoryOf(state, now, Date.now());
    const write = this.lastWrite.then(async () => {
      // The end of a plan is worked out from two clocks, so it wavers although the plan is the same.
      const gist = JSON.stringify({ ...memory, planned_outage: memory.planned_outage?.id });
      if (gist === this.written) return;
      await this.file.write({ schema: SCHEMA, mesh: this.mesh, ...memory }).catch((cause) => {
        throw new Error(`cannot write ${this.file.path}`, { cause });
      });
      this.written = gist;
    });
    this.lastWrite = write.catch(() => undefined);
    return write;
  }
}
