import { count, someOf } from '../text.js';
import { hasUnknownJob } from './causes.js';
import { inPhase, isFinal, type OperationRecord } from './record.js';

/** What an admin may tell an operation. `cancel` stops only one that has not started; `abort` stops any. */
export type Order =
  | { action: 'cancel' | 'abort' | 'retry'; reason: string }
  | { action: 'force-release'; reason: string; nodes: string[]; evenIfRunning: boolean };

/** Past this, another round of work could take the history to Temporal's limit, which would terminate the workflow. */
export const HISTORY_LIMIT = { bytes: 30_000_000, events: 30_000 };

/** Why the order does not apply now, or nothing if it does. */
export function objectionTo(order: Order, record: OperationRecord, now: number): string | undefined {
  const { state } = record;
  const stops = order.action === 'cancel' || order.action === 'abort';
  if (isFinal(state)) return stops && state === 'Cancelled' ? undefined : `it has ended as ${state}`;

  switch (order.action) {
    case 'cancel':
      return state === 'Scheduled'
        ? undefined
        : `it is ${state}, and only a Scheduled operation can be cancelled; use abort`;
    case 'abort':
      return state === 'Held' && record.touched
        ? 'it is Held, and an abort frees no failed node; use retry or force-release'
        : undefined;
    case 'retry':
      if (state !== 'Held') return `it is ${state}, and only a Held operation can be retried`;
      return record.wasReset ? 'its run was reset, so it changes no hardware; schedule a repair' : undefined;
    case 'force-release':
      return objectionToForce(order, record, now);
  }
}

function objectionToForce(
  order: Order & { action: 'force-release' },
  record: OperationRecord,
  now: number,
): string | undefined {
  if (record.state === 'Scheduled') return 'it is Scheduled, and holds no node; use cancel';
  const held = new Set(record.state === 'Held' ? inPhase(record, 'held').map(({ id }) => id) : []);
  const strangers = order.nodes.filter((id) => !held.has(id));
  if (strangers.length > 0) return `it does not hold ${someOf(strangers)}`;
  if (order.evenIfRunning) return undefined;

  const flag = 'set even_if_running (--even-if-running) to release regardless';
  const running = record.nodes.filter(({ results }) => results.some(({ outcome }) => outcome === 'running'));
  if (running.length > 0) return `RMS may be at work on ${count(running.length, 'node')}; ${flag}`;
  if (now >= (record.unsettledUntil ?? 0) || !record.nodes.some(hasUnknownJob)) return undefined;
  return `a job that nobody follows may be running until ${new Date(record.unsettledUntil ?? 0).toISOString()}; ${flag}`;
}
