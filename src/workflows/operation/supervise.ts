import { CancellationScope, setHandler, workflowInfo } from '@temporalio/workflow';
import { briefQuery, noticeSignal, statementQuery, STATUS_PAGE_NODES, statusQuery } from '../../app/messages.js';
import { briefOf } from './change.js';
import type { Operation } from './operation.js';
import { takeOrders } from './orders.js';
import { unless, wasReset } from './steps.js';
import { takeOver } from './take-over.js';

/** Runs an operation's story while it answers queries and orders. If the run turns out to be a reset one, it holds. */
export async function supervise(op: Operation, story: () => Promise<void>): Promise<void> {
  const { record, reservation } = op;
  setHandler(noticeSignal, (notice) => reservation.hear(notice), { description: 'Only the ledger sends this' });
  setHandler(statementQuery, () => reservation.statement());
  setHandler(briefQuery, () => briefOf(op));
  setHandler(statusQuery, (page) => {
    const from = page?.from ?? 0;
    const nodes = record.nodes.slice(from, from + STATUS_PAGE_NODES);
    return { ...record, nodes, nodeCount: record.nodes.length, revision: workflowInfo().historyLength };
  });
  takeOrders(op);
  op.say(record.reason);

  // Temporal's own cancel is taken as an abort, and must not tear a step in two.
  await CancellationScope.nonCancellable(async () => {
    for (let next = story; !(await ranToItsEnd(op, next));) {
      record.wasReset = true;
      // It will change no hardware from here on, so it may work under its own name.
      op.run = workflowInfo().runId;
      next = () => takeOver(op, 'its run was reset');
    }
  });
}

async function ranToItsEnd(op: Operation, story: () => Promise<void>): Promise<boolean> {
  op.reservation.superseded = false;
  try {
    return (
      (await unless(
        () => op.reservation.superseded,
        () => story().then(() => true),
      )) ?? false
    );
  } catch (error) {
    if (wasReset(error)) return false;
    throw error;
  }
}
