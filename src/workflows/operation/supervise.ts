import { CancellationScope, setHandler, workflowInfo } from '@temporalio/workflow';
import {
  detailsQuery,
  giveWaySignal,
  inputQuery,
  nodesOutQuery,
  replySignal,
  openedSignal,
  statementQuery,
  STATUS_PAGE_NODES,
  statusQuery,
  stopQuery,
} from '../../app/messages/operation.js';
import type { Reply } from '../../core/ledger/messages.js';
import { nextOpeningReportAt, nodesToKeepClosed, recordOpenings } from '../../core/operation/openings.js';
import { addToAudit, setStatus } from '../../core/operation/operation.js';
import { giveWay } from '../../core/operation/patience.js';
import { inPhase, refsOf } from '../../core/operation/record.js';
import { problemInPayload } from '../../core/signals.js';
import type { MissingMark } from '../../core/site/guarding.js';
import { runInterruptibly, wasReset } from '../calls.js';
import { accepts, type Drop } from '../signals.js';
import { detailsOf } from './change-round.js';
import { takeOrders } from './orders.js';
import { OperationRun } from './run.js';
import { adoptLostRun } from './take-over.js';

/** Runs an operation's steps while it answers queries and orders. If the run turns out to be a reset one, it holds. */
export async function supervise(run: OperationRun, steps: () => Promise<void>): Promise<void> {
  const { op, ledger } = run;
  const drop: Drop = (entry) => run.apply(addToAudit, entry);
  const takeReply = (reply: Reply): void => {
    // It answers the run before this one.
    if (run.isJustReset()) return;
    if (accepts(replySignal, problemInPayload('reply', reply), drop)) ledger.handleReply(reply);
  };
  const takeOpenings = (openings: MissingMark[]): void => {
    if (run.has('report-openings') && accepts(openedSignal, problemInPayload('openings', openings), drop))
      run.apply(recordOpenings, openings);
  };
  setHandler(replySignal, takeReply, { description: 'Only the ledger sends this' });
  setHandler(openedSignal, takeOpenings, { description: 'Only the watch on the marks sends this' });
  setHandler(giveWaySignal, (why) => run.apply(giveWay, why === 'pause'), {
    description: 'Only its rollout sends this',
  });
  setHandler(inputQuery, () => op.input);
  setHandler(nodesOutQuery, () => ({
    ref: run.ref,
    workflowId: workflowInfo().workflowId,
    keptClosed: refsOf(nodesToKeepClosed(op)),
    beingMarked: inPhase(op.record, 'booked', 'draining').map(({ id }) => id),
    nextReportAt: nextOpeningReportAt(op),
  }));
  setHandler(statementQuery, () => ledger.statement());
  setHandler(detailsQuery, () => detailsOf(op));
  setHandler(stopQuery, () => op.stop?.kind ?? null);
  setHandler(statusQuery, (page) => {
    const from = page?.from ?? 0;
    const nodes = op.record.nodes.slice(from, from + STATUS_PAGE_NODES);
    return { ...op.record, nodes, nodeCount: op.record.nodes.length, revision: workflowInfo().historyLength };
  });
  takeOrders(run, drop);
  run.apply(setStatus, op.reason);

  // Temporal's own cancel is taken as an abort, and must not tear a step in two.
  await CancellationScope.nonCancellable(async () => {
    for (let next = steps; !(await runUnlessReset(run, next)); next = () => adoptLostRun(run, 'its run was reset'))
      run.acceptReset();
  });
}

async function runUnlessReset({ ledger, isJustReset }: OperationRun, steps: () => Promise<void>): Promise<boolean> {
  ledger.forgetSupersession();
  let running: Promise<boolean> | undefined;
  try {
    const isDone = await runInterruptibly(
      () => ledger.isSuperseded || isJustReset(),
      () => (running = steps().then(() => true)),
    );
    // A step that has just been woken goes on to its next wait, and must not speak to the ledger beside its successor.
    if (!isDone && isJustReset()) await running?.catch(() => undefined);
    return isDone ?? false;
  } catch (error) {
    if (wasReset(error)) return false;
    throw error;
  }
}
