// Taking over from a run that was terminated or reset. Its record may be behind, so the ledger has the last word.
import { CUTTING, FLASHING, keyOf, pack, UNKNOWN, unpack, type NodeSet, type PackedNodes } from '../ledger/claim.js';
import type { Answer } from '../ledger/messages.js';
import type { ImpactedNode } from '../request/scope.js';
import { isAlias } from '../site/aliases.js';
import { markInterrupted } from './causes.js';
import { setPhase, setStatus, type Operation } from './operation.js';
import { FROM_BEFORE_RESET } from './orders.js';
import { heldForCause, newNodeRecord, nodesOut, packNodes, type NodeRecord } from './record.js';

export function noteReset({ record }: Operation): void {
  record.wasReset = true;
}

/** An order was given for the state of that time, which may be long past. */
export function forgetOrders(op: Operation): void {
  op.forcedNodes.clear();
  for (const node of op.record.nodes) delete node.wasForced;
  if (op.retry?.answered === false) Object.assign(op.retry, { answered: true, objection: FROM_BEFORE_RESET });
  Object.assign(op, { abandonMarks: false, isBehind: true });
}

export function endTakeOver(op: Operation): void {
  op.isBehind = false;
}

export function noteLostRecord({ record }: Operation): void {
  record.wasLost = true;
}

export function startTakeOver(op: Operation, why: string): void {
  op.stop = { kind: 'failed', reason: why };
  setStatus(op, { kind: 'taking-over', why }, 'In Progress');
}

/**
 * If the ledger has not answered, all that the record has out counts as reserved, and as touched.
 * `isBlind`: the record cannot tell either, so every node counts.
 */
export function adoptedClaim(
  { record }: Operation,
  answer: Answer | undefined,
  isBlind: boolean,
): { reserved: NodeSet; touched: boolean } {
  if (!answer) return { reserved: unpack(packNodes(isBlind ? record.nodes : nodesOut(record))), touched: true };
  const { nodes, touched } = answer.kind === 'adopted' ? answer : { nodes: '', touched: false };
  // A recovery is started only for a claim. If there is none now, it was lost with its ledger.
  return { reserved: unpack(nodes || (record.wasReset ? '' : packNodes(nodesOut(record)))), touched };
}

/** The reserved nodes that the record does not know. */
export function missingFromRecord({ record }: Operation, reserved: NodeSet): PackedNodes {
  const known = new Set(record.nodes.map(({ id }) => keyOf(id)));
  return pack([...reserved].filter(([key]) => !known.has(key) && !isAlias(key)));
}

export function matchLedger(
  op: Operation,
  reserved: NodeSet,
  touched: boolean,
  missing: readonly ImpactedNode[],
): void {
  const { record } = op;
  record.nodes.push(...missing.map((node) => newNodeRecord(node, op.input.work, op.now)));
  const isReserved = ({ id }: NodeRecord): boolean => reserved.has(keyOf(id));
  const givenBack = nodesOut(record).filter((node) => !isReserved(node));
  const mayBeMarked = record.nodes.filter((node) => isReserved(node) && (record.wasReset || node.phase === 'waiting'));
  setPhase(op, 'returning', givenBack);
  setPhase(op, 'draining', mayBeMarked);
  record.touched ||= touched;
}

/** A repair that the ledger let begin, and that was gone before it had read why its nodes were held. */
export function lacksInheritedCauses({ record, input }: Operation): boolean {
  return record.touched && input.request.repairs.length > 0 && record.predecessors.length === 0;
}

/** If hardware may have been touched, gives every node that is out of service a cause to be held for. */
export function holdUnchecked(op: Operation, reserved: NodeSet, why: string): void {
  const { record, input } = op;
  if ((!record.touched || record.isLending) && !record.wasReset) return;
  const has = ({ id }: NodeRecord, flags: number): boolean => ((reserved.get(keyOf(id)) ?? 0) & flags) !== 0;
  const nodes = nodesOut(record).filter(({ stuck }) => !stuck);
  const isAtWork = (node: NodeRecord): boolean =>
    has(node, FLASHING | CUTTING) || node.results.some(({ outcome }) => outcome === 'running');
  if (nodes.some(isAtWork)) record.unsettledUntil = op.now + input.timings.jobTimeoutMs;
  for (const node of nodes)
    markInterrupted(node, input.work, `${why} before this node was checked`, has(node, FLASHING | CUTTING | UNKNOWN));
  record.touched = true;
  // They are judged anew with the rest.
  setPhase(op, 'guarded', heldForCause(record));
}
