import { ApplicationFailure, condition, getExternalWorkflowHandle, sleep, workflowInfo } from '@temporalio/workflow';
import { claimSignal } from '../../app/messages.js';
import { UNKNOWN } from '../../core/ledger/claim.js';
import type { Answer, Message, Notice, Round, Statement } from '../../core/ledger/messages.js';
import { LEDGER_ID, shortRunId } from '../../core/names.js';
import { hasUnknownJob } from '../../core/operation/causes.js';
import { termsOf } from '../../core/operation/input.js';
import { repeatAfterMs } from '../../core/operation/pacing.js';
import { inPhase, packNodes, takenOut, type NodeRecord } from '../../core/operation/record.js';
import type { Operation } from './operation.js';

type Hold = Extract<Statement, { kind: 'hold' }>;

/** An operation's side of its conversation with the ledger. */
export class Reservation {
  /** The ledger's latest answer to the latest message. */
  answer?: Answer;
  superseded = false;
  round?: Round;
  private last?: Message;

  constructor(
    private readonly op: Operation,
    private readonly isRecovery: boolean,
  ) {}

  hear(notice: Notice | undefined): void {
    // An empty one is a stray click in the Web UI.
    if (!notice?.answer || notice.void) return;
    if (notice.moved) this.op.handOver(notice.moved);
    if (notice.answer.kind === 'superseded') this.superseded ||= this.last?.kind !== 'adopt';
    else if (notice.seq === this.last?.seq && notice.answer.kind !== 'moved') this.answer = notice.answer;
  }

  want(): Promise<void> {
    return this.tell({ kind: 'want', terms: this.terms(), nodes: packNodes(this.op.record.nodes) });
  }

  /** Keeps the nodes that are still out of service, and gives back the rest. */
  keep(held: boolean): Promise<void> {
    return this.tell(this.holding(held));
  }

  /** Before a long wait, tells the ledger that it has started, so that the next may. */
  async confirm(): Promise<void> {
    if (this.last?.kind === 'want') await this.keep(false);
  }

  askToTouch(touch: Hold['touch'], flagsOf: (node: NodeRecord) => number): Promise<Answer> {
    return this.ask({ ...this.holding(false, flagsOf), touch });
  }

  adopt(): Promise<Answer> {
    this.superseded = false;
    return this.ask({ kind: 'adopt' });
  }

  giveBack(): Promise<void> {
    return this.tell({ kind: 'end', round: this.round });
  }

  /** What a rebuilt ledger must know. A grant is not acknowledged, so here it is restated as a hold. */
  statement(): Message | null {
    const { last, answer } = this;
    // Work that has begun is a fact. Asked again, a paused ledger would refuse it, and forget that it is running.
    if (last?.kind === 'hold' && answer?.kind === 'go') return { ...last, touch: undefined, touched: true };
    if (last?.kind !== 'want' || answer?.kind !== 'granted') return last ?? null;
    const { terms, nodes, ...sender } = last;
    return { ...sender, kind: 'hold', terms, nodes, held: false, touched: false };
  }

  private holding(held: boolean, flagsOf: (node: NodeRecord) => number = () => 0): Hold {
    const { record } = this.op;
    const nodes = [...takenOut(record), ...inPhase(record, 'returning')];
    const packed = packNodes(nodes, (node) => flagsOf(node) | (hasUnknownJob(node) ? UNKNOWN : 0));
    return { kind: 'hold', terms: this.terms(), nodes: packed, held, touched: record.touched, round: this.round };
  }

  private terms(): Hold['terms'] {
    return termsOf(this.op.request, this.op.input.accepted.at);
  }

  private async ask(statement: Statement): Promise<Answer> {
    await this.tell(statement);
    for (;;) {
      if (this.answer) return this.answer;
      await condition(() => this.answer !== undefined);
    }
  }

  private async tell(statement: Statement): Promise<void> {
    const { op } = this;
    const { runId } = workflowInfo();
    const sender = { id: op.record.id, run: shortRunId(runId), seq: (this.last?.seq ?? 0) + 1 };
    const message = {
      ...sender,
      recovery: this.isRecovery || undefined,
      reset: runId !== op.run || undefined,
      ...statement,
    };
    this.last = message;
    this.answer = undefined;

    const { reason } = op.record;
    for (const startedAt = Date.now(); ;) {
      try {
        await getExternalWorkflowHandle(LEDGER_ID).signal(claimSignal, message);
        if (op.record.reason === LEDGER_AWAY) op.say(reason);
        return;
      } catch (error) {
        if (!(error instanceof ApplicationFailure)) throw error;
        if (statement.kind !== 'end') op.say(LEDGER_AWAY);
        await sleep(repeatAfterMs(2000, Date.now() - startedAt), { summary: 'Try the ledger again' });
      }
    }
  }
}

const LEDGER_AWAY = 'waiting for the admission ledger, which is not running; any "mnme serve" starts it again';
