// Keeping stories. An event or an audit entry is written once, and never changed or deleted.

import { createHash } from 'node:crypto';
import type { AuditEntry } from '../core/audit.js';
import { isFinal } from '../core/operation/record.js';
import { staysOf } from '../core/record/cost.js';
import { listingOf } from '../core/record/listing.js';
import { isOver } from '../core/record/news.js';
import { nodesOf, type Story, type StoryEvent } from '../core/record/story.js';
import type { Attention, Database, Tables } from './tables.js';

/** Above every time at which work can end. */
export const OPEN_POSITION = 4e15;
/** Both databases limit a statement's parameters. */
const ROWS_PER_STATEMENT = 2000;

/** A story, with how far its workflow has been read. */
export interface Kept {
  story: Story;
  eventCount: number;
  runId?: string;
  historyLength: number;
  /** A run of it has ended, and has yet to be looked at. */
  isUnread: boolean;
}

export async function load(db: Database, id: string): Promise<Kept | undefined> {
  const row = await db
    .selectFrom('work')
    .select(['story', 'event_count', 'run_id', 'history_length', 'attention'])
    .where('id', '=', id)
    .executeTakeFirst();
  if (!row) return undefined;
  const { story, event_count: eventCount, run_id: runId, history_length: historyLength } = row;
  return {
    story: JSON.parse(story),
    eventCount,
    runId: runId ?? undefined,
    historyLength,
    isUnread: row.attention === 'unread',
  };
}

export async function loadEvents(db: Database, id: string): Promise<StoryEvent[]> {
  const rows = await db.selectFrom('events').select('event').where('work_id', '=', id).orderBy('place').execute();
  return rows.map(({ event }) => JSON.parse(event));
}

/** Adds the events that lead from one to the other. Returns false, and writes nothing, if another writer was quicker. */
export function save(db: Database, before: Kept | undefined, after: Kept, events: StoryEvent[]): Promise<boolean> {
  const { id } = after.story;
  const from = before?.eventCount ?? 0;
  const [had, has] = [visitsOf(before?.story), visitsOf(after.story)];
  // SQLite's transaction must begin with a write, or it fails beside another process's in place of waiting.
  return db.transaction().execute(async (tx) => {
    const work = before
      ? tx
          .updateTable('work')
          .set(events.length > 0 ? rowOf(after) : progressOf(after))
          .where('id', '=', id)
          .where('event_count', '=', from)
          .returning('id')
      : tx
          .insertInto('work')
          .values(rowOf(after))
          .onConflict((conflict) => conflict.doNothing())
          .returning('id');
    if ((await work.execute()).length === 0) return false;

    const placed = events.map((event, at) => ({ work_id: id, place: from + at, event }));
    await insert(
      tx,
      'events',
      placed.map(({ event, ...key }) => ({ ...key, at: event.at, kind: event.kind, event: JSON.stringify(event) })),
    );
    await insert(
      tx,
      'audit',
      placed.flatMap(({ event, place }) =>
        event.kind === 'audited' ? auditRow(`${id} ${String(place).padStart(9, '0')}`, id, event.entry) : [],
      ),
    );
    await insert(
      tx,
      'visits',
      [...has].flatMap((node) => (had.has(node) ? [] : { node_id: node, work_id: id })),
    );
    for (const node of [...had].filter((one) => !has.has(one)))
      await tx.deleteFrom('visits').where('node_id', '=', node).where('work_id', '=', id).execute();
    return true;
  });
}

/** The site's own entries belong to no story. Each is kept once, however many runs have carried it. */
export async function saveSiteAudit(db: Database, subjectId: string, entries: readonly AuditEntry[]): Promise<void> {
  const idOf = (entry: AuditEntry): string => createHash('sha256').update(JSON.stringify(entry)).digest('hex');
  await insert(
    db,
    'audit',
    entries.map((entry) => auditRow(idOf(entry), subjectId, entry)),
  );
}

export async function markUnread(db: Database, id: string): Promise<void> {
  await db
    .updateTable('work')
    .set({ attention: 'unread' })
    .where('id', '=', id)
    .where('attention', 'is not', null)
    .execute();
}

/** In the order of their ids, so that a caller can go round them a few at a time. */
export async function findToRead(
  db: Database,
  attention: Attention,
  after: string,
  limit: number,
): Promise<{ id: string; subject: Story['subject'] }[]> {
  const all = db.selectFrom('work').select(['id', 'subject']).where('attention', '=', attention);
  return all.where('id', '>', after).orderBy('id').limit(limit).execute();
}

async function insert<Table extends 'events' | 'audit' | 'visits'>(
  db: Database,
  table: Table,
  rows: Tables[Table][],
): Promise<void> {
  for (let from = 0; from < rows.length; from += ROWS_PER_STATEMENT) {
    await db
      .insertInto(table)
      .values(rows.slice(from, from + ROWS_PER_STATEMENT) as never)
      .onConflict((conflict) => conflict.doNothing())
      .execute();
  }
}

function rowOf(kept: Kept): Tables['work'] {
  const { id, subject, state, summary, requester, reason, origin, bypasses, acceptedAt, endedAt, dueAt } = listingOf(
    kept.story,
  );
  return {
    id,
    subject,
    state,
    summary: plain(summary),
    requester: plain(requester),
    reason: plain(reason),
    origin: origin === undefined ? null : plain(origin),
    bypasses: bypasses.join() || null,
    accepted_at: acceptedAt,
    ended_at: endedAt ?? null,
    due_at: dueAt ?? null,
    position: endedAt ?? OPEN_POSITION + acceptedAt,
    event_count: kept.eventCount,
    ...progressOf(kept),
    stays: JSON.stringify(staysOf(kept.story)),
    story: JSON.stringify(kept.story),
  };
}

function progressOf({
  story,
  runId,
  historyLength,
}: Kept): Pick<Tables['work'], 'attention' | 'run_id' | 'history_length'> {
  return { attention: attentionFor(story), run_id: runId ?? null, history_length: historyLength };
}

function attentionFor(story: Story): Attention | null {
  const { state } = story.record;
  if (isFinal(state)) return isOver(story) ? null : 'unread';
  return state === 'In Progress' ? 'busy' : 'resting';
}

function visitsOf(story: Story | undefined): Set<string> {
  return new Set((story ? nodesOf(story) : []).flatMap(({ id, phase }) => (phase === 'elsewhere' ? [] : plain(id))));
}

function auditRow(id: string, subjectId: string, entry: AuditEntry): Tables['audit'] {
  const { at, caller, action } = entry;
  return {
    id,
    at,
    subject_id: subjectId,
    caller: plain(caller.name),
    action: plain(action),
    entry: JSON.stringify(entry),
  };
}

/** PostgreSQL's text cannot hold a NUL. JSON spells it out, so the event keeps it. */
export function plain(text: string): string {
  return text.replaceAll('\0', '\ufffd');
}
