import { log, proxySinks, setCurrentDetails, upsertSearchAttributes, workflowInfo } from '@temporalio/workflow';
import {
  BYPASSES_KEY,
  NODES_KEY,
  nodesToIndex,
  RACKS_KEY,
  racksToIndex,
  STATE_KEY,
} from '../../app/messages/listing.js';
import type { MetricSinks } from '../../app/messages/worker.js';
import { describeNodes, operationDetails } from '../../core/operation/details.js';
import type { OperationRef } from '../../core/operation/input.js';
import type { Effect, Operation } from '../../core/operation/operation.js';
import type { OperationRecord } from '../../core/operation/record.js';
import { forgetOrders, noteReset } from '../../core/operation/take-over.js';
import { showAudit } from '../audit.js';
import { hasFix, type Gate } from '../gates.js';
import { isPastReset } from '../reset.js';
import { LedgerClient } from './ledger-client.js';

const { metrics } = proxySinks<MetricSinks>();

/** The effects that change what the Web UI shows. */
const SHOWN: readonly Effect['kind'][] = ['reason-changed', 'audit-changed', 'impact-changed'];

/** An operation as it runs in Temporal. Steps read `op`, and change it only through `apply`. */
export class OperationRun {
  readonly ledger: LedgerClient;
  /** The run that this believes it is. After a reset it is mistaken, and activities refuse to work for it. */
  private runId = workflowInfo().originalExecutionRunId;
  private nodeLists?: string;

  constructor(
    readonly op: Operation,
    private readonly isRecovery = false,
  ) {
    this.ledger = new LedgerClient(this, isRecovery);
  }

  readonly isStopped = (): boolean => this.op.stop !== undefined;

  readonly isJustReset = (): boolean => isPastReset(this.runId);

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
    const kinds = this.op.effects.map(({ kind }) => kind);
    for (const effect of this.op.effects.splice(0)) carryOut(effect, this.op.record);
    if (kinds.includes('impact-changed')) this.nodeLists = undefined;
    if (kinds.some((kind) => SHOWN.includes(kind))) {
      this.nodeLists ??= describeNodes(this.op.record.nodes);
      const { namespace } = workflowInfo();
      setCurrentDetails(operationDetails(this.op, this.nodeLists, { namespace, isRecovery: this.isRecovery }));
    }
    return result;
  }

  /** It will change no hardware from here on, so it may work under its own name. */
  acceptReset(): void {
    if (this.isJustReset()) this.apply(forgetOrders);
    this.apply(noteReset);
    this.runId = workflowInfo().runId;
  }
}

function carryOut(effect: Effect, { state, reason, audit, nodes }: OperationRecord): void {
  switch (effect.kind) {
    case 'state-changed':
      log.info(`${state}: ${reason}`);
      return upsertSearchAttributes([{ key: STATE_KEY, value: state }]);
    case 'reason-changed':
      return;
    case 'audit-changed':
      return showAudit(audit);
    case 'impact-changed': {
      // Only a run that was started with it knows that the namespace has it.
      const hasNodes = workflowInfo().typedSearchAttributes.get(NODES_KEY) !== undefined;
      const named = hasNodes ? [{ key: NODES_KEY, value: nodesToIndex(nodes) }] : [];
      return upsertSearchAttributes([{ key: RACKS_KEY, value: racksToIndex(nodes) }, ...named]);
    }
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
