import { keyOf, unpack, type NodeSet } from '../../core/ledger/claim.js';
import { confirmImpact, endRound, skipObstructed, takeRefusal } from '../../core/operation/apply.js';
import { takeOverHeld } from '../../core/operation/hold.js';
import { repeatAfterMs } from '../../core/operation/pacing.js';
import { nodesOut, refsOf, type NodeRecord } from '../../core/operation/record.js';
import { batchesOf, flagsFor, stagesOf, type Stage } from '../../core/operation/stages.js';
import { callGuards, callUntilDone, read, sleepUnless } from '../calls.js';
import { toAssess } from './admit.js';
import { makeChange } from './change.js';
import { OperationRun } from './run.js';

/** Has the updater do the work, once the impact has been checked again. */
export async function updateHardware(run: OperationRun): Promise<void> {
  run.apply(confirmImpact, await read('assess', 'Check the impact again', toAssess(run, 'mutation')));
  if (!run.isStopped()) await runStages(run, run.op.record.nodes, 'first');
}

/** Runs what is pending on these nodes. A pause stops only work that is the `first` of its round. */
export async function runStages(
  run: OperationRun,
  nodes: readonly NodeRecord[],
  touch: 'first' | 'next',
): Promise<void> {
  for (const stage of stagesOf(nodes)) {
    if (!(await waitForPermission(run, touch, stage))) break;
    touch = 'next';
    for (const batch of batchesOf(stage)) {
      let left = run.apply(skipObstructed, stage.activity, batch);
      for (const change of stage.changes) left = await makeChange(run, change, left);
    }
  }
  const hasFailed = run.apply(endRound, touch === 'next' ? nodes : undefined);
  if (hasFailed) await run.ledger.keep(false);
}

/** Tells the ledger what is about to be done to which nodes, and waits until it agrees. */
async function waitForPermission(run: OperationRun, touch: 'first' | 'next', stage: Stage): Promise<boolean> {
  const flagsOf = flagsFor(run.op.record, stage);
  for (const askedAt = Date.now(); !run.isStopped();) {
    const answer = await run.ledger.askPermission(touch, flagsOf);
    if (answer.kind === 'go') {
      if (answer.inherited) await takeOverHeldNodes(run, unpack(answer.inherited));
      return true;
    }
    run.apply(takeRefusal, stage.activity, answer, askedAt);
    await sleepUnless(
      repeatAfterMs(run.op.input.timings.rmsPollMs, Date.now() - askedAt),
      'Ask the ledger again',
      run.isStopped,
    );
  }
  return false;
}

/** A repair's own marks are in place, so the held operation's can go. */
export async function takeOverHeldNodes(run: OperationRun, moved: NodeSet): Promise<void> {
  const { record, input } = run.op;
  for (const id of input.request.repairs)
    run.apply(takeOverHeld, id, await callUntilDone('readHeldNodes', 'Read why the nodes were held', id), moved);
  // Without safeguarding it has no cordons of its own, and the old ones are all that keeps users off.
  if (input.request.dangerSkipSafeguarding) return;
  const nodes = refsOf(nodesOut(record).filter(({ id }) => moved.has(keyOf(id))));
  await callGuards('releaseNodes', "Remove the held operation's marks", run.ref, nodes, record.predecessors);
}
