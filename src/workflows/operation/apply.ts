import type { AssessmentRequest } from '../../core/operation/readiness.js';
import { keyOf, unpack, type NodeSet } from '../../core/ledger/claim.js';
import type { Assessment } from '../../core/operation/admit.js';
import { confirmImpact, endRound, skipObstructed, recordRefusal } from '../../core/operation/apply.js';
import { takeOverHeld } from '../../core/operation/hold.js';
import { setStatus } from '../../core/operation/operation.js';
import { repeatAfterMs } from '../../core/operation/pacing.js';
import { nodesOut, packNodes, refsOf, type NodeRecord } from '../../core/operation/record.js';
import { batchesOf, flagsFor, stagesOf, type Stage } from '../../core/operation/stages.js';
import type { Holding } from '../../core/operation/statements.js';
import { waitForOpening } from '../../core/operation/windows.js';
import type { Activity } from '../../core/request/activities.js';
import { callGuards, callUntilDone, keepLooking, callToRead, sleepUnless } from '../calls.js';
import { assessmentRequestOf } from './admit.js';
import { makeChange } from './change.js';
import { OperationRun } from './run.js';

/** Has the updater do the work, once the impact has been checked again. */
export async function updateHardware(run: OperationRun): Promise<void> {
  if (await checkImpact(run)) await runStages(run, run.op.record.nodes, 'first');
}

/** Waits for the calendar. A read that fails is tried again for a while, as the drain behind it may have taken days. */
export async function checkImpact(run: OperationRun): Promise<boolean> {
  const { returnTimeoutMs, guardPollMs } = run.op.input.timings;
  let until = Date.now() + returnTimeoutMs;
  const summary = 'Check the impact again';
  let found: Assessment = await callToRead('assess', summary, assessmentRequestOf(run, 'mutation'));
  if (found.kind === 'unready' && !found.givesWay && run.has('outlast-passing-errors')) {
    const input = (): AssessmentRequest => assessmentRequestOf(run, 'mutation');
    for await (found of keepLooking('assess', {
      summary,
      input,
      pollMs: guardPollMs,
      deadline: () => until,
      interrupted: run.isStopped,
    })) {
      if (found.kind !== 'unready' || found.givesWay) break;
      if (found.closed && run.apply(waitForOpening, found.closed))
        until = (found.closed.opensAt ?? 0) + returnTimeoutMs;
      else if (found.closed || Date.now() >= until) break;
      else run.apply(setStatus, { kind: 'site', why: found.problem ?? 'the site cannot be read', until });
      await run.ledger.confirmStart();
    }
    if (run.isStopped()) return false;
  }
  run.apply(confirmImpact, found, found.kind === 'changed' && run.has('account-for-lost-targets'));
  return !run.isStopped();
}

/** Runs what is pending on these nodes. A retry has had its permission to begin already. */
export async function runStages(
  run: OperationRun,
  nodes: readonly NodeRecord[],
  round: 'first' | 'retry',
): Promise<void> {
  let isPermitted = round === 'retry';
  for (const stage of stagesOf(nodes)) {
    if (!(await waitToRunStage(run, isPermitted ? 'next' : round, stage))) break;
    isPermitted = true;
    for (const batch of batchesOf(stage)) {
      let left = run.apply(skipObstructed, stage.activity, batch);
      for (const change of stage.changes)
        left = await makeChange(run, change, left, () => mayStillBegin(run, round, stage));
    }
  }
  const hasFailed = run.apply(endRound, isPermitted ? nodes : undefined);
  if (hasFailed) await run.ledger.keep(false);
}

/** After any wait before a round's first change, the site may be paused, the calendar closed or the impact larger. */
async function mayStillBegin(run: OperationRun, round: 'first' | 'retry', stage: Stage): Promise<boolean> {
  while (!run.op.hasBegun && Date.now() >= run.op.mayBeginUntil && run.has('ask-again-before-first-change')) {
    if (round === 'retry') return waitToRunStage(run, round, stage);
    if (!(await checkImpact(run)) || !(await waitToRunStage(run, round, stage))) return false;
  }
  return true;
}

function waitToRunStage(run: OperationRun, touch: Holding['touch'], stage: Stage): Promise<boolean> {
  return waitForPermission(run, touch, stage.activity, flagsFor(run.op.record, stage));
}

/** Tells the ledger what is about to be done to which nodes, and waits until it agrees. A pause does not stop `next`. */
export async function waitForPermission(
  run: OperationRun,
  touch: Holding['touch'],
  activity: Activity | 'take' | 'remedy',
  flagsOf: (node: NodeRecord) => number,
): Promise<boolean> {
  const { record, input } = run.op;
  for (const firstAskedAt = Date.now(); !run.isStopped();) {
    const answer = await run.ledger.askPermission(touch, flagsOf);
    if (answer?.kind === 'go') {
      if (answer.inherited) await takeOverHeldNodes(run, unpack(answer.inherited));
      return true;
    }
    // The ledger may yet give a repair the held nodes, which must not then go back unmended.
    if (!answer && input.request.repairs.length > 0 && !record.touched)
      await takeOverHeldNodes(run, unpack(packNodes(record.nodes)));
    run.apply(recordRefusal, activity, answer, firstAskedAt);
    await sleepUnless(
      repeatAfterMs(input.timings.rmsPollMs, Date.now() - firstAskedAt),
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
