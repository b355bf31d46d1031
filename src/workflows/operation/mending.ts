import { sleep } from '@temporalio/workflow';
import { CUTTING } from '../../core/ledger/claim.js';
import { keepOut, startProgram, endProgram, patientOf, recordUnmended } from '../../core/operation/mending.js';
import { isForced, setStatus } from '../../core/operation/operation.js';
import { refsOf } from '../../core/operation/record.js';
import { holdFaultyNodes } from '../../core/operation/release.js';
import { HOLD } from '../../core/remediation/ladder.js';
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
  const { remedy, reinstates } = op.input.work;
  if (remedy?.settleMs && patientOf(op)) {
    const until = Date.now() + remedy.settleMs;
    run.apply(setStatus, { kind: 'mending', words: 'the fault must stay away', until });
    const looks = keepLooking('lookAtFault', {
      summary: 'See that the fault stays away',
      input: () => ({ ref: run.ref, remedy }),
      pollMs: op.input.timings.guardPollMs,
      deadline: () => until,
      interrupted: () => isForced(op),
    });
    for await (const { isBack, problem } of looks) {
      const isOver = Date.now() >= until;
      if (isBack || (isOver && problem)) run.apply(recordUnmended, problem ?? 'the fault came back');
      if (isBack || isOver) break;
    }
    run.apply(holdFaultyNodes);
  }
  const [patient, reason] = [patientOf(op), (remedy?.fault ?? reinstates)?.drainReason];
  if (!patient || reason === undefined) return;
  await callGuards('adoptDrain', 'Lift the drain that told of the fault', run.ref, refsOf([patient]), reason, true);
}

/** Every process must have heard that a tray is back before work on its domain may start without it. */
export async function outlastRetirement({ op }: OperationRun): Promise<void> {
  if (op.input.work.reinstates && op.record.touched) await sleep(2 * retiredKnownForMs(op.input.timings));
}
