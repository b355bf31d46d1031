// Taking nodes out of service, and waiting for their users to leave.
import type { Unguarded } from '../site/guarding.js';
import { halt, move, report, type Operation } from './operation.js';
import { describeNotes } from './reasons.js';
import { inPhase, nodesOut, setNotes, type NodeRecord } from './record.js';

/** One wait for all the nodes to be guarded at the same moment. */
export interface Drain {
  nodes: NodeRecord[];
  /** The end of the grace and, once users are being evicted, of the eviction. */
  deadline: number;
  isEvicting: boolean;
}

export type DrainStep =
  { kind: 'guarded' | 'given-up' } | { kind: 'wait'; toGuard: NodeRecord[]; toEvict: NodeRecord[] };

/** Comes before the guards are called, so that a mark whose reply is lost is removed all the same. */
export function startDraining(op: Operation): NodeRecord[] {
  move(op, 'draining', op.record.nodes);
  report(op, { kind: 'guarding' });
  return op.record.nodes;
}

/** Without safeguarding there is nobody to wait for, and only the mark must be there. */
export function skipDrain(op: Operation, markingError: string | undefined): void {
  if (markingError) halt(op, 'failed', `its nodes could not be marked: ${markingError}`);
  move(op, 'guarded', op.record.nodes);
}

export function newDrain({ record }: Operation, graceEnd: number): Drain {
  return { nodes: nodesOut(record), deadline: graceEnd, isEvicting: false };
}

/** Takes what the guards say. When the grace ends, it gives up or forces users off. */
export function advanceDrain(op: Operation, drain: Drain, unguarded: readonly Unguarded[], error?: string): DrainStep {
  const { onGraceExpiry, evictionTimeoutMs } = op.input.timings;
  const late = new Map(unguarded.map((found) => [found.id, found]));
  const unsettled = inPhase(op.record, 'draining', 'guarded');
  move(
    op,
    'guarded',
    unsettled.filter(({ id }) => !late.has(id)),
  );
  move(
    op,
    'draining',
    unsettled.filter(({ id }) => late.has(id)),
  );
  const nodes = setNotes(drain.nodes, unguarded);
  if (unguarded.length === 0) return { kind: 'guarded' };

  if (op.now >= drain.deadline && onGraceExpiry === 'evict' && !drain.isEvicting)
    Object.assign(drain, { isEvicting: true, deadline: op.now + evictionTimeoutMs });
  const { isEvicting, deadline } = drain;
  if (op.now >= deadline) {
    const what = isEvicting ? 'eviction did not free' : 'the grace ended while waiting for';
    halt(op, 'failed', `${what} ${describeNotes(nodes)}`);
    return { kind: 'given-up' };
  }
  report(op, { kind: 'users', nodes, until: deadline, isEvicting, error });
  return {
    kind: 'wait',
    toGuard: nodes.filter(({ id }) => late.get(id)?.unmarked),
    toEvict: nodes.filter(({ id }) => isEvicting && late.get(id)?.draining),
  };
}
