import { ApplicationFailure, condition, getExternalWorkflowHandle, sleep, workflowInfo } from '@temporalio/workflow';
import type { OperationRef } from '../../activities/current-run.js';
import { claimSignal } from '../../app/messages.js';
import type { Answer, Message, Notice, Statement } from '../../core/ledger/messages.js';
import { LEDGER_ID, shortRunId } from '../../core/names.js';
import { handOverToRepair } from '../../core/operation/hold.js';
import { report, type Operation } from '../../core/operation/operation.js';
import { repeatAfterMs } from '../../core/operation/pacing.js';
import type { NodeRecord } from '../../core/operation/record.js';
import { holding, restate, wanting, type Holding } from '../../core/operation/statements.js';

/** As much of an operation's run as this needs. */
interface Claimant {
  op: Operation;
  ref: OperationRef;
  apply<Args extends unknown[]>(transition: (op: Operation, ...args: Args) => void, ...args: Args): void;
}

/** An operation's side of its conversation with the ledger. */
export class LedgerClient {
  /** The ledger's latest answer to the latest message. */
  answer?: Answer;
  /** The ledger has said that the claim belongs to another run of this operation. */
  isSuperseded = false;
  private last?: Message;

  constructor(
    private readonly run: Claimant,
    private readonly isRecovery: boolean,
  ) {}

  handleNotice(notice: Notice | undefined): void {
    // An empty one is a stray click in the Web UI.
    if (!notice?.answer || notice.void) return;
    if (notice.moved) this.run.apply(handOverToRepair, notice.moved);
    if (notice.answer.kind === 'superseded') this.isSuperseded ||= this.last?.kind !== 'adopt';
    else if (notice.seq === this.last?.seq && notice.answer.kind !== 'moved') this.answer = notice.answer;
  }

  want(): Promise<void> {
    return this.tell(wanting(this.run.op));
  }

  keep(held: boolean): Promise<void> {
    return this.tell(holding(this.run.op, held));
  }

  /** Before a long wait, tells the ledger that it has started, so that the next may. */
  async confirmStart(): Promise<void> {
    if (this.last?.kind === 'want') await this.keep(false);
  }

  askPermission(touch: Holding['touch'], flagsOf?: (node: NodeRecord) => number): Promise<Answer> {
    return this.ask({ ...holding(this.run.op, false, flagsOf), touch });
  }

  adopt(): Promise<Answer> {
    return this.ask({ kind: 'adopt' });
  }

  giveBack(): Promise<void> {
    return this.tell({ kind: 'end', round: this.run.op.round });
  }

  statement(): Message | null {
    return this.last ? restate(this.last, this.answer) : null;
  }

  forgetSupersession(): void {
    this.isSuperseded = false;
  }

  private async ask(statement: Statement): Promise<Answer> {
    await this.tell(statement);
    while (!this.answer) await condition(() => this.answer !== undefined);
    return this.answer;
  }

  private async tell(statement: Statement): Promise<void> {
    const { run } = this;
    const { runId } = workflowInfo();
    const message = {
      ...{ id: run.ref.id, run: shortRunId(runId), seq: (this.last?.seq ?? 0) + 1 },
      recovery: this.isRecovery || undefined,
      reset: runId !== run.ref.run || undefined,
      ...statement,
    };
    this.last = message;
    this.answer = undefined;

    const { reason } = run.op;
    for (const startedAt = Date.now(); ;) {
      try {
        await getExternalWorkflowHandle(LEDGER_ID).signal(claimSignal, message);
        if (run.op.reason.kind === 'ledger-away') run.apply(report, reason);
        return;
      } catch (error) {
        if (!(error instanceof ApplicationFailure)) throw error;
        if (statement.kind !== 'end') run.apply(report, { kind: 'ledger-away' });
        await sleep(repeatAfterMs(2000, Date.now() - startedAt), { summary: 'Try the ledger again' });
      }
    }
  }
}
