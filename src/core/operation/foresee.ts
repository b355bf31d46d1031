// What the API can tell of an order before it spends one of the run's signals on it.
import type { NoEffect } from '../audit.js';
import { objectionTo, withIds, withoutHostLists, type Order } from './orders.js';
import type { OperationRecord } from './record.js';

/** More than the API sends for the audit's sake, so these were refused for a cause that it could not foresee. */
const REFUSED_RETRIES = 40;
const RETRY_REST_MS = 5 * 60_000;

/** Nothing if the order may have an effect. */
export function foreseeOrder(given: Order, record: OperationRecord, now: number): NoEffect | undefined {
  const order = withIds(withoutHostLists(given, record) ?? given, record);
  const objection =
    objectionTo(order, record, now) ?? (order.action === 'retry' ? objectionToPestering(record, now) : undefined);
  if (objection) return { objection };
  const obeyed = record.audit.findLast(({ action, dropped }) => !dropped && ['abort', 'retry'].includes(action));
  return order.action === 'abort' && obeyed?.action === 'abort' ? {} : undefined;
}

function objectionToPestering({ audit }: OperationRecord, now: number): string | undefined {
  const refused = audit.filter(({ action, caller, dropped }) => action === 'retry' && caller.verified && dropped);
  const last = audit.at(-1);
  if (!last || last !== refused.at(-1) || refused.length < REFUSED_RETRIES || now >= last.at + RETRY_REST_MS)
    return undefined;
  const next = new Date(last.at + RETRY_REST_MS).toISOString();
  return `${last.dropped}. So many retries have been refused that none is tried before ${next}`;
}
