// The record's tables. docs/record.md describes them to users, so a change is a new migration and a line there.

import type { Kysely } from 'kysely';
import type { Migration } from 'kysely/migration';
import type { State } from '../core/operation/record.js';
import type { Subject } from '../core/record/story.js';

/** How often the follower looks at a workflow. `unread`: it has ended, and has yet to be read. */
export type Attention = 'busy' | 'resting' | 'unread';

/** Times are milliseconds since 1970, by Temporal's clock. */
export interface Tables {
  events: { work_id: string; place: number; at: number; kind: string; event: string };
  /** All but the follower's own columns follow from `events`. */
  work: {
    id: string;
    subject: Subject;
    state: State;
    summary: string;
    requester: string;
    reason: string;
    origin: string | null;
    bypasses: string | null;
    accepted_at: number;
    ended_at: number | null;
    due_at: number | null;
    /** Lists go by this, downwards: open work by its acceptance, and then the rest by its end. */
    position: number;
    event_count: number;
    attention: Attention | null;
    run_id: string | null;
    history_length: number;
    stays: string;
    story: string;
  };
  visits: { node_id: string; work_id: string };
  audit: { id: string; at: number; subject_id: string; caller: string; action: string; entry: string };
  bookmarks: { name: string; value: string };
}

export type Database = Kysely<Tables>;

/** SQLite runs a migration outside a transaction, so each statement must be safe to repeat. */
export const MIGRATIONS: Record<string, Migration> = {
  '0001': {
    async up({ schema }) {
      const create = async (
        table: string,
        key: string[],
        columns: Record<string, 'text' | 'bigint'>,
      ): Promise<void> => {
        const empty = schema.createTable(table).ifNotExists();
        const built = Object.entries(columns).reduce((so, [name, type]) => so.addColumn(name, type), empty);
        await built.addPrimaryKeyConstraint(`${table}_key`, key as never[]).execute();
      };
      const index = (table: string, ...columns: string[]): Promise<void> =>
        schema
          .createIndex([table, ...columns].join('_'))
          .ifNotExists()
          .on(table)
          .columns(columns)
          .execute();
      const [text, bigint] = ['text', 'bigint'] as const;

      await create('events', ['work_id', 'place'], {
        work_id: text,
        place: bigint,
        at: bigint,
        kind: text,
        event: text,
      });
      await create('work', ['id'], {
        ...{ id: text, subject: text, state: text, summary: text, requester: text, reason: text },
        ...{ origin: text, bypasses: text, accepted_at: bigint, ended_at: bigint, due_at: bigint, position: bigint },
        ...{ event_count: bigint, attention: text, run_id: text, history_length: bigint, stays: text, story: text },
      });
      await create('visits', ['node_id', 'work_id'], { node_id: text, work_id: text });
      await create('audit', ['id'], {
        id: text,
        at: bigint,
        subject_id: text,
        caller: text,
        action: text,
        entry: text,
      });
      await create('bookmarks', ['name'], { name: text, value: text });
      await index('work', 'position', 'id');
      for (const column of ['subject', 'state', 'origin']) await index('work', column, 'position', 'id');
      await index('work', 'attention', 'id');
      await index('audit', 'at', 'id');
    },
  },
};
