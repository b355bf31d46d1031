// An operation's side of a shared drain, and of giving way to urgent work.
import { keyOf, unpack } from '../ledger/claim.js';
import type { Answer } from '../ledger/messages.js';
import { requestStop, isForced, type Operation } from './operation.js';
import { inPhase, nodesOut, type NodeRecord } from './record.js';

/** Returns whether it lends its nodes. They must all be empty and sound, which an abort does not change. */
export function startLending(op: Operation): boolean {
  const { record } = op;
  const isSound = nodesOut(record).every(({ phase, causes }) => phase === 'guarded' && causes.length === 0);
  const lends = Boolean(op.hasRiders || record.isLending) && isSound && !isForced(op) && op.stop?.kind !== 'requeue';
  op.hasRiders = false;
  record.isLending = lends || undefined;
  return lends;
}

/** The nodes that no rider needs any more. Without the ledger's word, none does. */
export function nodesToGiveBack(op: Operation, answer: Answer | undefined): NodeRecord[] {
  const needed = unpack(answer?.kind === 'lending' && !isForced(op) ? answer.nodes : '');
  return inPhase(op.record, 'guarded').filter(({ id }) => !needed.has(keyOf(id)));
}

export function obeyRecall(op: Operation, { by, passedAt }: Answer & { kind: 'recalled' }): void {
  op.passedAt ??= passedAt;
  if (op.record.touched) return;
  requestStop(op, 'requeue', by ? `urgent operation ${by} needs its nodes or its budget` : 'the site was paused');
}
