import { condition } from '@temporalio/workflow';
import { unbegunRemedy } from '../../core/operation/mending.js';
import type { AssessmentRequest } from '../../core/operation/readiness.js';
import type { Answer } from '../../core/ledger/messages.js';
import {
  endHealthWait,
  expireIfDue,
  postponeStart,
  start,
  recordVerdict,
  waitOutsideLedger,
} from '../../core/operation/admit.js';
import { requestStop } from '../../core/operation/operation.js';
import { aimOf } from '../../core/operation/windows.js';
import { HOLD } from '../../core/remediation/ladder.js';
import { activitiesOf } from '../../core/request/work.js';
import { racksOf } from '../../core/site/impact.js';
import { isHistoryFull, keepLooking, callToRead, sleepUnless, runInterruptibly } from '../calls.js';
import { OperationRun } from './run.js';

/** Waits until the ledger grants every impacted node, and they are healthy at that moment. */
export async function waitForAdmission(run: OperationRun): Promise<boolean> {
  while (await waitForGrant(run)) {
    const found = await runInterruptibly(run.isStopped, () =>
      callToRead('assess', 'Check impact and health', assessmentRequestOf(run, 'grant')),
    );
    if (!found) break;
    if (found.kind === 'ready') {
      run.apply(start, found);
      return true;
    }
    run.apply(postponeStart, found);
    if (found.kind === 'unready')
      await waitUntilReady(
        run,
        found.unwell.map(({ id }) => id),
      );
  }
  return false;
}

async function waitForGrant(run: OperationRun): Promise<boolean> {
  const { ledger, isStopped } = run;
  if (isHistoryFull()) run.apply(requestStop, 'failed', 'it went back to the queue too often; send the request again');

  for (let turnedAway = 0; !isStopped(); turnedAway++) {
    await ledger.want();
    for (let heard: Answer | undefined; ledger.answer?.kind !== 'full'; heard = ledger.answer) {
      await condition(() => isStopped() || ledger.answer !== heard);
      run.apply(recordVerdict, ledger.answer);
      if (isStopped() || ledger.answer?.kind === 'granted') return !isStopped();
    }
    const waitMs = run.apply(waitOutsideLedger, ledger.answer.claims, turnedAway, Math.random());
    await sleepUnless(waitMs, 'Ask the ledger again', isStopped);
    run.apply(expireIfDue);
  }
  return false;
}

/** Waits outside the ledger, so that a sick node or a closed window blocks nobody. The claim keeps its seniority. */
async function waitUntilReady(run: OperationRun, suspects: string[]): Promise<void> {
  const { timings, request } = run.op.input;
  await run.ledger.endClaim();
  // The grant reads more than this wait does, and may be refused again at once.
  await sleepUnless(timings.guardPollMs, 'Look again', run.isStopped);
  const looks = keepLooking('assess', {
    summary: 'Wait for health and the calendar',
    input: () => ({ ...assessmentRequestOf(run, 'queue'), suspects }),
    pollMs: timings.guardPollMs * 3,
    deadline: () => request.expireTime ?? Infinity,
    interrupted: run.isStopped,
  });
  for await (const found of looks) {
    if (found.kind === 'ready') break;
    run.apply(postponeStart, found);
    if (found.kind !== 'unready') return;
    run.apply(expireIfDue);
  }
  run.apply(endHealthWait);
}

export function assessmentRequestOf(
  { op, ref, ledger: { answer } }: OperationRun,
  at: AssessmentRequest['at'],
): AssessmentRequest {
  const { version, request, timings, patience, work } = op.input;
  const {
    scope,
    extraSafeguardNodes,
    ignoredHealthAlertClassifications,
    repairs,
    ignoreWindows,
    dangerSkipSafeguarding,
  } = request;
  return {
    ref,
    at,
    selection: {
      scope,
      extraSafeguardNodes,
      isTogether: work.firmware?.isTogether,
      withRetired: (work.retires ?? work.reinstates) && true,
    },
    remedy: work.remedy,
    mayBeCalledOff: unbegunRemedy(op) && true,
    racks: racksOf(op.record.nodes),
    known: op.impactDigest,
    activities: activitiesOf(op.input.work),
    // Sickness is the usual reason for both. A repair of an earlier format was accepted to pass every node's.
    ignored:
      work.take || work.retires || work.remedy?.name === HOLD || (repairs.length > 0 && version < 3)
        ? 'all'
        : ignoredHealthAlertClassifications,
    repairs: repairs.length > 0 && version >= 3 ? repairs : undefined,
    ifDown: answer?.kind === 'granted' && answer.ifDown,
    hasRetired: at === 'grant' && answer?.kind === 'granted' ? answer.hasRetired : undefined,
    ignoresWindows: ignoreWindows || undefined,
    drain:
      version > 1 ? { graceMs: dangerSkipSafeguarding ? 0 : timings.graceMs, isPatient: Boolean(patience) } : undefined,
    promised: at === 'mutation' ? undefined : op.input.promised,
    aimAt: at === 'mutation' ? aimOf(op) : undefined,
  };
}
