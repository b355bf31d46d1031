// The lists, which come from the record.

import type { Listing } from '../core/record/listing.js';
import { Refusal } from '../core/refusal.js';
import { someOf } from '../core/text.js';
import type * as wire from '../gen/mnme/v1/maintenance.js';
import type { ListRolloutsRequest, ListRolloutsResponse } from '../gen/mnme/v1/rollout.js';
import type { Cursor, Filter, Page, Listed } from '../store/lists.js';
import type { Backend } from './backend.js';
import { pageSizeFrom, sinceFrom, stateFrom } from './from-wire.js';
import { expectedEndOf } from './rollouts-end.js';
import { orUnavailable } from './service.js';
import { auditToWire } from './to-wire.js';

/** A list waits this long for the follower to look, and then shows what the record has. */
export const FRESH_MS = 3000;

interface Paging {
  pageSize: number;
  pageToken: string;
}

export async function findOperations(
  backend: Backend,
  request: wire.FindMultiNodeMaintenanceOperationIdsRequest,
): Promise<wire.FindMultiNodeMaintenanceOperationIdsResponse> {
  const filter: Filter = {
    subject: request.withRollouts ? undefined : 'operation',
    state: stateFrom(request),
    since: sinceFrom(request),
    isBypassed: request.hasOverride,
    nodeIds: request.nodeId ? [await nodeIdOf(backend, request.nodeId)] : undefined,
  };
  const { rows, ...rest } = await readPage(backend, request, (page) => backend.store.list(filter, page));
  return {
    maintenanceOperationIds: rows.map(({ id }) => ({ value: id })),
    summaries: await summariesOf(backend, rows),
    ...rest,
  };
}

function summariesOf(backend: Backend, rows: readonly Listed[]): Promise<ReturnType<typeof summaryOf>[]> {
  return Promise.all(
    rows.map(async (row) => {
      const isUnderWay = row.subject === 'rollout' && row.endedAt === undefined;
      const outlook = isUnderWay ? await expectedEndOf(backend, (await backend.store.load(row.id))?.story) : undefined;
      return { ...summaryOf(row), expectedEndTime: outlook && new Date(outlook.endsAt) };
    }),
  );
}

export async function listRollouts(backend: Backend, request: ListRolloutsRequest): Promise<ListRolloutsResponse> {
  const filter: Filter = { subject: 'rollout', state: stateFrom(request) };
  const { rows, ...rest } = await readPage(backend, request, (page) => backend.store.list(filter, page));
  return { rollouts: await summariesOf(backend, rows), ...rest };
}

export async function listAudit(
  backend: Backend,
  request: wire.ListAuditEntriesRequest,
): Promise<wire.ListAuditEntriesResponse> {
  const since = sinceFrom(request) ?? 0;
  const { rows, ...rest } = await readPage(backend, request, (page) => backend.store.listAudit(since, page));
  return { entries: rows.reverse().map(({ entry, subjectId }) => auditToWire(entry, subjectId)), ...rest };
}

export async function completeId(
  { store, follower }: Backend,
  { prefix }: wire.CompleteIdRequest,
): Promise<wire.CompleteIdResponse> {
  if (!/^[\da-f-]{4,36}$/i.test(prefix))
    throw new Refusal('INVALID_ARGUMENT', 'an id must be a UUID, or at least the first four characters of one');
  const find = (): Promise<string[]> => store.listIds(prefix.toLowerCase());
  const known = await find();
  const ids = known.length > 0 ? known : await follower.catchUp(FRESH_MS).then(find);
  if (ids.length > 1)
    throw new Refusal('INVALID_ARGUMENT', `several ids begin with ${prefix}: ${someOf(ids.sort(), 5)}`);
  // Another id may begin alike.
  const why = follower.whyBehind();
  if (why) throw new Refusal('UNAVAILABLE', `give the whole id, because the record is behind: ${why}`);
  if (!ids[0]) throw new Refusal('NOT_FOUND', `no operation or rollout has an id that begins with ${prefix}`);
  return { id: { value: ids[0] } };
}

/** What the record may lack. */
export async function readCoverage({ store, follower }: Backend): Promise<wire.Coverage> {
  const listed = await store.bookmark('listed');
  return { since: listed && new Date(listed.since), behind: follower.whyBehind() ?? '' };
}

async function readPage<Row extends { cursor: Cursor }>(
  backend: Backend,
  paging: Paging,
  read: (page: Page) => Promise<Row[]>,
): Promise<{ rows: Row[]; nextPageToken: string; coverage: wire.Coverage }> {
  if (paging.pageToken === '') await backend.follower.catchUp(FRESH_MS);
  return { coverage: await readCoverage(backend), ...(await readRows(paging, read)) };
}

export async function readRows<Row extends { cursor: Cursor }>(
  paging: Paging,
  read: (page: Page) => Promise<Row[]>,
): Promise<{ rows: Row[]; nextPageToken: string }> {
  const size = pageSizeFrom(paging);
  const found = await read({ limit: size + 1, after: cursorFrom(paging) });
  const last = found.length > size ? found[size - 1] : undefined;
  const nextPageToken = last ? Buffer.from(last.cursor.join(':')).toString('base64url') : '';
  return { rows: found.slice(0, size), nextPageToken };
}

function cursorFrom({ pageToken }: Paging): Cursor | undefined {
  if (pageToken === '') return undefined;
  const [, position, id] = /^(\d{1,16}):([\w -]{1,100})$/.exec(Buffer.from(pageToken, 'base64url').toString()) ?? [];
  if (!id) throw new Refusal('INVALID_ARGUMENT', 'page_token: it is not one that this list gave out');
  return [Number(position), id];
}

/** A node that has left the inventory is still found by its id. */
export async function nodeIdOf({ inventory, store }: Backend, name: string): Promise<string> {
  const { nodes, hostnames } = await orUnavailable(inventory.topology());
  const [namesake, another] = hostnames.get(name.toLowerCase()) ?? [];
  const node = nodes.get(name) ?? (another ? undefined : namesake);
  if (node || (await store.count({ nodeIds: [name] })) > 0) return node?.id ?? name;
  if (another)
    throw new Refusal(
      'INVALID_ARGUMENT',
      `node_id: several nodes have the host name ${name.slice(0, 128)}; give an id`,
    );
  throw new Refusal('NOT_FOUND', `node_id: ${name.slice(0, 128)} is not in the inventory`);
}

function summaryOf({
  id,
  subject,
  state,
  summary,
  requester,
  acceptedAt,
  bypasses,
  reason,
}: Listing): wire.OperationSummary {
  return {
    expectedEndTime: undefined,
    id: { value: id },
    state,
    summary,
    requester,
    createTime: new Date(acceptedAt),
    overrides: bypasses,
    reason,
    isRollout: subject === 'rollout',
  };
}
