// Taking nodes out of service, and waiting for their users to leave.
import type { Closed } from '../calendar/closed.js';
import type { DrainCommitment } from '../drain/terms.js';
import type { MissingMark, Unguarded } from '../site/guarding.js';
import { recordEvictions } from './evictions.js';
import { callOff } from './mending.js';
import { waitForAnotherMoment } from './patience.js';
import { requestStop, setPhase, setStatus, type Operation } from './operation.js';
import { describeNotes } from './reasons.js';
import { inPhase, nodesOut, setNotes, type NodeRecord } from './record.js';
import { outlastClosure } from './windows.js';

export interface GuardsSeen {
  unguarded: Unguarded[];
  openings?: MissingMark[];
  /** A guard that may have our marks, and that the site file no longer lists. */
  missingGuard?: string;
  /** Why a stranger's mark keeps it off the nodes. */
  stranger?: string;
  /** The opening that the drain aims at has gone. */
  closed?: Closed;
  /** If they were asked for: the users that an eviction would remove, and patient work's second thoughts. */
  evictable?: string[];
  isTooDear?: boolean;
  /** Why a remedy is no longer wanted. */
  calledOff?: string;
}

/** One wait for all the nodes to be guarded at the same moment. */
export interface Drain {
  nodes: NodeRecord[];
  /** The end of the grace and, once users are being evicted, of the eviction. */
  deadline: number;
  isEvicting: boolean;
  /** While all that is wrong is that a guard gives no answer: how long that is put up with, whatever the grace. */
  silenceEnd?: number;
  /** Of patient work, which gives the nodes back in place of failing. */
  hold?: DrainCommitment;
  askedToEvict: Set<string>;
}

export type DrainStep =
  { kind: 'guarded' | 'given-up' } | { kind: 'wait'; toGuard: NodeRecord[]; toEvict: NodeRecord[] };

/** Comes before the guards are called, so that a mark whose reply is lost is removed all the same. */
export function startDraining(op: Operation, nodes: NodeRecord[]): void {
  setPhase(op, 'draining', nodes);
  setStatus(op, { kind: 'guarding', nodes });
}

/** Without safeguarding there is nobody to wait for, and only the mark must be there. */
export function skipDrain(op: Operation, markingError: string | undefined): void {
  if (markingError) requestStop(op, 'failed', `its nodes could not be marked: ${markingError}`);
  setPhase(op, 'guarded', nodesOut(op.record));
}

export function newDrain({ record }: Operation, graceEnd: number, hold?: DrainCommitment): Drain {
  return { nodes: nodesOut(record), deadline: graceEnd, isEvicting: false, hold, askedToEvict: new Set() };
}

export function endOf({ deadline, silenceEnd = 0 }: Drain): number {
  return Math.max(deadline, silenceEnd);
}

/** Takes what the guards say. When the grace ends, it gives up or forces users off. */
export function advanceDrain(
  op: Operation,
  drain: Drain,
  { unguarded, openings, missingGuard, stranger, evictable, isTooDear, closed, calledOff }: GuardsSeen,
  error?: string,
): DrainStep {
  const { onGraceExpiry, evictionTimeoutMs, returnTimeoutMs } = op.input.timings;
  if (missingGuard) {
    requestStop(op, 'failed', `the guard ${missingGuard} has left the site file`);
    return { kind: 'given-up' };
  }
  if (calledOff) {
    callOff(op, calledOff);
    return { kind: 'given-up' };
  }
  // Two namespaces that each waited for the other's marks to go would wait for ever.
  if (stranger && !op.record.touched) {
    requestStop(op, 'requeue', stranger);
    return { kind: 'given-up' };
  }
  const late = new Map(unguarded.map((found) => [found.id, found]));
  const unsettled = inPhase(op.record, 'draining', 'guarded');
  setPhase(
    op,
    'guarded',
    unsettled.filter(({ id }) => !late.has(id)),
  );
  setPhase(
    op,
    'draining',
    unsettled.filter(({ id }) => late.has(id)),
  );
  const nodes = setNotes(drain.nodes, unguarded);
  if (evictable) recordEvictions(op, drain.askedToEvict, evictable, false);
  if (unguarded.length === 0) return { kind: 'guarded' };

  if (closed && !outlastClosure(op, closed)) return { kind: 'given-up' };
  if (closed) drain.deadline = Math.max(drain.deadline, (closed.opensAt ?? 0) + op.input.timings.graceMs);

  const open = new Set(openings?.map(({ id }) => id));
  for (const node of nodes) node.wasClosed ||= late.get(node.id)?.draining && !open.has(node.id);

  const isSilence = unguarded.every(({ unanswered }) => unanswered);
  drain.silenceEnd = isSilence ? (drain.silenceEnd ?? op.now + returnTimeoutMs) : undefined;
  if (op.now >= drain.deadline && onGraceExpiry === 'evict' && !drain.isEvicting && !isSilence)
    Object.assign(drain, { isEvicting: true, deadline: op.now + evictionTimeoutMs });
  const { isEvicting } = drain;
  const deadline = endOf(drain);
  if (drain.hold && !isEvicting && !isSilence && (isTooDear || op.now >= deadline)) {
    waitForAnotherMoment(op, isTooDear ? 'cost' : 'grace');
    return { kind: 'given-up' };
  }
  if (op.now >= deadline) {
    const what = isEvicting ? 'eviction did not free' : 'the grace ended while waiting for';
    requestStop(op, 'failed', `${what} ${describeNotes(nodes)}`);
    return { kind: 'given-up' };
  }
  if (evictable) recordEvictions(op, drain.askedToEvict, evictable, isEvicting);
  setStatus(op, { kind: 'users', nodes, until: deadline, isEvicting, error });
  return {
    kind: 'wait',
    toGuard: nodes.filter(({ id }) => late.get(id)?.unmarked),
    toEvict: nodes.filter(({ id }) => isEvicting && late.get(id)?.draining),
  };
}
