// A repair can split a hold, so that a node is held for a fault on one that another operation has. Whoever has that
// node says whether the fault is mended.
import { dependentsOf, faultyNodes } from './causes.js';
import { setPhase, setStatus, type Operation } from './operation.js';
import { heldForCause, type NodeRecord, type OperationRecord } from './record.js';

/** `released`: it is back in service with its fault, on a person's word. */
export type FaultStanding = 'open' | 'mended' | 'released';

/** The faulty nodes of other operations on which some held node depends. */
export function othersFaults({ record, input }: Operation): NodeRecord[] {
  const held = heldForCause(record);
  return faultyNodes(record, input.request.releaseOnFailure).filter((node) => {
    if (node.phase !== 'elsewhere' && node.phase !== 'moved') return false;
    const dependents = dependentsOf(record, [node]);
    return held.some(({ id }) => dependents.has(id));
  });
}

/** By the record of each operation that has had the node to its end. */
export function standingOf(copies: readonly Pick<NodeRecord, 'phase' | 'causes' | 'wasForced'>[]): FaultStanding {
  if (copies.some(({ phase }) => phase !== 'returned')) return 'open';
  const isProved = copies.length > 0 && copies.every(({ causes, wasForced }) => causes.length === 0 && !wasForced);
  return isProved ? 'mended' : 'released';
}

export function settleFaults({ record }: Operation, ids: readonly string[]): void {
  const settled = new Set(ids);
  for (const node of record.nodes) if (settled.has(node.id)) node.isSettled = true;
}

/** The held nodes that would wait for nothing if these nodes' faults were settled. */
export function heldOnlyFor({ record, input }: Operation, ids: readonly string[]): NodeRecord[] {
  const settled = new Set(ids);
  const faulty = faultyNodes(record, input.request.releaseOnFailure).filter(({ id }) => !settled.has(id));
  const stillHeld = dependentsOf(record, faulty);
  return heldForCause(record).filter(({ id }) => !stillHeld.has(id));
}

/** They are then checked and released as after any work. */
export function stopHolding(op: Operation, mended: readonly string[]): void {
  const nodes = heldOnlyFor(op, mended);
  settleFaults(op, mended);
  // A forced release of other nodes has been carried out, and must not excuse these from their checks.
  if (op.stop?.kind === 'forced') op.stop = { ...op.stop, kind: 'failed' };
  setStatus(op, { kind: 'mended' }, 'In Progress');
  setPhase(op, 'guarded', nodes);
}

/** The operations that may have these nodes, or know who has. */
export function ownersOf({ predecessors }: OperationRecord, nodes: readonly NodeRecord[]): string[] {
  return [...new Set([...predecessors, ...nodes.flatMap(({ movedTo }) => movedTo ?? [])])];
}
