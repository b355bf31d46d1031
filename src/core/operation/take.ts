// A take: an operation whose work is a person's. It never gives its nodes back by itself, as hands may be inside.
import { hasTaken, type NodeSet } from '../ledger/claim.js';
import { LIMITS } from '../limits.js';
import { hasUnknownJob } from './causes.js';
import { setPhase, setStatus, type Operation } from './operation.js';
import { inPhase, isTaken, nodesOut, isRewound, type OperationRecord } from './record.js';

/** The time runs from here. */
export function startTake(op: Operation): void {
  op.record.take = { readyAt: op.now, until: op.now + (op.input.work.take?.forMs ?? 0) };
  op.record.touched = op.hasBegun = true;
  setPhase(op, 'taken', nodesOut(op.record));
}

/**
 * Returns whether the run that is gone had nodes in a person's hands. Then the take goes on, and being recovered is no
 * failure of it. If its record is lost, or from before a reset, only the ledger can tell.
 */
export function resumeTake(op: Operation, reserved: NodeSet): boolean {
  const { record } = op;
  if (!(isRewound(record) ? hasTaken(reserved) : isTaken(record)) || nodesOut(record).length === 0) {
    if (isTaken(record)) endTake(op);
    return false;
  }
  record.take = { readyAt: op.now, until: op.now, ...record.take, endedAt: undefined };
  op.stop = undefined;
  setPhase(op, 'taken', nodesOut(record));
  return true;
}

/** Until when a job that a held operation has lost sight of may be running on its nodes, if that is still to come. */
export function unsettledUntil({ record, now }: Operation): number | undefined {
  const { unsettledUntil: until = 0 } = record;
  return now < until && record.nodes.some(hasUnknownJob) ? until : undefined;
}

/** Says who has the nodes, and returns how much of the time is left. */
export function reviewTake(op: Operation): number {
  const until = op.record.take?.until ?? 0;
  const isOverdue = op.now >= until;
  const nodes = inPhase(op.record, 'taken');
  setStatus(op, { kind: 'taken', nodes, until, isOverdue }, isOverdue ? 'Held' : 'In Progress');
  return Math.max(0, until - op.now);
}

export function extendTake(op: Operation, ms: number): void {
  const { take } = op.record;
  if (take) take.until = Math.max(take.until, op.now) + ms;
  reviewTake(op);
}

export function endTake(op: Operation): void {
  if (op.record.take) op.record.take.endedAt = op.now;
  setPhase(op, 'guarded', inPhase(op.record, 'taken'));
  setStatus(op, { kind: 'given-back' }, 'In Progress');
}

export function describeHandsInside({ id }: Pick<OperationRecord, 'id'>): string {
  return `a person has its nodes, and hands may be inside; "mnme give-back ${id}" ends that`;
}

export function objectionToTakeOrder(action: 'give-back' | 'extend', record: OperationRecord): string | undefined {
  if (!record.take) return 'it is not a take whose nodes are ready; use cancel or abort';
  if (!isTaken(record))
    return `its nodes have been given back already${record.state === 'Held' ? '; retry checks them again' : ''}`;
  const extensions = record.audit.filter((entry) => entry.action === 'extend' && !entry.dropped);
  return action === 'extend' && extensions.length >= LIMITS.extensions
    ? `it has been extended ${LIMITS.extensions} times, which is the limit`
    : undefined;
}
