import { log, proxySinks, setCurrentDetails, upsertSearchAttributes, workflowInfo } from '@temporalio/workflow';
import type { Ticket } from '../../activities/ticket.js';
import { STATE_KEY, type MetricSinks } from '../../app/messages.js';
import { digestOf } from '../../core/hash.js';
import { keyOf, unpack } from '../../core/ledger/claim.js';
import type { Notice } from '../../core/ledger/messages.js';
import type { OperationInput, Timings } from '../../core/operation/input.js';
import {
  inPhase,
  moveTo,
  type NodeRecord,
  type OperationRecord,
  type Phase,
  type State,
} from '../../core/operation/record.js';
import { markdown, splitAtCommands } from '../../core/text.js';
import { Reservation } from './reservation.js';

const { metrics } = proxySinks<MetricSinks>();

/** Why an operation starts nothing new. After `requeue` it gives everything back and waits for admission again. */
export interface Stop {
  kind: 'cancelled' | 'failed' | 'forced' | 'requeue';
  reason: string;
}

const SIGNALS: Partial<Record<State, string>> = {
  Scheduled: '- `cancel`: end it, with no effect.',
  'In Progress': [
    '- `cancel`: start nothing new, see running jobs to their end, and release what is safe.',
    '- `forceRelease`: free its nodes now. While RMS is at work this needs `{"evenIfRunning": true}`.',
  ].join('\n'),
  Held: [
    '- `retry`: run the failed nodes again.',
    '- `forceRelease`: free the held nodes as they are. Optional: `{"reason": "...", "nodes": ["..."]}`.',
  ].join('\n'),
};

/** What the steps of one operation share. */
export class Operation {
  readonly request: OperationInput['request'];
  readonly timings: Timings;
  readonly reservation: Reservation;
  stop?: Stop;
  /** Held nodes that an admin has ordered released. */
  readonly forced = new Set<NodeRecord>();
  /** An admin will wait no longer for a guard to release. */
  abandonMarks = false;
  /** A retry that has been ordered. The order waits until it has started, or has an objection. */
  retry?: { settled: boolean; objection?: string };
  /** The impact as it was last worked out. */
  impactDigest: string;
  /** The switches of each fabric that NMX will configure. */
  fabrics: string[][] = [];
  /** The run that this operation believes it is. After a reset it is mistaken, and activities refuse to work for it. */
  run: string = workflowInfo().originalExecutionRunId;

  constructor(
    readonly input: OperationInput,
    readonly record: OperationRecord,
    isRecovery = false,
  ) {
    this.request = input.request;
    this.timings = input.timings;
    this.impactDigest = digestOf(input.impact);
    this.reservation = new Reservation(this, isRecovery);
  }

  get ticket(): Ticket {
    const { id, predecessors } = this.record;
    return { id, run: this.run, predecessors, skipSafeguarding: this.request.dangerSkipSafeguarding };
  }

  get isForced(): boolean {
    return this.stop?.kind === 'forced';
  }

  /** The first reason to stop stands, unless it was only to queue again, or an admin now forces the end. */
  halt(kind: Stop['kind'], reason: string): void {
    if (!this.stop || this.stop.kind === 'requeue' || kind === 'forced') this.stop = { kind, reason };
  }

  /** Says what it is doing or waiting for, to the API and in the Web UI. */
  say(reason: string, state: State = this.record.state): void {
    if (state !== this.record.state) {
      upsertSearchAttributes([{ key: STATE_KEY, value: state }]);
      log.info(`${state}: ${reason}`);
    }
    Object.assign(this.record, { state, reason, changedAt: Date.now() });
    const signals = SIGNALS[state] ? `\n\nSignals that apply now:\n\n${SIGNALS[state]}` : '';
    setCurrentDetails(`**${state}**: ${splitAtCommands(reason).map(markdown).join('\n- ')}${signals}`);
  }

  move(phase: Phase, nodes: readonly NodeRecord[]): void {
    const now = Date.now();
    const ended = nodes.flatMap((node) => (node.phase === phase ? [] : node.timeline.slice(-1)));
    if (ended.length > 0) metrics.phasesEnded(ended, now);
    moveTo(phase, nodes, now);
  }

  /** Lets go of the nodes that a repair has taken. Their marks are the repair's to remove. */
  handOver({ to, left }: NonNullable<Notice['moved']>): void {
    const kept = unpack(left);
    const gone = inPhase(this.record, 'held').filter(({ id }) => !kept.has(keyOf(id)));
    this.move('moved', gone);
    for (const node of gone) node.note = `taken over by repair ${to}`;
    if (gone.length > 0) this.halt('failed', `repair ${to} took over its held nodes`);
  }
}
