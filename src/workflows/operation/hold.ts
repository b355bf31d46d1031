import { condition } from '@temporalio/workflow';
import { nodesToRetry } from '../../core/operation/causes.js';
import {
  confirmRetryImpact,
  disturbsRepair,
  endForcedRelease,
  HISTORY_IS_FULL,
  objectionToRetry,
  startRetry,
  unreleasableNodes,
  takeForcedNodes,
} from '../../core/operation/hold.js';
import { setStatus, type RetryOrder } from '../../core/operation/operation.js';
import { settleFaults } from '../../core/operation/others-faults.js';
import { repeatAfterMs } from '../../core/operation/pacing.js';
import { inPhase, type NodeRecord } from '../../core/operation/record.js';
import { scopeOf } from '../../core/request/scope.js';
import { isHistoryFull, callToRead, runInterruptibly, sleepUnless } from '../calls.js';
import { assessmentRequestOf } from './admit.js';
import { runStages } from './apply.js';
import { findSettledFaults, returnMendedNodes, waitsForOthers, waitUntilMended } from './others-faults.js';
import { startRelease, releaseAgain, releaseOrAbandon, returnNodes, waitUntilReturned } from './release.js';
import { OperationRun } from './run.js';

/** Keeps the held nodes, and only those, until a retry, a repair or a forced release has freed them all. */
export async function holdUntilFreed(run: OperationRun): Promise<void> {
  const { op } = run;
  const countHeld = (): number => inPhase(op.record, 'held').length;
  const heldAt = Date.now();

  for (let knownToLedger: number | undefined; countHeld() > 0;) {
    const held = countHeld();
    run.apply(setStatus, { kind: 'held' }, op.record.isRetirement ? 'In Progress' : 'Held');
    if (knownToLedger !== held) await run.ledger.keep(true);
    knownToLedger = held;

    const hasNews = (): boolean => op.forcedNodes.size > 0 || op.retry?.answered === false || countHeld() !== held;
    const releaseAgainMs = repeatAfterMs(6 * op.input.timings.guardPollMs, Date.now() - heldAt);
    let mended: string[] | undefined;
    if (unreleasableNodes(op).length > 0) await sleepUnless(releaseAgainMs, 'Try the release again', hasNews);
    else if (waitsForOthers(run)) mended = await waitUntilMended(run, hasNews);
    else await condition(hasNews);

    if (op.forcedNodes.size > 0) await forceRelease(run);
    else if (op.retry?.answered === false) {
      await retry(run, op.retry);
      knownToLedger = undefined;
    } else if (mended) {
      await returnMendedNodes(run, mended, hasNews);
      knownToLedger = undefined;
    } else {
      // An admin's order must not wait behind a guard that hangs, or a worker that has died.
      const mayInterrupt = run.has('orders-interrupt-release');
      await runInterruptibly(
        () => mayInterrupt && hasNews(),
        () => releaseAgain(run, unreleasableNodes(op)),
      );
    }
  }
}

async function forceRelease(run: OperationRun): Promise<void> {
  const nodes = run.apply(takeForcedNodes);
  await releaseOrAbandon(
    run,
    nodes.filter(({ stuck }) => stuck),
  );
  await startRelease(
    run,
    nodes.filter(({ phase }) => phase === 'held'),
  );
  await waitUntilReturned(run);
  run.apply(endForcedRelease);
}

/** Runs the failed nodes again, on the admin's word, then releases what has become safe. */
async function retry(run: OperationRun, order: RetryOrder): Promise<void> {
  const nodes = nodesToRetry(run.op.record);
  const settled = await findSettledFaults(run);
  const objection = await checkRetry(run, nodes);
  run.apply(startRetry, order, nodes, objection);
  if (objection) return;
  run.apply(settleFaults, settled);
  await runStages(run, nodes, 'retry');
  await returnNodes(run);
}

async function checkRetry(run: OperationRun, nodes: readonly NodeRecord[]): Promise<string | undefined> {
  if (isHistoryFull()) return HISTORY_IS_FULL;
  if (nodes.length > 0) {
    const selection = { scope: scopeOf(nodes), extraSafeguardNodes: scopeOf([]) };
    const request = { ...assessmentRequestOf(run, 'mutation'), selection, known: '' };
    const objection = run.apply(confirmRetryImpact, await callToRead('assess', 'Check the impact of a retry', request));
    if (objection) return objection;
  }
  const objection = objectionToRetry(run.op, nodes, await run.ledger.askPermission('retry'));
  const isTooLate = !objection && disturbsRepair(run.op, nodes) && run.has('refuse-retry-beside-repair');
  return isTooLate ? 'a repair has just taken nodes that it would disturb' : objection;
}
