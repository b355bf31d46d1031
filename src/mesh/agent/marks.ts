import { join } from 'node:path';
import { z } from 'zod';
import { operationIdSchema } from '../../core/mesh/commands.js';
import type { RankConfig } from '../protocol/config.js';
import { DurableJsonFile } from './state-files.js';

const SCHEMA = 'mnme-mesh-marks/v1';
const MARKS_MAX = 32;

/** A `releasing` mark no longer holds the rank. It stays until the mesh is back, so that a release can be resumed. */
const markState = z.enum(['held', 'releasing']);
type MarkState = z.infer<typeof markState>;

const marksSchema = z.strictObject({
  schema: z.literal(SCHEMA),
  marks: z.array(z.strictObject({ operation: operationIdSchema, state: markState })),
});
type Mark = z.infer<typeof marksSchema>['marks'][number];

/** The maintenance operations that hold this rank. They are kept on disk, because maintenance reboots the host. */
export class Marks {
  private readonly file: DurableJsonFile<z.infer<typeof marksSchema>>;
  private marks: Mark[];
  private lastChange: Promise<void> = Promise.resolve();

  constructor({ marksDir, rank }: Pick<RankConfig, 'marksDir' | 'rank'>) {
    this.file = new DurableJsonFile(join(marksDir, `marks-r${rank}.json`), marksSchema);
    this.marks = this.file.read()?.marks ?? [];
  }

  get held(): boolean {
    return this.operations('held').length > 0;
  }

  operations(wanted: MarkState): string[] {
    return this.marks.filter(({ state }) => state === wanted).map(({ operation }) => operation);
  }

  mark(operation: string): Promise<void> {
    return this.change((marks) => {
      let others = marks.filter((mark) => mark.operation !== operation);
      // Releases that were given up on hold nothing, so they make room.
      if (others.length >= MARKS_MAX) others = others.filter(({ state }) => state === 'held');
      if (others.length >= MARKS_MAX) throw new Error(`the rank has ${MARKS_MAX} marks already`);
      return [...others, { operation, state: 'held' }];
    });
  }

  release(operation: string): Promise<void> {
    return this.change((marks) =>
      marks.map((mark) => (mark.operation === operation ? { operation, state: 'releasing' } : mark)),
    );
  }

  /** Ends a release. A mark that was placed again in the meantime stays. */
  forget(operation: string): Promise<void> {
    return this.change((marks) => marks.filter((mark) => mark.operation !== operation || mark.state === 'held'));
  }

  /** One at a time, and the disk first: a mark that is reported has to survive a reboot. */
  private change(edit: (marks: Mark[]) => Mark[]): Promise<void> {
    const change = this.lastChange.then(async () => {
      const marks = edit(this.marks);
      await this.file.write({ schema: SCHEMA, marks });
      this.marks = marks;
    });
    this.lastChange = change.catch(() => undefined);
    return change;
  }
}
