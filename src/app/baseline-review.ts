// What the baseline learns from other work: who has which nodes, what has failed, and who has taken nodes back.
import type { Client } from '@temporalio/client';
import pMap from 'p-map';
import {
  BASELINE_CALLER,
  hasManifests,
  LAG_MS,
  objectionToGoingOn,
  type BaselineRecord,
} from '../core/drift/baseline.js';
import { IMAGES } from '../core/drift/compare.js';
import { imagesThatFailed, unitsInDoubt } from '../core/drift/repairs.js';
import { askedBy, nodesToCome, overtakenBy, rivalsOf, type Asked } from '../core/drift/requests.js';
import { keysOf, type Wanted } from '../core/drift/wanted.js';
import { operationIdFor } from '../core/ids.js';
import { keyOf } from '../core/ledger/claim.js';
import { operationIdOf, workflowIdOf } from '../core/names.js';
import type { OperationInput } from '../core/operation/input.js';
import { rolloutWorkflowId, type RolloutInput } from '../core/rollout/input.js';
import { newRolloutRecord, type RolloutRecord } from '../core/rollout/record.js';
import type { Topology } from '../core/site/topology.js';
import { siteTime } from '../drivers/clock.js';
import { readBaseline, tellBaseline } from './baseline.js';
import { OPEN_ROLLOUTS } from './held-rollouts.js';
import { progressQuery, rolloutOrderSignal } from './messages/rollout.js';
import { OPERATION_TYPES, ORIGIN_KEY } from './messages/listing.js';
import { describeRun, findRun, inputOf, isRunning, listAll, neverRan, readRecord, type Run } from './runs.js';
import { sendOrder } from './send-order.js';

const AT_ONCE = { concurrency: 8 };
const ANSWER_MS = 20_000;

/** A rollout speaks for its operations. */
const REQUESTS = `WorkflowType IN ('maintenance', 'rollout') AND ExecutionStatus != 'ContinuedAsNew' AND (${ORIGIN_KEY.name} IS NULL OR ${ORIGIN_KEY.name} STARTS_WITH 'rack')`;

/**
 * Tells the baseline of the site's manifests and of requests that take nodes back, stops those of its rollouts that
 * must not go on, and returns its record. `defers`: if the record has other manifests than these, and these are not
 * new to this process, another server has seen an edit first.
 */
export type Review = (wanted: Wanted, how?: { defers: boolean }) => Promise<BaselineRecord>;

export function createReview(temporal: Client, channel: string | undefined): Review {
  /** Only to save calls: the requests that have been read, under which manifests, and when. */
  let last = { keys: '', at: 0, read: new Set<string>() };

  return async (wanted, { defers } = { defers: false }) => {
    const [at, manifests] = [siteTime(), keysOf(wanted)];
    const keys = JSON.stringify(manifests);
    const known = last.keys === keys ? last : { at: 0, read: new Set<string>() };
    let record = await readBaseline(temporal);
    if (record && !hasManifests(record, manifests) && defers && known === last) return record;
    if (!record || !hasManifests(record, manifests))
      record = await tellBaseline(temporal, { kind: 'manifests', at, manifests });

    const since = new Date(Math.max(record.since, known.at) - LAG_MS).toISOString();
    const ids = (await listAll(temporal, `${REQUESTS} AND StartTime >= '${since}'`)).map((run) => run.workflowId);
    const unread = ids.filter((id) => !known.read.has(id));
    const read = async (id: string): Promise<Asked[]> => {
      const input = await inputOf<OperationInput | RolloutInput>(temporal, id);
      return input.accepted.caller.name === BASELINE_CALLER.name ? [] : [askedBy(input, wanted, channel)];
    };
    const requests = (await pMap(unread, read, AT_ONCE)).flat().sort((a, b) => a.at - b.at);
    for (const { at: acceptedAt, takesBack } of requests) {
      if (takesBack && acceptedAt > record.since) record = await tellBaseline(temporal, takesBack);
    }
    await stopRollouts(temporal, record, requests);
    last = { keys, at, read: new Set(ids) };
    return record;
  };
}

/** A patient rollout may wait for weeks, and nothing would stop it any more if its image were taken back meanwhile. */
export async function abortBaselineRollouts(temporal: Client): Promise<void> {
  const order = { action: 'abort', reason: "the baseline's repairs have been turned off" } as const;
  for (const { id } of (await readBaseline(temporal))?.rollouts ?? [])
    await sendOrder(temporal, rolloutWorkflowId(id), rolloutOrderSignal, order, BASELINE_CALLER);
}

async function stopRollouts(temporal: Client, record: BaselineRecord, requests: readonly Asked[]): Promise<void> {
  for (const { id, manifests } of record.rollouts) {
    const workflowId = rolloutWorkflowId(id);
    const objection = objectionToGoingOn(record, manifests);
    const rivals = rivalsOf(manifests, requests);
    if ((!objection && rivals.length === 0) || !isRunning(await describeRun(temporal, workflowId))) continue;
    const { input, record: progress } = await readRollout(temporal, workflowId);
    const reason = objection ?? overtakenBy(rivals, input, progress);
    if (reason && progress.stop?.kind !== 'aborted')
      await sendOrder(temporal, workflowId, rolloutOrderSignal, { action: 'abort', reason }, BASELINE_CALLER);
  }
}

/** The nodes that open operations have or wait for, and those that open rollouts have still to come to. */
export async function findSpokenFor(temporal: Client, topology: Topology): Promise<Set<string>> {
  const spokenFor = new Set<string>();
  // Rollouts first: a unit that begins meanwhile is then in one list or in both.
  for (const { workflowId } of await listAll(temporal, OPEN_ROLLOUTS)) {
    const { input, record } = await readRollout(temporal, workflowId);
    for (const id of nodesToCome(topology, input, record)) spokenFor.add(id);
  }
  const operations = await listAll(temporal, `${OPERATION_TYPES} AND ExecutionStatus = 'Running'`);
  for (const nodes of await pMap(operations, (run) => nodesOf(temporal, run), AT_ONCE))
    for (const { id } of nodes) spokenFor.add(id);
  return spokenFor;
}

/** One that does not answer must not stop the survey, and is taken to have all that it asked for. */
async function nodesOf(temporal: Client, run: Run): Promise<{ id: string }[]> {
  const record = await temporal
    .withDeadline(Date.now() + ANSWER_MS, () => readRecord(temporal, run))
    .catch(() => undefined);
  if (record) return record.nodes.filter(({ phase }) => phase !== 'returned');
  return (await inputOf<OperationInput>(temporal, workflowIdOf(operationIdOf(run.workflowId)))).impact;
}

/** Tells the baseline where its rollouts have failed and which of them are over, and returns its record. */
export async function learnFailures(temporal: Client, known: BaselineRecord): Promise<BaselineRecord> {
  let record = known;
  for (const { id, manifests } of known.rollouts) {
    const run = await describeRun(temporal, rolloutWorkflowId(id));
    const rollout = run && (await readRollout(temporal, run.workflowId));
    const how = { hasNvos: manifests.nvos !== undefined, isOver: !isRunning(run) };
    const operations = await pMap(
      rollout ? unitsInDoubt(rollout.record, how) : [],
      async (unit) => {
        const found = await findRun(temporal, operationIdFor(id, unit));
        return { isOpen: isRunning(found), nodes: (found && (await readRecord(temporal, found))?.nodes) ?? [] };
      },
      AT_ONCE,
    );
    for (const image of IMAGES) {
      const manifest = manifests[image];
      const nodes = operations
        .flatMap((operation) => operation.nodes)
        .filter((node) => imagesThatFailed(node, rollout?.input.work.nvos?.version).includes(image))
        .map((node) => keyOf(node.id));
      if (manifest && nodes.length > 0)
        record = await tellBaseline(temporal, { kind: 'failed', at: siteTime(), manifest, nodes });
    }
    if (!isRunning(run) && !operations.some(({ isOpen }) => isOpen))
      record = await tellBaseline(temporal, { kind: 'rollout-over', id });
  }
  return record;
}

async function readRollout(
  temporal: Client,
  workflowId: string,
): Promise<{ input: RolloutInput; record: RolloutRecord }> {
  const input = await inputOf<RolloutInput>(temporal, workflowId);
  const record = await temporal.workflow
    .getHandle(workflowId)
    .query(progressQuery)
    .catch((error: unknown) => (neverRan(error) ? null : Promise.reject(error)));
  return { input, record: record ?? newRolloutRecord(input) };
}
