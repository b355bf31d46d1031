// Going back: the nodes that some work has changed, the command that takes them back, and the holds in its way.
import pMap from 'p-map';
import { z } from 'zod';
import { findSickNodes } from '../app/sick-nodes.js';
import { operationIdFor } from '../app/start-operation.js';
import { objectionToRepairing } from '../core/operation/orders.js';
import { inPhase, isFinal, type OperationRecord } from '../core/operation/record.js';
import { parseOrRefuse, Refusal } from '../core/refusal.js';
import { changedNodes, exposedNodes, operationsOf, type UnitOperation } from '../core/rollout/changed.js';
import { goingBackFrom, type Aftermath } from '../core/rollout/going-back.js';
import type { RolloutInput } from '../core/rollout/input.js';
import { isBusy, isPending, type RolloutRecord } from '../core/rollout/record.js';
import { findingOf } from '../core/rollout/soak.js';
import { racksOf } from '../core/site/impact.js';
import type { NodeKind } from '../core/site/node.js';
import type { Topology } from '../core/site/topology.js';
import { clip, messageOf } from '../core/text.js';
import type { GoingBack, ListChangedNodesRequest, ListChangedNodesResponse } from '../gen/mnme/v1/rollout.js';
import type { Backend } from './backend.js';
import { idFrom } from './from-wire.js';
import { orUnavailable } from './service.js';
import { nodeToWire } from './to-wire.js';

const AT_ONCE = { concurrency: 8 };
/** An operation that the record has yet to read is replayed, so a longer page could pass its deadline. */
const UNITS_PER_PAGE = 25;
/** A status looks at the nodes of so many operations, and for so long. A bad image raises the same alerts everywhere. */
const SAMPLE = { operations: 10, ms: 8000 };

const pageSchema = z.object({ pageToken: z.string().regex(/^\d{0,5}$/, 'must come from the previous page') });

export async function listChangedNodes(
  backend: Backend,
  wire: ListChangedNodesRequest,
): Promise<ListChangedNodesResponse> {
  const id = idFrom(wire.id, 'id');
  const from = Number(parseOrRefuse(pageSchema, wire).pageToken);
  const topology = await orUnavailable(backend.inventory.topology());
  const rollout = await backend.follower.readRollout(id);
  if (!rollout) {
    const record = await readOperation(backend, id);
    if (!record) throw new Refusal('NOT_FOUND', `id: no operation or rollout ${id} has run`);
    const isAtWork = !isFinal(record.state) && record.state !== 'Held';
    return { ...pageOf(topology, [record]), isAtWork, forgottenUnits: [], nextPageToken: '' };
  }

  const { input, record: progress } = rollout;
  // By unit, so that a token keeps its meaning while the rollout goes on.
  const left = operationsOf(id, progress).filter(({ unit }) => unit >= from);
  const next = [...new Set(left.map(({ unit }) => unit))][UNITS_PER_PAGE];
  const operations = left.filter(({ unit }) => unit < (next ?? Infinity));
  const records = await pMap(operations, (one) => readOperation(backend, one.id), AT_ONCE);
  const isForgotten = ({ isKnown }: UnitOperation, at: number): boolean => isKnown && !records[at];
  const mayGoOn = !progress.stop && !isFinal(progress.state) && progress.units.some(isPending);
  return {
    ...pageOf(
      topology,
      records.flatMap((record) => record ?? []),
    ),
    isAtWork: mayGoOn || progress.units.some(isBusy),
    forgottenUnits: operations.filter(isForgotten).map(({ unit }) => input.units[unit]?.label ?? ''),
    nextPageToken: String(next ?? ''),
  };
}

function pageOf(
  topology: Topology,
  records: readonly OperationRecord[],
): Pick<ListChangedNodesResponse, 'nodes' | 'racks' | 'unlistedNodeIds'> {
  const ids = [...new Set(records.flatMap(changedNodes).map(({ id }) => id))];
  const nodes = ids.flatMap((id) => topology.nodes.get(id) ?? []);
  const racks = racksOf(nodes).map((id) => {
    const amountOf = (kind: NodeKind): number => topology.racks.get(id)?.filter((one) => one.kind === kind).length ?? 0;
    return { id, trays: amountOf('compute'), switches: amountOf('switch'), powerShelves: amountOf('power_shelf') };
  });
  return { nodes: nodes.map(nodeToWire), racks, unlistedNodeIds: ids.filter((id) => !topology.nodes.has(id)) };
}

/** With the alerts that its nodes have now, which a rollout that does not soak knows nothing of. */
export async function readGoingBack(
  backend: Backend,
  input: RolloutInput,
  record: RolloutRecord,
): Promise<GoingBack | undefined> {
  const known = goingBackFrom(input, record);
  if (!known) return undefined;
  const timeUp = AbortSignal.timeout(SAMPLE.ms);
  const late = new Promise<never>((_, reject) =>
    timeUp.addEventListener('abort', () => reject(new Error('the site did not answer in time'))),
  );
  try {
    const found = goingBackFrom(input, record, await Promise.race([readAftermath(backend, input.id, record), late]));
    return found && { command: found.command, problem: '' };
  } catch (error) {
    return { command: known.command, problem: clip(messageOf(error), 300) };
  }
}

async function readAftermath(backend: Backend, id: string, progress: RolloutRecord): Promise<Aftermath> {
  const operations = operationsOf(id, progress);
  const stride = Math.ceil(operations.length / SAMPLE.operations);
  const sample = operations.filter((_, at) => at % stride === 0);
  const records = (await pMap(sample, (one) => readOperation(backend, one.id))).flatMap((one) => one ?? []);
  const isWhole = records.length === operations.length && !progress.units.some(isBusy);
  return {
    classifications: findingOf(await findSickNodes(backend, records.flatMap(exposedNodes))).classifications,
    kinds: isWhole ? [...new Set(records.flatMap(changedNodes).map(({ kind }) => kind))] : undefined,
  };
}

/** The operation that holds each node, of those in `repairs`. A rollout's id stands for all its held operations. */
export async function findHolders(backend: Backend, repairs: readonly string[]): Promise<Map<string, string>> {
  const heldBy = async (id: string): Promise<(OperationRecord | undefined)[]> => {
    const units = (await backend.follower.readRollout(id))?.record.units;
    if (units) {
      // What a rollout knows of its units stands still once it has ended.
      const open = units.flatMap(({ state, attempt, repair }, unit) => [
        ...(state === 'Held' || state === 'In Progress' ? [operationIdFor(id, { unit, attempt })] : []),
        ...(repair ? [repair] : []),
      ]);
      return pMap(new Set(open), (one) => readOperation(backend, one), AT_ONCE);
    }
    const record = await readOperation(backend, id);
    if (!record) throw new Refusal('NOT_FOUND', `repairs: there is no operation or rollout ${id}`);
    const objection = objectionToRepairing(id, record);
    if (objection) throw new Refusal('FAILED_PRECONDITION', `repairs: ${objection}`);
    return [record];
  };
  const records = (await Promise.all(repairs.map(heldBy))).flat().flatMap((record) => record ?? []);
  return new Map(records.flatMap((record) => inPhase(record, 'held').map(({ id }) => [id, record.id] as const)));
}

async function readOperation({ follower }: Backend, id: string): Promise<OperationRecord | undefined> {
  return (await follower.readOperation(id))?.record;
}
