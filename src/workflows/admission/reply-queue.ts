import { ApplicationFailure, condition, getExternalWorkflowHandle, sleep, workflowInfo } from '@temporalio/workflow';
import { replySignal } from '../../app/messages/operation.js';
import type { Reply } from '../../core/ledger/messages.js';
import { workflowIdOf } from '../../core/names.js';

/** Temporal allows 2,000, and fails the workflow's task past that. */
const IN_FLIGHT_MAX = 200;
/** So many fit beside a full ledger in the next run's input. */
const CARRIED_MAX = 500;
/** Each wakes an operation, and thousands at once, as after a pause, would take the workers from those that hold nodes. */
const REASONS_PER_SECOND = 10;

/** The ledger's replies on their way to operations. Only the latest for each is sent, and one at a time. */
export class ReplyQueue {
  private readonly urgent = new Map<string, Reply>();
  /** Reasons for waiting. They change nothing, so they never delay a grant. */
  private readonly routine = new Map<string, Reply>();
  private readonly inFlight = new Set<string>();
  private closed = false;
  private isHurried = false;
  private sentLately = 0;

  constructor(
    replies: readonly Reply[],
    private readonly isPaced: boolean,
  ) {
    this.post(replies);
  }

  get isIdle(): boolean {
    return this.inFlight.size === 0;
  }

  get isSmall(): boolean {
    return this.urgent.size + (this.isHurried ? 0 : this.routine.size) <= CARRIED_MAX;
  }

  post(replies: readonly Reply[]): void {
    for (const reply of replies) {
      const { kind } = reply.answer;
      const pending = this.urgent.get(reply.to);
      this.urgent.delete(reply.to);
      this.routine.delete(reply.to);
      // News of a move rides along with an answer that the operation is still waiting for.
      const latest = kind === 'moved' && pending ? { ...pending, moved: reply.moved } : reply;
      const canWait = kind === 'waiting' || (kind === 'full' && !this.isHurried);
      (canWait ? this.routine : this.urgent).set(reply.to, latest);
    }
  }

  /** For a run that must end. Reasons for waiting can be left to the next, and everything else goes out without a rest. */
  hurry(): void {
    this.isHurried = true;
    this.post([...this.routine.values()]);
  }

  close(): void {
    this.closed = true;
  }

  /** Thousands of reasons would not fit in the next run's input, so it gets their operations' ids and works them out anew. */
  leftOver(): { unsent: Reply[]; untold?: string[] } {
    const routine = [...this.routine.values()];
    const ofKind = (kind: string): Reply[] => routine.filter(({ answer }) => answer.kind === kind);
    const [answers, reasons] = [[...this.urgent.values(), ...ofKind('full')], ofKind('waiting')];
    return reasons.length > CARRIED_MAX
      ? { unsent: answers, untold: reasons.map(({ to }) => to) }
      : { unsent: [...answers, ...reasons] };
  }

  async pace(): Promise<never> {
    for (;;) {
      await condition(() => this.sentLately >= REASONS_PER_SECOND);
      await sleep('1s', { summary: 'Rest between reasons for waiting' });
      this.sentLately = 0;
    }
  }

  async deliver(onBounce: (reply: Reply) => void): Promise<never> {
    for (;;) {
      await condition(() => this.next() !== undefined);
      for (let reply = this.next(); reply; reply = this.next()) void this.send(reply, onBounce);
    }
  }

  private next(): Reply | undefined {
    if (this.closed || this.inFlight.size >= IN_FLIGHT_MAX) return undefined;
    for (const pile of this.sentLately < REASONS_PER_SECOND ? [this.urgent, this.routine] : [this.urgent]) {
      for (const reply of pile.values()) if (!this.inFlight.has(reply.to)) return reply;
    }
    return undefined;
  }

  private async send(reply: Reply, onBounce: (reply: Reply) => void): Promise<void> {
    const { to, recovery } = reply;
    this.urgent.delete(to);
    if (this.routine.delete(to) && this.isPaced) this.sentLately++;
    this.inFlight.add(to);
    const wasReset = workflowInfo().runId !== workflowInfo().originalExecutionRunId;
    try {
      await getExternalWorkflowHandle(workflowIdOf(to, recovery)).signal(replySignal, {
        ...reply,
        void: wasReset || undefined,
      });
    } catch (error) {
      if (error instanceof ApplicationFailure && error.type === 'ExternalWorkflowExecutionNotFound')
        return onBounce(reply);
      await sleep('5s');
      if (!this.urgent.has(to) && !this.routine.has(to)) this.post([reply]);
    } finally {
      this.inFlight.delete(to);
    }
  }
}
