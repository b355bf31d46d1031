import { condition } from '@temporalio/workflow';
import { TAKEN } from '../../core/ledger/claim.js';
import { setStatus } from '../../core/operation/operation.js';
import { isTaken, nodesOut, refsOf } from '../../core/operation/record.js';
import { reviewTake, startTake, unsettledUntil } from '../../core/operation/take.js';
import { callToRead, sleepUnless } from '../calls.js';
import { checkImpact, waitForPermission } from './apply.js';
import { waitUntilGuarded } from './drain.js';
import { OperationRun } from './run.js';

/** A take's work: it tells a person that the nodes are safe to touch, and waits to get them back. */
export async function handToPerson(run: OperationRun): Promise<void> {
  if (!(await waitUntilSafeToTouch(run, 'take', TAKEN))) return;
  run.apply(startTake);
  await waitForGiveBack(run);
}

/** As before a first flash: the impact, the calendar and the ledger, and last of all the guards. */
export async function waitUntilSafeToTouch(
  run: OperationRun,
  work: 'take' | 'remedy',
  flags: number,
): Promise<boolean> {
  const { record, input } = run.op;
  let graceEnd: number | undefined;
  while ((await checkImpact(run)) && (await waitForPermission(run, 'first', work, () => flags))) {
    const nodes = input.request.dangerSkipSafeguarding ? [] : refsOf(nodesOut(record));
    const seen = await callToRead('lookAtGuards', 'See that no user has come back', { ref: run.ref, nodes });
    const jobEnd = run.apply(unsettledUntil);
    if (seen.unguarded.length === 0 && !jobEnd) return !run.isStopped();
    await run.ledger.keep(false);
    if (jobEnd) {
      run.apply(setStatus, { kind: 'lost-job', until: jobEnd });
      await sleepUnless(jobEnd - Date.now(), 'Wait for a lost job to be over', run.isStopped);
    }
    graceEnd ??= Date.now() + input.timings.graceMs;
    if (!(await waitUntilGuarded(run, graceEnd, run.isStopped))) break;
  }
  return false;
}

export async function waitForGiveBack(run: OperationRun): Promise<void> {
  const { record } = run.op;
  while (isTaken(record)) {
    const until = record.take?.until;
    const hasNews = (): boolean => !isTaken(record) || record.take?.until !== until;
    const leftMs = run.apply(reviewTake);
    await run.ledger.keep(leftMs === 0);
    if (leftMs === 0) await condition(hasNews);
    else await condition(hasNews, leftMs, { summary: 'A person has the nodes' });
  }
  await run.ledger.keep(false);
}
