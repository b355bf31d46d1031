// The database behind the record. It may be down, full or deleted at any time, and is opened again at the next use.

import { closeSync, mkdirSync, openSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { Kysely, PostgresDialect, SqliteDialect, type SqliteDatabase } from 'kysely';
import { Migrator } from 'kysely/migration';
import { Refusal } from '../core/refusal.js';
import { messageOf } from '../core/text.js';
import { MIGRATIONS, type Database, type Tables } from './tables.js';

/** Each namespace has a record of its own, under its id. */
export type Place = { namespaceId: string } & ({ folder: string } | { url: string });

/** After it could not be opened, callers are refused at once for this long. */
const REST_MS = 1000;
/** SQLite waits for a lock on the event loop, where everything else waits too. */
const LOCK_MS = 250;
const POSTGRES = { max: 4, connectionTimeoutMillis: 3000, query_timeout: 10_000, allowExitOnIdle: true };

export interface Connection {
  /** Whatever goes wrong is thrown as UNAVAILABLE. */
  use<T>(work: (db: Database) => Promise<T>): Promise<T>;
  close(): Promise<void>;
}

interface Opened {
  db: Database;
  isGone(): boolean;
}

export function connectTo(place: Place): Connection {
  let current: Promise<Opened> | undefined;
  let refusal = { until: 0, why: '' };
  // An address may hold a password.
  const name = 'url' in place ? 'in PostgreSQL' : pathOf(place);
  const unavailable = (why: string): Refusal => new Refusal('UNAVAILABLE', `the record ${name} cannot be used: ${why}`);

  async function drop(which: Promise<Opened> | undefined): Promise<void> {
    if (current !== which) return;
    current = undefined;
    await which?.then(({ db }) => db.destroy()).catch(() => undefined);
  }

  async function use<T>(work: (db: Database) => Promise<T>): Promise<T> {
    if (performance.now() < refusal.until) throw unavailable(refusal.why);
    const opening = (current ??= open(place).catch((error: unknown) => {
      refusal = { until: Math.max(refusal.until, performance.now() + REST_MS), why: messageOf(error) };
      throw error;
    }));
    try {
      const { db, isGone } = await opening;
      if (!isGone()) return await work(db);
    } catch (error) {
      void drop(opening);
      throw unavailable(messageOf(error));
    }
    void drop(opening);
    return use(work);
  }

  return {
    use,
    close() {
      refusal = { until: Infinity, why: 'this process is stopping' };
      return drop(current);
    },
  };
}

async function open(place: Place): Promise<Opened> {
  const schema = 'url' in place ? schemaOf(place.namespaceId) : undefined;
  const opened = 'url' in place ? await openPostgres(place.url) : await openFile(pathOf(place));
  const db = schema ? opened.db.withSchema(schema) : opened.db;
  const provider = { getMigrations: async () => MIGRATIONS };
  const { error } = await new Migrator({ db, provider, migrationTableSchema: schema }).migrateToLatest();
  if (!error) return { ...opened, db };
  await db.destroy();
  throw error;
}

function pathOf({ folder, namespaceId }: { folder: string; namespaceId: string }): string {
  return join(folder, namespaceId, 'record.db');
}

function schemaOf(namespaceId: string): string {
  return `mnme_${namespaceId.replace(/\W/g, '_')}`;
}

async function openFile(path: string): Promise<Opened> {
  const { default: Sqlite } = await import('libsql');
  const inode = (): number | undefined => statSync(path, { throwIfNoEntry: false })?.ino;
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  // Closing a descriptor of a file that SQLite has open would drop its locks.
  if (inode() === undefined) closeSync(openSync(path, 'a', 0o600));
  const database = new Sqlite(path);
  // What a power cut takes from the file is read again from Temporal, so no write need wait for the disk.
  database.exec(`pragma busy_timeout = ${LOCK_MS}; pragma journal_mode = WAL; pragma synchronous = NORMAL`);
  const dialect = new SqliteDialect({ database: database as SqliteDatabase });
  const opened = inode();
  return { db: new Kysely<Tables>({ dialect }), isGone: () => inode() !== opened };
}

async function openPostgres(connectionString: string): Promise<Opened> {
  const { default: pg } = await import('pg');
  const types = new pg.TypeOverrides();
  types.setTypeParser(pg.types.builtins.INT8, Number);
  const pool = new pg.Pool({ ...POSTGRES, connectionString, types });
  // A connection that breaks fails its next query. Unheard, it would end the process.
  const ignore = (): void => undefined;
  pool.on('error', ignore).on('connect', (client) => client.on('error', ignore));
  return { db: new Kysely<Tables>({ dialect: new PostgresDialect({ pool }) }), isGone: () => false };
}
