// What the ledger does by itself, beside taking messages.
import { condition, proxyActivities, sleep, workflowInfo, type ActivityOptions } from '@temporalio/workflow';
import type { LedgerActivities } from '../../activities/ledger.js';
import { budgetDigestOf } from '../../core/ledger/rules.js';
import { EARLIER_QUEUES, LEDGER_TASK_QUEUE, TASK_QUEUE } from '../../core/names.js';
import { restAfterCountMs } from '../../core/site/budget.js';
import { clip, messageOf, someOf } from '../../core/text.js';
import { DAY } from '../../core/time.js';
import type { LedgerRun } from './run.js';

/** Asks every open operation what it holds. Temporal's list of them can lag, so a person confirms before work resumes. */
export async function rebuild(run: LedgerRun, seemsFirst: boolean): Promise<void> {
  const { holders, silent } = await askOpenOperations();
  const unheard = silent.length > 0 ? `; these operations did not answer: ${someOf(silent, 10)}` : '';
  const reason = `the ledger was lost, and has been rebuilt from the open operations${unheard}`;
  const isFirst = seemsFirst && holders + silent.length === 0;
  run.handle({
    kind: 'rebuilt',
    pause: isFirst ? undefined : { cause: 'rebuild', by: 'the ledger', reason, at: Date.now() },
  });
}

export function askOpenOperations(): ReturnType<LedgerActivities['collectStatements']> {
  return activities('Ask open operations what they hold', { maximumInterval: '10s' }).collectStatements();
}

export async function wakeWhenDue({ ledger, handle }: LedgerRun): Promise<never> {
  for (;;) {
    const { nextDueAt: alarmAt } = ledger;
    const moved = (): boolean => ledger.nextDueAt !== alarmAt;
    // Temporal has no timer of a century, and a request may name any date.
    const waitMs = Math.min(Math.max(1, alarmAt - Date.now()), DAY);
    if (alarmAt === Infinity) await condition(moved);
    else if (!(await condition(moved, waitMs, { summary: 'Next start time or expiry' }))) handle({ kind: 'tick' });
  }
}

/** Keeps the count of down trays fresh while there is work, and forgets it when there is none. */
export async function keepTrayCount(run: LedgerRun): Promise<never> {
  const { ledger, handle } = run;
  const isNeeded = (): boolean => ledger.policy.hasBudget && ledger.claims.size > 0;
  for (;;) {
    if (!isNeeded()) handle({ kind: 'counted' });
    await condition(isNeeded);
    const startedAt = Date.now();
    const budget = budgetDigestOf(ledger);
    const isOutdated = (): boolean => budgetDigestOf(ledger) !== budget;
    const trayCount = await activities('Count the trays that are down')
      .surveyTrays()
      .catch((error: Error) => void (run.trayCountProblem = clip(messageOf(error.cause ?? error), 500)));
    if (isOutdated()) continue;
    if (trayCount) run.trayCountProblem = undefined;
    handle({ kind: 'counted', trayCount: trayCount ?? undefined });
    const count = { tookMs: Date.now() - startedAt, failed: trayCount === undefined };
    const [restMs, options] = [restAfterCountMs(ledger.policy.livenessMs, count), { summary: 'Next count' }];
    // A condition wakes later than a sleep, which would reorder the commands of histories that have no digest.
    await (budget ? condition(isOutdated, restMs, options) : sleep(restMs, options));
  }
}

/** A terminated workflow releases nothing, so look for them. Returns only if this run itself was reset. */
export async function watchForTerminated({ ledger, handle }: LedgerRun): Promise<void> {
  for (;;) {
    await condition(() => ledger.claims.size > 0);
    await sleep(ledger.policy.livenessMs, { summary: 'Next look for terminated operations' });
    const report = await activities('Look for terminated operations')
      .patrol(workflowInfo().originalExecutionRunId)
      .catch(() => undefined);
    if (report?.ledgerWasReset) return;
    report?.events.forEach(handle);
  }
}

function activities(summary: string, retry: ActivityOptions['retry'] = { maximumAttempts: 2 }): LedgerActivities {
  return proxyActivities<LedgerActivities>({
    summary,
    retry,
    // The newest queue is not polled until the ledger has moved.
    taskQueue: workflowInfo().taskQueue === LEDGER_TASK_QUEUE ? TASK_QUEUE : EARLIER_QUEUES.work,
    startToCloseTimeout: '15m',
    heartbeatTimeout: '20s',
  });
}
