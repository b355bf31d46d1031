import { CancellationScope, setHandler, workflowInfo } from '@temporalio/workflow';
import { briefQuery, noticeSignal, statementQuery, STATUS_PAGE_NODES, statusQuery } from '../../app/messages.js';
import { report } from '../../core/operation/operation.js';
import { unless, wasReset } from '../calls.js';
import { detailsOf } from './change.js';
import { takeOrders } from './orders.js';
import { OperationRun } from './run.js';
import { takeOver } from './take-over.js';

/** Runs an operation's steps while it answers queries and orders. If the run turns out to be a reset one, it holds. */
export async function supervise(run: OperationRun, steps: () => Promise<void>): Promise<void> {
  const { op, ledger } = run;
  setHandler(noticeSignal, (notice) => ledger.handleNotice(notice), { description: 'Only the ledger sends this' });
  setHandler(statementQuery, () => ledger.statement());
  setHandler(briefQuery, () => detailsOf(op));
  setHandler(statusQuery, (page) => {
    const from = page?.from ?? 0;
    const nodes = op.record.nodes.slice(from, from + STATUS_PAGE_NODES);
    return { ...op.record, nodes, nodeCount: op.record.nodes.length, revision: workflowInfo().historyLength };
  });
  takeOrders(run);
  run.apply(report, op.reason);

  // Temporal's own cancel is taken as an abort, and must not tear a step in two.
  await CancellationScope.nonCancellable(async () => {
    for (let next = steps; !(await runUnlessReset(run, next)); next = () => takeOver(run, 'its run was reset'))
      run.acceptReset();
  });
}

async function runUnlessReset({ ledger }: OperationRun, steps: () => Promise<void>): Promise<boolean> {
  ledger.forgetSupersession();
  try {
    return (
      (await unless(
        () => ledger.isSuperseded,
        () => steps().then(() => true),
      )) ?? false
    );
  } catch (error) {
    if (wasReset(error)) return false;
    throw error;
  }
}
