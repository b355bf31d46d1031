// An operation's state. It changes only through this folder's transitions: functions that take it as their first
// argument, read the time from it, and leave in `effects` whatever the outside must be told.
import { withEntry, type AuditEntry } from '../audit.js';
import { digestOf } from '../hash.js';
import type { Round } from '../ledger/messages.js';
import type { OperationInput } from './input.js';
import { explain, type Reason } from './reasons.js';
import { newRecord, type NodeRecord, type OperationRecord, type Phase, type State } from './record.js';
import type { TrayTime } from './tray-time.js';

export interface Operation {
  readonly input: OperationInput;
  /** What its status shows. */
  readonly record: OperationRecord;
  now: number;
  effects: Effect[];
  reason: Reason;
  stop?: Stop;
  /** Held nodes that an admin has ordered released. */
  forcedNodes: Set<NodeRecord>;
  /** An admin will wait no longer for a guard to release. */
  abandonMarks: boolean;
  /** A retry that has been ordered. The order waits until it has started, or has an objection. */
  retry?: RetryOrder;
  /** The impact as it was last worked out. */
  impactDigest: string;
  /** The switches of each fabric that NMX will configure. */
  fabrics: string[][];
  /** The latest round of hardware work, for the breaker. */
  round?: Round;
  /** A change of this round may have started, after which a pause no longer stops it. */
  hasBegun: boolean;
  /** Until then, the ledger's permission to begin is fresh enough to be used, once. */
  mayBeginUntil: number;
  openingReports: { count: number; lastAt: number };
  /** When its impact and the calendar were last checked. */
  checkedAt: number;
  /** The opening of the calendar that its drain aims at, and how many it has missed. */
  aim: { at?: number; missed: number };
  /** Other operations wait to run on its drain. */
  hasRiders?: boolean;
  /** Its run was reset, and the ledger has yet to tell it what has happened since. */
  isBehind?: boolean;
  /** When urgent work first displaced it. */
  passedAt?: number;
  /** What patient work has learnt: the ids of the nodes that it must empty, and whether the guards will book them. */
  patient: { ids?: string[]; mayBook: boolean; hasGivenBack: boolean };
}

export type Effect =
  | { kind: 'state-changed' | 'reason-changed' | 'audit-changed' | 'impact-changed' | 'forced' }
  /** Each phase that a node has just left, and when it had entered it. */
  | { kind: 'phases-ended'; phases: [Phase, number][] }
  | { kind: 'time-spent'; trayTime: TrayTime };

/**
 * Why an operation starts nothing new. After `requeue` it gives everything back and waits for admission again. After
 * `gave-way` it ends, and its rollout does that waiting.
 */
export interface Stop {
  kind: 'cancelled' | 'failed' | 'forced' | 'requeue' | 'gave-way';
  reason: string;
}

export interface RetryOrder {
  answered: boolean;
  objection?: string;
}

export function newOperation(input: OperationInput, record: OperationRecord = newRecord(input)): Operation {
  return {
    input,
    record,
    now: input.accepted.at,
    effects: [],
    reason: { kind: 'admission' },
    forcedNodes: new Set(),
    abandonMarks: false,
    impactDigest: digestOf(input.impact),
    fabrics: [],
    hasBegun: false,
    mayBeginUntil: 0,
    openingReports: { count: 0, lastAt: 0 },
    checkedAt: 0,
    aim: { missed: 0 },
    patient: { mayBook: true, hasGivenBack: false },
  };
}

export function isForced({ stop }: Operation): boolean {
  return stop?.kind === 'forced';
}

/** An admin has ordered a release that is still to be carried out. */
export function isBeingForced({ forcedNodes, abandonMarks }: Operation): boolean {
  return forcedNodes.size > 0 || abandonMarks;
}

/** The first reason to stop stands, unless it was only to queue again, or an admin now forces the end. */
export function requestStop(op: Operation, kind: Stop['kind'], reason: string): void {
  if (!op.stop || op.stop.kind === 'requeue' || kind === 'forced') op.stop = { kind, reason };
}

/** Says what it is doing or waiting for. */
export function setStatus(op: Operation, reason: Reason, state: State = op.record.state): void {
  if (state !== op.record.state) op.effects.push({ kind: 'state-changed' });
  op.effects.push({ kind: 'reason-changed' });
  op.reason = reason;
  Object.assign(op.record, { state, changedAt: op.now, wait: undefined, ...explain(op, reason) });
}

const TIMELINE_LENGTH = 40;

export function setPhase(op: Operation, phase: Phase, nodes: readonly NodeRecord[]): void {
  const moving = nodes.filter((node) => node.phase !== phase);
  if (moving.length === 0) return;
  op.effects.push({ kind: 'phases-ended', phases: moving.flatMap(({ timeline }) => timeline.slice(-1)) });
  for (const node of moving) {
    node.phase = phase;
    node.note = undefined;
    if (phase === 'guarded' || phase === 'waiting') node.wasClosed = phase === 'guarded';
    // A node that flaps keeps its first phases and its latest.
    node.timeline = [...node.timeline.slice(0, TIMELINE_LENGTH - 1), [phase, op.now]];
  }
}

export function addToAudit(op: Operation, entry: Omit<AuditEntry, 'at'>): void {
  op.record.audit = withEntry(op.record.audit, { at: op.now, ...entry });
  op.effects.push({ kind: 'audit-changed' });
}
