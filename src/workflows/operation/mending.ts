import { sleep } from '@temporalio/workflow';
import { CUTTING } from '../../core/ledger/claim.js';
import { keepOut, startProgram, endProgram, patientOf } from '../../core/operation/mending.js';
import { isForced } from '../../core/operation/operation.js';
import { refsOf } from '../../core/operation/record.js';
import { holdFaultyNodes } from '../../core/operation/release.js';
import { startSettling, showSettling, advanceSettling } from '../../core/operation/settling.js';
import { HOLD } from '../../core/remediation/ladder.js';
import { drainToAdopt } from '../../core/request/work.js';
import { retiredKnownForMs } from '../../core/site/retired.js';
import { markdown } from '../../core/text.js';
import { MINUTE } from '../../core/time.js';
import { runInterruptibly, call, failureOf, keepLooking, callGuards } from '../calls.js';
import { OperationRun } from './run.js';
import { waitUntilSafeToTouch } from './take.js';

/** For the activity's own reads, around the program. */
const MARGIN_MS = 10 * MINUTE;

/** The work of an operation that has none for an updater: a site's program, or only to keep or return its node. */
export async function mendWithoutUpdater(run: OperationRun): Promise<void> {
  const { remedy, retires } = run.op.input.work;
  if (!(await waitUntilSafeToTouch(run, 'remedy', remedy?.timeoutMs ? CUTTING : 0))) return;
  if (retires) run.apply(keepOut, `it is away for repair: ${run.op.input.request.reason}`);
  else if (remedy?.name === HOLD) run.apply(keepOut, 'nothing is left to try');
  else if (remedy) {
    run.apply(startProgram, remedy);
    const options = {
      summary: `Remedy: ${markdown(remedy.name)}`,
      startToCloseTimeout: (remedy.timeoutMs ?? 0) + MARGIN_MS,
      // The permission must not grow old in a queue.
      scheduleToStartTimeout: 30_000,
      // Nobody has said that it is safe to run twice.
      retry: { maximumAttempts: 1 },
    };
    const failure = await runInterruptibly(
      () => isForced(run.op),
      () => call('runRemedy', options, run.ref, remedy).catch(failureOf),
    );
    run.apply(endProgram, failure ?? undefined);
  }
}

/** After the checks: the fault must stay away, and then the drain that told of it may be lifted. */
export async function confirmMended(run: OperationRun): Promise<void> {
  const { op } = run;
  const { remedy } = op.input.work;
  if (remedy?.settleMs && patientOf(op)) {
    const settling = startSettling(remedy.settleMs, Date.now());
    run.apply(showSettling, settling);
    const looks = keepLooking('lookAtFault', {
      summary: 'See that the fault stays away',
      input: () => ({ ref: run.ref, remedy }),
      pollMs: op.input.timings.guardPollMs,
      deadline: () => settling.until,
      interrupted: () => isForced(op),
    });
    for await (const seen of looks) if (run.apply(advanceSettling, settling, seen)) break;
    run.apply(holdFaultyNodes);
  }
  const [patient, reason] = [patientOf(op), drainToAdopt(op.input.work)];
  if (!patient || reason === undefined) return;
  await callGuards('adoptDrain', 'Lift the drain that told of the fault', run.ref, refsOf([patient]), reason, true);
}

/** Every process must have heard that a tray is back before work on its domain may start without it. */
export async function outlastRetirement({ op }: OperationRun): Promise<void> {
  if (op.input.work.reinstates && op.record.touched) await sleep(2 * retiredKnownForMs(op.input.timings));
}
