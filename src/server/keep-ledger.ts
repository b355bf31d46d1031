import type { Client } from '@temporalio/client';
import { configureSignal, ledgerMemo, newLedgerInput } from '../app/messages.js';
import { describeRun, isRunning } from '../app/runs.js';
import type { Policy } from '../core/ledger/messages.js';
import { NEWEST_RULES } from '../core/ledger/rules.js';
import { LEDGER_ID, LEDGER_TASK_QUEUE } from '../core/names.js';
import { messageOf } from '../core/text.js';
import { log } from '../drivers/log.js';
import type { admission } from '../workflows/admission/admission.js';

/** Starts the ledger, tells it the site's policy, and starts its successor if it is ever terminated. Returns how to stop. */
export async function keepLedger(temporal: Client, policy: Policy): Promise<() => void> {
  const start = async (evenIfRunning: boolean): Promise<void> => {
    const known = await describeRun(temporal, LEDGER_ID);
    if (isRunning(known) && !evenIfRunning) return;
    if (known && !isRunning(known)) log.error('the ledger was lost; its successor will rebuild it and start paused');
    await temporal.workflow.signalWithStart<typeof admission, [Policy]>('admission', {
      workflowId: LEDGER_ID,
      taskQueue: LEDGER_TASK_QUEUE,
      // After a worker's death another must replay the ledger within this, or it starts over and nothing is admitted.
      workflowTaskTimeout: '30s',
      args: [newLedgerInput(policy, NEWEST_RULES, known !== undefined)],
      memo: { ...ledgerMemo(NEWEST_RULES) },
      signal: configureSignal,
      signalArgs: [policy],
      staticSummary: 'The admission ledger: which operation may have which nodes',
    });
  };

  await start(true);
  const check = (): void => {
    temporal
      .withDeadline(Date.now() + 10_000, () => start(false))
      .catch((error: unknown) => log.warn(`cannot check the ledger: ${messageOf(error)}`));
  };
  const timer = setInterval(check, Math.min(policy.livenessMs, 10_000));
  return () => clearInterval(timer);
}
