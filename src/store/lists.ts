// Looking things up in the record. Every list is newest first, and goes on from the last row of its page before.

import type { SelectQueryBuilder } from 'kysely';
import type { AuditEntry } from '../core/audit.js';
import type { NodeRecord, State } from '../core/operation/record.js';
import type { Stay } from '../core/record/cost.js';
import type { Listing } from '../core/record/listing.js';
import type { Story, Subject } from '../core/record/story.js';
import { OPEN_POSITION, plain } from './stories.js';
import type { Database, Tables } from './tables.js';

export interface Filter {
  subject?: Subject;
  state?: State;
  isOpen?: boolean;
  /** Only work that was still open at this time, or came later. */
  since?: number;
  /** Only work that was accepted by this time. */
  until?: number;
  isBypassed?: boolean;
  isUnread?: true;
  /** Only operations that impact one of these. */
  nodeIds?: readonly string[];
  /** Null for work that somebody asked for by itself. */
  origin?: string | null;
  ids?: readonly string[];
  /** Only operations that have a node in this phase. No index knows this or the next, so narrow the list first. */
  phase?: NodeRecord['phase'];
  isRetirement?: true;
}

export type Cursor = readonly [position: number, id: string];

export interface Page {
  limit: number;
  after?: Cursor;
}

export type Listed = Listing & { cursor: Cursor; eventCount: number; isUnread: boolean };

export async function list(db: Database, filter: Filter, page?: Page): Promise<Listed[]> {
  const rows = await paged(matching(db, filter), page)
    .select(['id', 'subject', 'state', 'summary', 'requester', 'reason', 'origin', 'bypasses'])
    .select(['accepted_at', 'ended_at', 'due_at', 'position', 'event_count', 'attention'])
    .execute();
  return rows.map(({ id, subject, state, summary, requester, reason, ...row }) => ({
    ...{ id, subject, state, summary, requester, reason },
    origin: row.origin ?? undefined,
    bypasses: row.bypasses?.split(',') ?? [],
    acceptedAt: row.accepted_at,
    endedAt: row.ended_at ?? undefined,
    dueAt: row.due_at ?? undefined,
    cursor: [row.position, id],
    eventCount: row.event_count,
    isUnread: row.attention === 'unread',
  }));
}

export async function count(db: Database, filter: Filter): Promise<number> {
  const all = matching(db, filter).select(({ fn }) => fn.countAll<number>().as('amount'));
  return (await all.executeTakeFirstOrThrow()).amount;
}

export async function listStories(db: Database, filter: Filter, page?: Page): Promise<Story[]> {
  const rows = await paged(matching(db, filter), page).select('story').execute();
  return rows.map(({ story }) => JSON.parse(story));
}

export async function listStays(
  db: Database,
  filter: Filter,
  page?: Page,
): Promise<{ id: string; state: State; stays: Stay[]; cursor: Cursor }[]> {
  const rows = await paged(matching(db, filter), page).select(['id', 'state', 'stays', 'position']).execute();
  return rows.map(({ id, state, stays, position }) => ({
    id,
    state,
    stays: JSON.parse(stays),
    cursor: [position, id],
  }));
}

/** `prefix` is hexadecimal digits and hyphens. */
export async function listIds(db: Database, prefix = ''): Promise<string[]> {
  const rows = await db.selectFrom('work').select('id').where('id', 'like', `${prefix}%`).execute();
  return rows.map(({ id }) => id);
}

export async function listAudit(
  db: Database,
  since: number,
  { limit, after }: Page,
): Promise<{ subjectId: string; entry: AuditEntry; cursor: Cursor }[]> {
  let query = db.selectFrom('audit').select(['id', 'at', 'subject_id', 'entry']).where('at', '>=', since);
  if (after) query = query.where((eb) => eb(eb.refTuple('at', 'id'), '<', eb.tuple(...after)));
  const rows = await query.orderBy('at', 'desc').orderBy('id', 'desc').limit(limit).execute();
  return rows.map(({ id, at, subject_id, entry }) => ({
    subjectId: subject_id,
    entry: JSON.parse(entry),
    cursor: [at, id],
  }));
}

type WorkQuery = SelectQueryBuilder<Tables, 'work', object>;

function matching(db: Database, filter: Filter): WorkQuery {
  const { subject, state, isOpen, since, until, isBypassed, isUnread, nodeIds, origin, ids } = filter;
  let query: WorkQuery = db.selectFrom('work');
  // SQLite keeps no statistics, and would walk a subject's every row where another index finds a few.
  const isNarrow = state !== undefined || nodeIds !== undefined || isUnread || Boolean(origin) || ids !== undefined;
  if (subject) query = isNarrow ? query.where('subject', '!=', OTHER[subject]) : query.where('subject', '=', subject);
  if (state) query = query.where('state', '=', state);
  if (isOpen !== undefined) query = query.where('position', isOpen ? '>=' : '<', OPEN_POSITION);
  if (since !== undefined) query = query.where('position', '>=', since);
  if (until !== undefined) query = query.where('accepted_at', '<=', until);
  if (isBypassed !== undefined) query = query.where('bypasses', isBypassed ? 'is not' : 'is', null);
  if (isUnread) query = query.where('attention', '=', 'unread');
  if (origin !== undefined)
    query = origin === null ? query.where('origin', 'is', null) : query.where('origin', '=', plain(origin));
  if (ids) query = query.where('id', 'in', ['', ...ids]);
  // The two databases read JSON differently. Quotes within a string are escaped, so nobody's text can match.
  if (filter.phase) query = query.where('story', 'like', `%"phase":"${filter.phase}"%`);
  if (filter.isRetirement) query = query.where('story', 'like', '%"isRetirement":true%');
  if (nodeIds)
    query = query.where(
      'id',
      'in',
      db
        .selectFrom('visits')
        .select('work_id')
        .where('node_id', 'in', ['', ...nodeIds.map(plain)]),
    );
  return query;
}

const OTHER = { operation: 'rollout', rollout: 'operation' } as const;

function paged(query: WorkQuery, page?: Page): WorkQuery {
  const ordered = query.orderBy('position', 'desc').orderBy('id', 'desc');
  if (!page) return ordered;
  const { after, limit } = page;
  return (after ? ordered.where((eb) => eb(eb.refTuple('position', 'id'), '<', eb.tuple(...after))) : ordered).limit(
    limit,
  );
}
