import { setHandler, type SignalDefinition } from '@temporalio/workflow';
import { answerQuery } from '../app/messages/common.js';
import { UNVERIFIED, type AuditEntry, type Caller } from '../core/audit.js';
import { problemInPayload, type PayloadKind } from '../core/signals.js';
import { hasFix } from './gates.js';

const ANSWERS_KEPT = 200;

/** Puts a signal that had no effect in the audit. */
export type Drop = (entry: Omit<AuditEntry, 'at'>) => void;

/** Whether a signal may be acted on. One with a fault is recorded, and must be dropped. */
export function accepts(signal: { name: string }, fault: string | undefined, drop: Drop): boolean {
  if (!fault || !hasFix('check-signals')) return true;
  drop({ caller: UNVERIFIED, action: signal.name, values: {}, reason: '', dropped: fault });
  return false;
}

/** `obey` returns why the order was refused, if it was. */
type TakeOrder = <Order>(
  signal: SignalDefinition<[string, Order, Caller]>,
  kind: PayloadKind,
  obey: (order: Order, caller: Caller) => Promise<string | undefined>,
) => void;

/**
 * Takes the API's orders by signal, and keeps each answer for it to fetch.
 *
 * Temporal's updates would do this in one call, and must not be used. One that arrives with a timer or a signal, at a
 * worker that has to replay the history first, can be handled in another order than at the next replay, and that
 * wedges the workflow for good.
 */
export function answerOrders(drop: Drop): TakeOrder {
  const answers = new Map<string, { objection?: string }>();
  setHandler(answerQuery, (receipt) => answers.get(receipt) ?? null);
  return (signal, kind, obey) => {
    const handle = async (receipt: string, order: Parameters<typeof obey>[0], caller: Caller): Promise<void> => {
      const fault = problemInPayload(kind, order) ?? problemInPayload('caller', caller);
      const isObeyed = accepts(signal, fault, drop) && order && caller;
      answers.set(receipt, { objection: isObeyed ? await obey(order, caller) : fault });
      const [oldest = ''] = answers.keys();
      if (answers.size > ANSWERS_KEPT) answers.delete(oldest);
    };
    setHandler(signal, handle, { description: 'Only the API sends this' });
  };
}
