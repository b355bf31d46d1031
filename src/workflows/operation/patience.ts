import { POLLS_OF_REST, POLLS_PER_LOOK } from '../../core/drain/patience.js';
import { expireIfDue } from '../../core/operation/admit.js';
import { foreseeDrain } from '../../core/operation/before-drain.js';
import { setStatus } from '../../core/operation/operation.js';
import { startRest, takePrice } from '../../core/operation/patience.js';
import { DAY } from '../../core/time.js';
import { keepLooking, sleepUnless } from '../calls.js';
import { readDevices } from './before-drain.js';
import { toWeigh } from './booking.js';
import { OperationRun } from './run.js';

/** Patient work waits outside the ledger, so that it blocks nobody. A rollout has done this for its units. */
export async function waitForCheapMoment(run: OperationRun): Promise<boolean> {
  const { patience, request, timings } = run.op.input;
  if (!patience || patience.turns !== undefined) return true;
  const expiry = request.expireTime ?? Infinity;
  if (run.ledger.statement()) await run.ledger.endClaim();
  if (run.apply(startRest))
    await sleepUnless(POLLS_OF_REST * timings.guardPollMs, 'Leave the nodes to others', run.isStopped);
  while (Date.now() < (request.startTime ?? 0) && !run.isStopped()) {
    run.apply(setStatus, { kind: 'queue', wait: { for: 'start', at: patience.since } });
    await sleepUnless(Math.min(patience.since - Date.now(), 30 * DAY), 'Wait for the start time', run.isStopped);
  }
  // Nodes that run the image already are not waited for, and a wrong password shows today.
  if (!run.op.patient.ids) run.apply(foreseeDrain, await readDevices(run));
  run.apply(expireIfDue);

  const looks = keepLooking('lookAtPrice', {
    summary: 'Wait for a cheap moment',
    input: () => toWeigh(run, patience),
    pollMs: POLLS_PER_LOOK * timings.guardPollMs,
    deadline: () => expiry,
    // Keeps the figures in its status fresh.
    repeats: () => true,
    interrupted: run.isStopped,
  });
  for await (const seen of looks) if (run.apply(takePrice, seen)) break;
  return !run.isStopped();
}
