import pMap from 'p-map';
import { SITE_ID } from '../app/binding.js';
import { ANY_RACK, BYPASSES_KEY, OPERATION_TYPES, RACKS_KEY, STATE_KEY } from '../app/messages/listing.js';
import { readRecord } from '../app/runs.js';
import { LEDGER_ID, operationIdOf } from '../core/names.js';
import { isFinal, type State } from '../core/operation/record.js';
import { Refusal } from '../core/refusal.js';
import type { SiteNode } from '../core/site/node.js';
import { someOf } from '../core/text.js';
import type * as wire from '../gen/mnme/v1/maintenance.js';
import type { Backend } from './backend.js';
import { stateFrom } from './from-wire.js';
import { orUnavailable } from './service.js';
import { auditToWire } from './to-wire.js';
import { listRuns, quote, type ListedRun } from './visibility.js';

export async function findOperations(
  backend: Backend,
  filter: wire.FindMultiNodeMaintenanceOperationIdsRequest,
): Promise<wire.FindMultiNodeMaintenanceOperationIdsResponse> {
  const node = filter.nodeId ? await nodeNamed(backend, filter.nodeId) : undefined;
  const rack = node && (node.rack ?? ANY_RACK);
  const conditions = [
    OPERATION_TYPES,
    stateCondition(stateFrom(filter)),
    ...(filter.hasOverride === undefined ? [] : [`${BYPASSES_KEY.name} IS ${filter.hasOverride ? 'NOT ' : ''}NULL`]),
    ...(rack === undefined ? [] : [rackCondition(rack)]),
    ...(filter.since ? [openSince(filter.since)] : []),
  ];
  const { runs, nextPageToken } = await listRuns(backend, conditions.join(' AND '), filter);

  // Only racks are indexed, as a search attribute has room for 32 node ids.
  const impacts = async (run: ListedRun): Promise<boolean> => {
    if (rack === undefined) return true;
    if (!run.racks.includes(rack) && !run.racks.includes(ANY_RACK)) return false;
    const record = await readRecord(backend.temporal, run);
    return Boolean(record?.nodes.some(({ id, phase }) => id === node?.id && phase !== 'elsewhere'));
  };
  const matches = await pMap(runs, impacts, { concurrency: 8 });
  // A run that was reset is listed after the one that replaced it.
  const found = runs.filter((_, at) => matches[at]).map(summaryOf);
  const summaries = found.filter(({ id }, at) => found.findIndex((other) => other.id?.value === id?.value) === at);
  return { maintenanceOperationIds: summaries.flatMap(({ id }) => id ?? []), nextPageToken, summaries };
}

/** A terminated run keeps its last state. If it had started, its recovery is listed in its place; if not, it has failed. */
function stateCondition(state: State | undefined): string {
  const key = STATE_KEY.name;
  const neverStarted = `(${key} = 'Scheduled' AND ExecutionStatus != 'Running')`;
  if (state === undefined)
    return `(ExecutionStatus = 'Running' OR ${key} IN ('Scheduled', 'Completed', 'Failed', 'Cancelled'))`;
  if (state === 'Failed') return `(${key} = 'Failed' OR ${neverStarted})`;
  return `${key} = ${quote(state)}${isFinal(state) ? '' : " AND ExecutionStatus = 'Running'"}`;
}

async function nodeNamed({ inventory }: Backend, name: string): Promise<SiteNode> {
  const { nodes, hostnames } = await orUnavailable(inventory.topology());
  const [namesake, another] = hostnames.get(name.toLowerCase()) ?? [];
  const node = nodes.get(name) ?? (another ? undefined : namesake);
  if (!node) throw new Refusal('NOT_FOUND', `node_id: ${name.slice(0, 128)} is not in the inventory`);
  return node;
}

function openSince(since: Date): string {
  if (Number.isNaN(since.getTime())) throw new Refusal('INVALID_ARGUMENT', 'since: must be a valid time');
  return `(ExecutionStatus = 'Running' OR CloseTime >= ${quote(since.toISOString())})`;
}

function rackCondition(rack: string): string {
  // A rack name that SQLite's text search would misread only makes the search wider.
  if (!/^[\w.:/ -]+$/.test(rack)) return `${RACKS_KEY.name} IS NOT NULL`;
  return `${RACKS_KEY.name} IN (${quote(rack)}, ${quote(ANY_RACK)})`;
}

export function summaryOf({
  workflowId,
  isRunning,
  state,
  requester,
  bypasses,
  memo,
  startTime,
}: ListedRun): wire.OperationSummary {
  return {
    id: { value: operationIdOf(workflowId) },
    state: isRunning || isFinal(state) ? state : 'Failed',
    summary: memo.summary ?? '',
    requester,
    createTime: startTime,
    overrides: bypasses,
    reason: memo.audit?.[0]?.reason ?? '',
  };
}

/** Each workflow keeps its entries in its memo, so the audit needs no worker and replays no history. */
export async function listAudit(
  backend: Backend,
  request: wire.ListAuditEntriesRequest,
): Promise<wire.ListAuditEntriesResponse> {
  const since = request.since ?? new Date(0);
  const kinds = "WorkflowType IN ('maintenance', 'recovery', 'admission', 'rollout', 'baseline', 'site')";
  const { runs, nextPageToken } = await listRuns(backend, `${kinds} AND ${openSince(since)}`, request);

  const entries = runs.flatMap(({ workflowId, memo }) => {
    const audit = memo.audit?.filter(({ at }) => at >= since.getTime()) ?? [];
    return audit.map((entry) =>
      auditToWire(entry, [LEDGER_ID, SITE_ID].includes(workflowId) ? '' : operationIdOf(workflowId)),
    );
  });
  // A recovery, or a reset run, repeats the entries of the run before it.
  const distinct = [...new Map(entries.map((entry) => [JSON.stringify(entry), entry])).values()];
  return { entries: distinct.sort((a, b) => Number(a.time) - Number(b.time)), nextPageToken };
}

export async function completeId(
  backend: Backend,
  { prefix }: wire.CompleteIdRequest,
): Promise<wire.CompleteIdResponse> {
  if (!/^[\da-f-]{4,36}$/i.test(prefix))
    throw new Refusal('INVALID_ARGUMENT', 'an id must be a UUID, or at least the first four characters of one');
  const begins = ['maintenance', 'recovery', 'rollout'].map(
    (type) => `WorkflowId STARTS_WITH ${quote(`${type}-${prefix.toLowerCase()}`)}`,
  );
  const query = `(${begins.join(' OR ')}) AND ExecutionStatus != 'ContinuedAsNew'`;
  const { runs } = await listRuns(backend, query, { pageSize: 100, pageToken: '' });
  const ids = [...new Set(runs.map(({ workflowId }) => operationIdOf(workflowId)))];
  if (ids.length > 1)
    throw new Refusal('INVALID_ARGUMENT', `several ids begin with ${prefix}: ${someOf(ids.sort(), 5)}`);
  if (!ids[0]) throw new Refusal('NOT_FOUND', `no operation or rollout has an id that begins with ${prefix}`);
  return { id: { value: ids[0] } };
}
