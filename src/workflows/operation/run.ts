import {
  log,
  proxySinks,
  setCurrentDetails,
  upsertMemo,
  upsertSearchAttributes,
  workflowInfo,
} from '@temporalio/workflow';
import { BYPASSES_KEY, RACKS_KEY, racksToIndex, STATE_KEY, type MetricSinks } from '../../app/messages.js';
import type { OperationRef } from '../../core/operation/input.js';
import type { Effect, Operation } from '../../core/operation/operation.js';
import type { OperationRecord, State } from '../../core/operation/record.js';
import { noteReset } from '../../core/operation/take-over.js';
import { markdown, splitAtCommands } from '../../core/text.js';
import { hasFix, type Gate } from '../gates.js';
import { LedgerClient } from './ledger-client.js';

const { metrics } = proxySinks<MetricSinks>();

const SIGNALS: Partial<Record<State, string>> = {
  Scheduled: '- `cancel`: end it, with no effect.',
  'In Progress': [
    '- `cancel`: start nothing new, see running jobs to their end, and release what is safe.',
    '- `forceRelease`: free its nodes now. While a job may be running this needs `{"evenIfRunning": true}`.',
  ].join('\n'),
  Held: [
    '- `retry`: run the failed nodes again.',
    '- `forceRelease`: free the held nodes as they are. Optional: `{"reason": "...", "nodes": ["..."]}`.',
  ].join('\n'),
};

/** An operation as it runs in Temporal. Steps read `op`, and change it only through `apply`. */
export class OperationRun {
  readonly ledger: LedgerClient;
  /** The run that this believes it is. After a reset it is mistaken, and activities refuse to work for it. */
  private runId = workflowInfo().originalExecutionRunId;

  constructor(
    readonly op: Operation,
    isRecovery = false,
  ) {
    this.ledger = new LedgerClient(this, isRecovery);
  }

  readonly isStopped = (): boolean => this.op.stop !== undefined;

  get ref(): OperationRef {
    const { id, predecessors, guards } = this.op.record;
    return {
      id,
      run: this.runId,
      predecessors,
      guards,
      skipSafeguarding: this.op.input.request.dangerSkipSafeguarding,
    };
  }

  has(gate: Gate): boolean {
    return hasFix(gate, this.op.input);
  }

  /** Makes one of the core's transitions, and carries out its effects. */
  apply<Args extends unknown[], Result>(transition: (op: Operation, ...args: Args) => Result, ...args: Args): Result {
    this.op.now = Date.now();
    const result = transition(this.op, ...args);
    for (const effect of this.op.effects.splice(0)) carryOut(effect, this.op.record);
    return result;
  }

  /** It will change no hardware from here on, so it may work under its own name. */
  acceptReset(): void {
    this.apply(noteReset);
    this.runId = workflowInfo().runId;
  }
}

function carryOut(effect: Effect, { state, reason, audit, nodes }: OperationRecord): void {
  switch (effect.kind) {
    case 'state-changed':
      log.info(`${state}: ${reason}`);
      return upsertSearchAttributes([{ key: STATE_KEY, value: state }]);
    case 'reason-changed': {
      const signals = SIGNALS[state] ? `\n\nSignals that apply now:\n\n${SIGNALS[state]}` : '';
      return setCurrentDetails(`**${state}**: ${splitAtCommands(reason).map(markdown).join('\n- ')}${signals}`);
    }
    case 'audit-changed':
      return upsertMemo({ audit });
    case 'impact-changed':
      return upsertSearchAttributes([{ key: RACKS_KEY, value: racksToIndex(nodes) }]);
    case 'forced': {
      const bypasses = workflowInfo().typedSearchAttributes.get(BYPASSES_KEY) ?? [];
      return upsertSearchAttributes([{ key: BYPASSES_KEY, value: [...new Set([...bypasses, 'force_release'])] }]);
    }
    case 'phases-ended':
      return metrics.phasesEnded(effect.phases, Date.now());
    case 'time-spent':
      return metrics.timeSpent(effect.trayTime);
  }
}
