import { allHandlersFinished, condition, makeContinueAsNewFunc, workflowInfo } from '@temporalio/workflow';
import { ledgerMemo, newLedgerInput, type AdmissionInput } from '../../app/messages/ledger.js';
import { NEWEST_RULES } from '../../core/ledger/rules.js';
import { storeLedger } from '../../core/ledger/stored.js';
import { LEDGER_TASK_QUEUE } from '../../core/names.js';
import { hasFix } from '../gates.js';
import { hearMoveOn } from '../move-on.js';
import { keepTrayCount, rebuild, wakeWhenDue, watchForTerminated } from './chores.js';
import { openLedgerRun } from './run.js';
import { takeLedgerSignals } from './signals.js';

/** Temporal suggests a new run at 4 MB, which a full ledger's own state comes close to. */
const ROLLOVER = { events: 4000, bytes: 8_000_000 };

/** The one workflow that decides which operation may have which nodes. The decisions themselves are in `core/ledger`. */
export async function admission(input: AdmissionInput): Promise<never> {
  const run = openLedgerRun(input);
  takeLedgerSignals(run);
  const mustMove = hearMoveOn();
  const { ledger, replyQueue } = run;
  let wasReset = false;

  const chores = [
    ledger.rebuilding ? rebuild(run, input.successor === false) : undefined,
    replyQueue.deliver((reply) => run.handle({ kind: 'bounced', reply })),
    replyQueue.pace(),
    wakeWhenDue(run),
    keepTrayCount(run),
    watchForTerminated(run).then(() => (wasReset = true)),
  ];
  const isLong = (): boolean => {
    const { historyLength, historySize } = workflowInfo();
    return historyLength > (input.rolloverEvents ?? ROLLOVER.events) || historySize > ROLLOVER.bytes;
  };
  const failed = Promise.all(chores).then(() => undefined);
  const isDue = (): boolean => mustMove() || ((isLong() || run.nextRules > ledger.rules) && !ledger.rebuilding);
  await Promise.race([failed, condition(() => wasReset || isDue())]);
  if (!wasReset && !replyQueue.isSmall) {
    // On a busy site the backlog may never shrink by itself, and Temporal terminates a run that grows too long.
    if (hasFix('roll-over-with-a-backlog')) replyQueue.hurry();
    await Promise.race([failed, condition(() => wasReset || replyQueue.isSmall)]);
  }

  // A signal that is still on its way would be lost with this run.
  replyQueue.close();
  await condition(() => replyQueue.isIdle && allHandlersFinished());
  const [rules, taskQueue] = mustMove() ? [NEWEST_RULES, LEDGER_TASK_QUEUE] : [run.nextRules, undefined];
  const next = makeContinueAsNewFunc<typeof admission>({ taskQueue, memo: { ...ledgerMemo(rules) } });
  // A reset run may come to its end before any patrol has noticed, and what it knows must not be carried on.
  const { runId, originalExecutionRunId } = workflowInfo();
  if (runId !== originalExecutionRunId) return next(newLedgerInput(ledger.policy, rules, true));
  return next({
    stored: storeLedger(ledger, run.decidedAt, rules),
    ...replyQueue.leftOver(),
    rolloverEvents: input.rolloverEvents,
    successor: ledger.rebuilding ? input.successor : undefined,
  });
}
