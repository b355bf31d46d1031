// What tenants are told of a booking for a start time. Its facts are the audit's entries `book` and `call-off`.
import { withoutCommands } from '../operation/next-commands.js';
import { isFinal, type OperationRecord } from '../operation/record.js';
import type { Notice } from './notice.js';

export function noticesOfStartBooking(record: OperationRecord): Notice[] {
  const { id, state, summary, audit, nodes, changedAt } = record;
  const entries = audit.filter(({ action, dropped }) => !dropped && (action === 'book' || action === 'call-off'));
  const last = entries.at(-1);
  // A workflow that was terminated had no time to say so.
  if (last?.action === 'book' && isFinal(state) && nodes.every(({ timeline }) => timeline.length === 1))
    entries.push({ ...last, action: 'call-off', at: changedAt, reason: withoutCommands(record.reason) });

  return entries.map(({ action, at, values, reason }, place) => ({
    key: `booked-${id}-start-${place}`,
    type: 'booked',
    subject: 'operation',
    id,
    summary,
    nodes: nodes.filter(({ kind }) => kind === 'compute').map(({ id, hostname }) => ({ id, hostname })),
    command: `mnme status ${id}`,
    at,
    users: values.users?.split('; ') ?? [],
    ...(action === 'book'
      ? { reason, until: Date.parse(values.from ?? '') }
      : { reason: `the booking from ${values.from} is called off: ${reason}`, calledOff: true }),
  }));
}
