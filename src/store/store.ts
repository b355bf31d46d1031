// The store: the one way to the record's database.

import type { Steers } from '../core/drain/steer.js';
import type { FleetVersions } from '../core/drift/tally.js';
import { connectTo, type Place } from './connection.js';
import { count, list, listAudit, listIds, listStays, listStories } from './lists.js';
import { findToRead, load, loadEvents, markUnread, save, saveSiteAudit } from './stories.js';
import type { Database } from './tables.js';

/** Notes for the processes that share the database. */
export interface Bookmarks {
  /** All work that began or ended before `until` is in the record, if it was still open at `since` or came later. */
  listed: { since: number; until: number };
  /** The latest event that was seen in the ledger's history. `lostAt`: a restore has yet to be dealt with. */
  ledger: { runId: string; startedAt: number; eventId: number; at: number; lostAt?: number };
  steers: Steers;
  versions: FleetVersions;
}

export interface Store extends Bound<typeof QUERIES> {
  bookmark<Name extends keyof Bookmarks>(name: Name): Promise<Bookmarks[Name] | undefined>;
  setBookmark<Name extends keyof Bookmarks>(name: Name, value: Bookmarks[Name]): Promise<void>;
  close(): Promise<void>;
}

const QUERIES = {
  load,
  loadEvents,
  save,
  saveSiteAudit,
  markUnread,
  findToRead,
  list,
  count,
  listStories,
  listStays,
  listIds,
  listAudit,
};

type Bound<Queries> = {
  [Name in keyof Queries]: Queries[Name] extends (db: Database, ...args: infer Args) => infer Result
    ? (...args: Args) => Result
    : never;
};

/** Nothing is opened until it is used. Every call throws UNAVAILABLE while the database cannot serve it. */
export function openStore(place: Place): Store {
  const { use, close } = connectTo(place);
  const queries: Record<string, (db: Database, ...args: never[]) => Promise<unknown>> = QUERIES;
  const bound = Object.entries(queries).map(([name, query]) => [
    name,
    (...args: never[]) => use((db) => query(db, ...args)),
  ]);
  return {
    ...(Object.fromEntries(bound) as Bound<typeof QUERIES>),
    async bookmark(name) {
      const row = await use((db) =>
        db.selectFrom('bookmarks').select('value').where('name', '=', name).executeTakeFirst(),
      );
      return row && JSON.parse(row.value);
    },
    async setBookmark(name, bookmark) {
      const value = JSON.stringify(bookmark);
      await use((db) =>
        db
          .insertInto('bookmarks')
          .values({ name, value })
          .onConflict((conflict) => conflict.column('name').doUpdateSet({ value }))
          .execute(),
      );
    },
    close,
  };
}
