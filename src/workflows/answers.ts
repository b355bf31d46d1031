import { setHandler, type SignalDefinition } from '@temporalio/workflow';
import { answerQuery } from '../app/messages.js';
import type { Caller } from '../core/audit.js';

const ANSWERS_KEPT = 200;

/**
 * Takes the API's orders by signal, and keeps each answer for it to fetch: why the order was refused, if it was.
 *
 * Temporal's updates would do this in one call, and must not be used. One that arrives with a timer or a signal, at a
 * worker that has to replay the history first, can be handled in another order than at the next replay, and that
 * wedges the workflow for good.
 */
export function answerOrders<Order>(
  signal: SignalDefinition<[string, Order, Caller]>,
  obey: (order: Order, caller: Caller) => Promise<string | undefined>,
): void {
  const answers = new Map<string, { objection?: string }>();
  const take = async (receipt: string, order: Order, caller: Caller | undefined): Promise<void> => {
    // The Web UI offers every signal, and a stray click must not fail the workflow's task.
    if (!order || !caller) return;
    answers.set(receipt, { objection: await obey(order, caller) });
    const [oldest = ''] = answers.keys();
    if (answers.size > ANSWERS_KEPT) answers.delete(oldest);
  };
  setHandler(signal, take, { description: 'Only the API sends this' });
  setHandler(answerQuery, (receipt) => answers.get(receipt) ?? null);
}
