// The ways out for held nodes: a retry, a repair, and a forced release.
import type { Closed } from '../calendar/closed.js';
import { keyOf, unpack, type NodeSet } from '../ledger/claim.js';
import type { Answer, Reply } from '../ledger/messages.js';
import { someOf } from '../text.js';
import type { Assessment } from './admit.js';
import { dependentsOf, dropCausesToRecheck, inheritCauses, isUnfinished } from './causes.js';
import { requestStop, setPhase, setStatus, type Operation, type RetryOrder } from './operation.js';
import { REPLACED } from './own-machines.js';
import { describeCauses } from './fault-words.js';
import { heldForCause, inPhase, type NodeRecord, type OperationRecord } from './record.js';

const FAULTS_KEPT = 3;
export const SITE_IS_PAUSED = 'the site is paused';
export const HISTORY_IS_FULL = 'its history is too long for another round; schedule a repair';

/** Held although they are safe, since a guard will not release them. */
export function unreleasableNodes({ record }: Operation): NodeRecord[] {
  return inPhase(record, 'held').filter(({ stuck }) => stuck);
}

export function takeForcedNodes(op: Operation): NodeRecord[] {
  const nodes = [...op.forcedNodes].filter(({ phase }) => phase === 'held');
  op.forcedNodes.clear();
  return nodes;
}

export function endForcedRelease(op: Operation): void {
  op.abandonMarks = false;
}

/** Takes the present impact of the nodes to retry, and returns an objection if it reaches past the held nodes. */
export function confirmRetryImpact(op: Operation, found: Assessment): string | undefined {
  if (found.kind === 'unready' && found.closed) return describeClosedToRetry(found.closed);
  if (found.kind !== 'changed') return found.kind === 'refused' ? found.reason : cannotRead(found);
  const replaced = found.impact.find(({ isReplaced }) => isReplaced);
  if (replaced) return `${replaced.id}: ${REPLACED}; schedule a repair`;
  const held = new Set(heldForCause(op.record).map(({ id }) => id));
  const beyond = found.impact.map(({ id }) => id).filter((id) => !held.has(id));
  if (beyond.length > 0) return `its impact has grown past the held nodes, to ${someOf(beyond)}; schedule a repair`;
  op.fabrics = found.fabrics;
  op.checkedAt = op.now;
  return undefined;
}

export function describeClosedToRetry({ why }: Closed): string {
  return `${why}; a repair with --ignore-windows need not wait`;
}

function cannotRead(found: Assessment): string {
  return (found.kind === 'unready' && found.problem) || 'the inventory cannot be read';
}

export function objectionToRetry(
  op: Operation,
  nodes: readonly NodeRecord[],
  answer: Answer | undefined,
): string | undefined {
  if (!answer && op.forcedNodes.size === 0) return 'the admission ledger did not answer';
  if (answer?.kind === 'lent') return `repair ${answer.to} is about to take its nodes`;
  if (answer && answer.kind !== 'go') return SITE_IS_PAUSED;
  if (op.forcedNodes.size > 0) return 'a forced release came first';
  return nodes.every(({ phase }) => phase === 'held') ? undefined : 'a repair has just taken its nodes';
}

/** A repair may take a node that depends on these between the check of their impact and the ledger's answer. */
export function disturbsRepair({ record }: Operation, nodes: readonly NodeRecord[]): boolean {
  const disturbed = dependentsOf(record, nodes);
  return inPhase(record, 'moved').some(({ id }) => disturbed.has(id));
}

/** Answers the order and, unless there is an objection, makes the failed work on these nodes pending again. */
export function startRetry(op: Operation, order: RetryOrder, nodes: readonly NodeRecord[], objection?: string): void {
  Object.assign(order, { answered: true, objection });
  if (objection) return;
  // One that is held only by a guard has nothing to run again, and keeps its reason for stopping.
  if (op.record.touched) op.stop = undefined;
  op.hasBegun = false;
  setStatus(op, { kind: 'retrying' }, 'In Progress');
  for (const node of inPhase(op.record, 'held').filter(({ causes }) => causes.length > 0))
    node.earlierFaults = [...(node.earlierFaults ?? []), describeCauses([node], false)].slice(-FAULTS_KEPT);
  dropCausesToRecheck(inPhase(op.record, 'held'));
  setPhase(op, 'returning', unreleasableNodes(op));
  setPhase(op, 'guarded', inPhase(op.record, 'held'));
  for (const result of nodes.flatMap(({ results }) => results.filter(isUnfinished)))
    Object.assign(result, { outcome: 'pending', jobId: undefined, detail: undefined });
}

/** What a repair needs to know of a held operation. */
export type HeldNodes = Pick<OperationRecord, 'nodes' | 'predecessors' | 'unsettledUntil' | 'guards'>;

/** A repair takes the causes with the nodes. `moved` are those that the ledger has given it. */
export function takeOverHeld({ record }: Operation, from: string, held: HeldNodes, moved: NodeSet): void {
  inheritCauses(record, held.nodes, (id) => moved.has(keyOf(id)));
  record.unsettledUntil = Math.max(record.unsettledUntil ?? 0, held.unsettledUntil ?? 0);
  if (held.guards) record.guards = [...new Set([...(record.guards ?? []), ...held.guards])];
  record.predecessors = [...new Set([...record.predecessors, from, ...held.predecessors])];
}

/** Lets go of the nodes that a repair has taken. Their marks are the repair's to remove. */
export function handOverToRepair(op: Operation, { to, left }: NonNullable<Reply['moved']>): void {
  const kept = unpack(left);
  const gone = inPhase(op.record, 'held').filter(({ id }) => !kept.has(keyOf(id)));
  setPhase(op, 'moved', gone);
  for (const node of gone) Object.assign(node, { movedTo: to, note: `taken over by repair ${to}` });
  if (gone.length > 0) requestStop(op, 'failed', `repair ${to} took over its held nodes`);
}
