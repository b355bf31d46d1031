import { ApplicationFailure, condition, getExternalWorkflowHandle, workflowInfo } from '@temporalio/workflow';
import { claimSignal } from '../../app/messages/ledger.js';
import type { Answer, Message, Reply, Statement } from '../../core/ledger/messages.js';
import { LEDGER_ID, shortRunId } from '../../core/names.js';
import { recordPermission } from '../../core/operation/apply.js';
import { handOverToRepair } from '../../core/operation/hold.js';
import type { OperationRef } from '../../core/operation/input.js';
import { isBeingForced, setStatus, type Operation } from '../../core/operation/operation.js';
import { repeatAfterMs } from '../../core/operation/pacing.js';
import type { NodeRecord } from '../../core/operation/record.js';
import { obeyRecall } from '../../core/operation/sharing.js';
import { holdStatement, restate, wantStatement, type Holding } from '../../core/operation/statements.js';
import type { Gate } from '../gates.js';

/** An answer takes milliseconds. After this, the status says that the ledger is silent. */
const PROMPT_MS = 10_000;

/** As much of an operation's run as this needs. */
interface Claimant {
  op: Operation;
  ref: OperationRef;
  has(gate: Gate): boolean;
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

  handleReply(reply: Reply | undefined): void {
    if (!reply?.answer || reply.void) return;
    if (reply.moved) this.run.apply(handOverToRepair, reply.moved);
    if (reply.answer.kind === 'superseded') this.isSuperseded ||= this.last?.kind !== 'adopt';
    else if (reply.seq === this.last?.seq && reply.answer.kind !== 'moved') this.answer = reply.answer;
    if (reply.seq === this.last?.seq && reply.answer.kind === 'recalled') this.run.apply(obeyRecall, reply.answer);
  }

  want(): Promise<unknown> {
    return this.send(wantStatement(this.run.op));
  }

  keep(held: boolean): Promise<unknown> {
    return this.send(holdStatement(this.run.op, held));
  }

  /** Before a long wait, tells the ledger that it has started, so that the next may. */
  async confirmStart(): Promise<void> {
    if (this.last?.kind === 'want') await this.keep(false);
  }

  async askPermission(touch: Holding['touch'], flagsOf?: (node: NodeRecord) => number): Promise<Answer | undefined> {
    const answer = await this.ask({ ...holdStatement(this.run.op, false, flagsOf), touch });
    if (answer?.kind === 'go') this.run.apply(recordPermission, answer, touch !== 'next');
    return answer;
  }

  /** The answer says which nodes its riders need, and is replaced as they need fewer. */
  lend(): Promise<Answer | undefined> {
    return this.ask({ ...holdStatement(this.run.op, false), lends: true });
  }

  adopt(): Promise<Answer | undefined> {
    return this.ask({ kind: 'adopt' });
  }

  endClaim(): Promise<unknown> {
    return this.send({ kind: 'end', round: this.run.op.round });
  }

  statement(): Message | null {
    return this.last ? restate(this.last, this.answer) : null;
  }

  forgetSupersession(): void {
    this.isSuperseded = false;
  }

  /** With nodes out of service no wait is endless: there is no answer after a deadline, or once an admin forces a release. */
  private async ask(statement: Statement): Promise<Answer | undefined> {
    const { run } = this;
    if (!(await this.send(statement))) return undefined;
    const isOver = (): boolean => this.answer !== undefined || isBeingForced(run.op);
    if (!run.has('bound-ledger-waits')) await condition(() => this.answer !== undefined);
    // In two parts, so that time which passed with every worker down is not held against the ledger.
    else if (!isOver() && !(await condition(isOver, PROMPT_MS, { summary: 'Wait for the ledger' }))) {
      const { reason } = run.op;
      run.apply(setStatus, { kind: 'ledger-silent', until: Date.now() + this.longestWaitMs });
      await condition(isOver, this.longestWaitMs, { summary: 'Wait for the ledger, which is silent' });
      run.apply(setStatus, reason);
    }
    return this.answer;
  }

  private get longestWaitMs(): number {
    return Math.max(this.run.op.input.timings.returnTimeoutMs, 2 * PROMPT_MS);
  }

  /** Returns whether it was delivered. If not, the ledger's successor will ask for it. */
  private async send(statement: Statement): Promise<boolean> {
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
    let isDelivered: boolean;
    for (const startedAt = Date.now(); !(isDelivered = await signalLedger(message));) {
      if (statement.kind !== 'end') run.apply(setStatus, { kind: 'ledger-away' });
      const isBounded = (statement.kind === 'hold' || statement.kind === 'adopt') && run.has('bound-ledger-waits');
      const waitedMs = Date.now() - startedAt;
      if (isBounded && waitedMs >= this.longestWaitMs) break;
      const isForced = (): boolean => isBounded && isBeingForced(run.op);
      if (await condition(isForced, repeatAfterMs(2000, waitedMs), { summary: 'Try the ledger again' })) break;
    }
    if (run.op.reason.kind === 'ledger-away') run.apply(setStatus, reason);
    return isDelivered;
  }
}

async function signalLedger(message: Message): Promise<boolean> {
  try {
    await getExternalWorkflowHandle(LEDGER_ID).signal(claimSignal, message);
    return true;
  } catch (error) {
    if (error instanceof ApplicationFailure) return false;
    throw error;
  }
}
