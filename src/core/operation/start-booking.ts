// The booking for a start time, as the audit has it. Tenants are told from there.
import { toMinute } from '../drain/words.js';
import { withoutCommands } from './next-commands.js';
import { addToAudit, type Operation } from './operation.js';

const MNME = { name: 'mnme', verified: true };

export function recordStartBooking(op: Operation, { from, users }: { from: number; users: string[] }): void {
  const values = { from: new Date(from).toISOString(), ...(users.length > 0 && { users: users.join('; ') }) };
  const reason = `its trays are booked from ${toMinute(from)}, and open to jobs that end before then`;
  addToAudit(op, { caller: MNME, action: 'book', values, reason });
}

/** The booking is gone. That is news only if the work has yet to take its nodes. */
export function callOffStartBooking(op: Operation, why: string | undefined): void {
  const { audit, nodes, reason } = op.record;
  const from = audit.findLast(({ action }) => action === 'book')?.values.from;
  if (from && nodes.every(({ timeline }) => timeline.length === 1))
    addToAudit(op, {
      caller: MNME,
      action: 'call-off',
      values: { from },
      reason: why ?? `it is still ${withoutCommands(reason)}`,
    });
}
