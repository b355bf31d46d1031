// From the queue to the start.
import type { Closed } from '../calendar/closed.js';
import { digestOf } from '../hash.js';
import type { Answer } from '../ledger/messages.js';
import type { ImpactedNode } from '../request/scope.js';
import type { Note } from '../site/guarding.js';
import type { NodeRef } from '../site/node.js';
import { DAY } from '../time.js';
import { leaveAlone } from './change.js';
import { callOff } from './mending.js';
import { requestStop, setPhase, setStatus, type Operation } from './operation.js';
import { REPLACED } from './own-machines.js';
import { askAgainAfterMs } from './pacing.js';
import { DENIALS, describeNotes } from './reasons.js';
import { newNodeRecord, setNotes } from './record.js';

/** What a look at the inventory, the guards and the updater has found. */
export type Assessment =
  | {
      kind: 'ready';
      knownAlerts: Note[];
      fabrics: string[][];
      guards?: string[];
      aimAt?: number;
      gpus?: Pick<NodeRef, 'id' | 'gpus'>[];
    }
  | { kind: 'changed'; impact: ImpactedNode[]; fabrics: string[][] }
  /** Time may mend it: sick nodes, the calendar, or a service that cannot be reached. `givesWay`: it must not keep its marks meanwhile. */
  | { kind: 'unready'; unwell: Note[]; problem?: string; closed?: Closed; givesWay?: true }
  | { kind: 'refused'; reason: string; callsOff?: true };

/** Returns whether it had stopped only to queue again. */
export function queueAgain(op: Operation): boolean {
  if (op.stop?.kind !== 'requeue') return false;
  setStatus(op, { kind: 'requeued', why: op.stop.reason }, 'Scheduled');
  setPhase(op, 'waiting', op.record.nodes);
  op.stop = undefined;
  return true;
}

export function recordVerdict(op: Operation, answer: Answer | undefined): void {
  if (answer?.kind === 'denied') requestStop(op, 'failed', DENIALS[answer.why]);
  if (answer?.kind === 'waiting' && !op.stop) setStatus(op, { kind: 'queue', wait: answer.wait });
}

/** The ledger is full. Returns how long to wait outside it. `jitter`, from 0 to 1, keeps thousands from returning together. */
export function waitOutsideLedger(op: Operation, claimsAhead: number, timesTurnedAway: number, jitter: number): number {
  const { startTime = 0, expireTime = Infinity } = op.input.request;
  const isEarly = startTime > op.now;
  setStatus(op, isEarly ? { kind: 'queue', wait: { for: 'start', at: startTime } } : { kind: 'ledger-full' });
  const backoffMs = askAgainAfterMs(claimsAhead, timesTurnedAway) * (0.5 + jitter / 2);
  return Math.min(isEarly ? startTime - op.now : backoffMs, expireTime - op.now, DAY);
}

export function expireIfDue(op: Operation): void {
  if (op.now >= (op.input.request.expireTime ?? Infinity)) requestStop(op, 'failed', DENIALS.expired);
}

export function start(
  op: Operation,
  { knownAlerts, fabrics, guards, aimAt, gpus }: Assessment & { kind: 'ready' },
): void {
  const knownAlertsOf = new Map(knownAlerts.map(({ id, note }) => [id, note]));
  const gpusOf = new Map(gpus?.map((node) => [node.id, node.gpus]));
  for (const node of op.record.nodes) {
    node.knownAlerts = knownAlertsOf.get(node.id);
    node.gpus ??= gpusOf.get(node.id);
  }
  op.fabrics = fabrics;
  op.record.guards = guards;
  op.aim.at = op.input.version > 1 ? aimAt : undefined;
  setStatus(op, { kind: 'starting' }, 'In Progress');
}

/** Takes an assessment that does not let it start. */
export function postponeStart(op: Operation, found: Exclude<Assessment, { kind: 'ready' }>): void {
  if (found.kind === 'refused')
    return found.callsOff ? callOff(op, found.reason) : requestStop(op, 'failed', found.reason);
  if (found.kind === 'changed') return replaceImpact(op, found.impact);
  const nodes = setNotes(op.record.nodes, found.unwell);
  if (found.closed) return setStatus(op, { kind: 'calendar', closed: found.closed });
  if (op.input.stepsAside && nodes.length > 0) {
    op.record.sickNodes = nodes.map(({ id }) => id);
    return requestStop(op, 'gave-way', `it stepped aside for the health of ${describeNotes(nodes)}`);
  }
  setStatus(op, found.problem ? { kind: 'site', why: found.problem } : { kind: 'health', nodes });
}

export function endHealthWait(op: Operation): void {
  setNotes(op.record.nodes, []);
}

function replaceImpact(op: Operation, impact: ImpactedNode[]): void {
  const timelines = new Map(op.record.nodes.map(({ id, timeline }) => [id, timeline]));
  op.record.nodes = impact.map((node) => {
    const fresh = newNodeRecord(node, op.input.work, op.now);
    if (node.isReplaced) leaveAlone(op, fresh, REPLACED);
    return { ...fresh, timeline: timelines.get(node.id) ?? fresh.timeline };
  });
  op.impactDigest = digestOf(impact);
  op.patient.ids = undefined;
  op.effects.push({ kind: 'impact-changed' });
}
