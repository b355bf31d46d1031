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
import { workflowIdOf } from '../core/names.js';
import type { OperationInput } from '../core/operation/input.js';
import { isFinal } from '../core/operation/record.js';
import { isUnit, type Listing } from '../core/record/listing.js';
import { nodesOf } from '../core/record/story.js';
import { Refusal } from '../core/refusal.js';
import { rolloutWorkflowId, type RolloutInput } from '../core/rollout/input.js';
import type { Topology } from '../core/site/topology.js';
import { siteTime } from '../drivers/clock.js';
import type { Filter } from '../store/lists.js';
import { readBaseline, tellBaseline } from './baseline.js';
import type { Drivers } from './drivers.js';
import { rolloutOrderSignal } from './messages/rollout.js';
import { requireCaughtUp } from './record/follower.js';
import { describeRun, inputOf } from './runs.js';
import { sendOrder } from './send-order.js';

const AT_ONCE = { concurrency: 8 };
const ANSWER_MS = 20_000;

const CATCH_UP_MS = 20_000;

type Sources = Pick<Drivers, 'temporal' | 'store' | 'follower'>;

/**
 * Tells the baseline of the site's manifests and of requests that take nodes back, stops those of its rollouts that
 * must not go on, and returns its record. `defers`: if the record has other manifests than these, and these are not
 * new to this process, another server has seen an edit first.
 */
export type Review = (wanted: Wanted, how?: { defers: boolean }) => Promise<BaselineRecord>;

export function createReview(sources: Sources, channel: string | undefined): Review {
  const { temporal } = sources;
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

    const since = Math.max(record.since, known.at) - LAG_MS;
    // A rollout speaks for its operations.
    const asked = (await listCaughtUp(sources, { since })).filter((work) => work.acceptedAt >= since && !isUnit(work));
    const ids = asked.map(({ id }) => id);
    const unread = asked.filter(({ id, requester }) => !known.read.has(id) && requester !== BASELINE_CALLER.name);
    const read = async ({ id, subject }: Listing): Promise<Asked[]> => {
      const workflowId = subject === 'rollout' ? rolloutWorkflowId(id) : workflowIdOf(id);
      // The record keeps no operation's manifests. What Temporal has deleted was reviewed long ago.
      if (!(await describeRun(temporal, workflowId))) return [];
      return [askedBy(await inputOf<OperationInput | RolloutInput>(temporal, workflowId), wanted, channel)];
    };
    const requests = (await pMap(unread, read, AT_ONCE)).flat().sort((a, b) => a.at - b.at);
    for (const { at: acceptedAt, takesBack } of requests) {
      if (takesBack && acceptedAt > record.since) record = await tellBaseline(temporal, takesBack);
    }
    // A request is read once, and a survey may have started a rollout while the record was catching up.
    if (requests.length > 0) record = (await readBaseline(temporal)) ?? record;
    await stopRollouts(sources, record, requests);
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

async function stopRollouts(
  { temporal, follower }: Sources,
  record: BaselineRecord,
  requests: readonly Asked[],
): Promise<void> {
  for (const { id, manifests } of record.rollouts) {
    const workflowId = rolloutWorkflowId(id);
    const objection = objectionToGoingOn(record, manifests);
    const rivals = rivalsOf(manifests, requests);
    const rollout = objection || rivals.length > 0 ? await follower.readRollout(id) : undefined;
    if (!rollout || isFinal(rollout.record.state)) continue;
    const reason = objection ?? overtakenBy(rivals, rollout.input, rollout.record);
    if (reason && rollout.record.stop?.kind !== 'aborted')
      await sendOrder(temporal, workflowId, rolloutOrderSignal, { action: 'abort', reason }, BASELINE_CALLER);
  }
}

/** The nodes that open operations have or wait for, and those that open rollouts have still to come to. */
export async function findSpokenFor(sources: Sources, topology: Topology): Promise<Set<string>> {
  const spokenFor = new Set<string>();
  // Rollouts first: a unit that begins meanwhile is then in one list or in both.
  for (const { id } of await listCaughtUp(sources, { subject: 'rollout', isOpen: true })) {
    const rollout = await sources.follower.readRollout(id);
    for (const node of rollout ? nodesToCome(topology, rollout.input, rollout.record) : []) spokenFor.add(node);
  }
  const operations = await listCaughtUp(sources, { subject: 'operation', isOpen: true });
  for (const nodes of await pMap(operations, ({ id }) => nodesKeptBy(sources, id), AT_ONCE))
    for (const { id } of nodes) spokenFor.add(id);
  return spokenFor;
}

async function listCaughtUp({ store, follower }: Sources, filter: Filter): Promise<Listing[]> {
  const hasLooked = await follower.catchUp(CATCH_UP_MS);
  requireCaughtUp(follower);
  if (!hasLooked) throw new Refusal('UNAVAILABLE', 'the record is behind: it is still catching up with Temporal');
  return store.list(filter);
}

/** One that does not answer must not stop the survey, and is taken to have all that it had. */
async function nodesKeptBy({ temporal, store, follower }: Sources, id: string): Promise<{ id: string }[]> {
  try {
    const record = (await temporal.withDeadline(Date.now() + ANSWER_MS, () => follower.readOperation(id)))?.record;
    return record && !isFinal(record.state) ? record.nodes.filter(({ phase }) => phase !== 'returned') : [];
  } catch (error) {
    const kept = await store.load(id);
    if (!kept) throw error;
    return nodesOf(kept.story);
  }
}

/** Tells the baseline where its rollouts have failed and which of them are over, and returns its record. */
export async function learnFailures({ temporal, follower }: Sources, known: BaselineRecord): Promise<BaselineRecord> {
  let record = known;
  for (const { id, manifests } of known.rollouts) {
    const rollout = await follower.readRollout(id);
    const isOver = !rollout || isFinal(rollout.record.state);
    const operations = await pMap(
      rollout ? unitsInDoubt(rollout.record, { hasNvos: manifests.nvos !== undefined, isOver }) : [],
      async (unit) => {
        const found = (await follower.readOperation(operationIdFor(id, unit)))?.record;
        return { isOpen: found !== undefined && !isFinal(found.state), nodes: found?.nodes ?? [] };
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
    if (isOver && !operations.some(({ isOpen }) => isOpen))
      record = await tellBaseline(temporal, { kind: 'rollout-over', id });
  }
  return record;
}
