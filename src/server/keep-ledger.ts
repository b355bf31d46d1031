import { isDeepStrictEqual } from 'node:util';
import type { Client } from '@temporalio/client';
import { claimSignal, configureSignal, ledgerMemo, newLedgerInput } from '../app/messages/ledger.js';
import { describeRun, isRunning } from '../app/runs.js';
import type { Policy } from '../core/ledger/messages.js';
import { NEWEST_RULES } from '../core/ledger/rules.js';
import { LEDGER_ID, LEDGER_TASK_QUEUE } from '../core/names.js';
import { messageOf } from '../core/text.js';
import { HOUR } from '../core/time.js';
import { log } from '../drivers/log.js';
import type { admission } from '../workflows/admission/admission.js';

const LOOK_MS = 250;

export interface LedgerKeeper {
  /** Starts the ledger, and its successor if it is ever terminated, and tells it of each edit. Returns how to stop. */
  keep(): Promise<() => void>;
  /** Resolves once the ledger has been sent the policy as it is now. */
  tellNews(): Promise<void>;
}

/** An edit is passed on only once the site is known to be the namespace's. */
export function createLedgerKeeper(temporal: Client, policyNow: () => Policy, isVerified: () => boolean): LedgerKeeper {
  let told: Policy | undefined;
  const hasNews = (): boolean => isVerified() && !isDeepStrictEqual(policyNow(), told);
  const start = async (): Promise<void> => {
    const known = await describeRun(temporal, LEDGER_ID);
    if (isRunning(known) && !hasNews()) return;
    const policy = policyNow();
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
    told = policy;
  };

  let checkedAt = performance.now();
  const check = (): void => {
    if (performance.now() - checkedAt < (hasNews() ? LOOK_MS : Math.min(policyNow().livenessMs, 10_000))) return;
    checkedAt = Infinity;
    temporal
      .withDeadline(Date.now() + 10_000, start)
      .catch((error: unknown) => log.warn(`cannot check the ledger: ${messageOf(error)}`))
      .finally(() => (checkedAt = performance.now()));
  };
  return {
    async keep() {
      await start();
      const timer = setInterval(check, LOOK_MS);
      return () => clearInterval(timer);
    },
    tellNews: async () => (hasNews() ? start() : undefined),
  };
}

/** Gives the ledger an empty task each hour, so that its history tells when a worker last ran. Returns how to stop. */
export function keepLedgerAwake(temporal: Client): () => void {
  const wake = (): void => {
    temporal
      .withDeadline(Date.now() + 10_000, () => temporal.workflow.getHandle(LEDGER_ID).signal(claimSignal))
      .catch((error: unknown) => log.warn(`cannot reach the ledger: ${messageOf(error)}`));
  };
  const timer = setInterval(wake, HOUR);
  return () => clearInterval(timer);
}
