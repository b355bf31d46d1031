import { setHandler } from '@temporalio/workflow';
import {
  claimSignal,
  claimsQuery,
  configureSignal,
  pauseSignal,
  previewQuery,
  raiseRulesSignal,
  summaryQuery,
  type PauseOrder,
} from '../../app/messages/ledger.js';
import type { Caller } from '../../core/audit.js';
import type { Policy } from '../../core/ledger/messages.js';
import { preview, summarise, viewClaims } from '../../core/ledger/views.js';
import { problemInPayload } from '../../core/signals.js';
import { someOf } from '../../core/text.js';
import { accepts, answerOrders } from '../signals.js';
import { askOpenOperations } from './chores.js';
import type { LedgerRun } from './run.js';

/** What the ledger can be told and asked. */
export function takeLedgerSignals(run: LedgerRun): void {
  const { ledger, handle, addToAudit } = run;
  setHandler(claimSignal, (...messages) => {
    for (const message of messages)
      if (accepts(claimSignal, problemInPayload('claim', message), addToAudit)) handle(message);
  });
  setHandler(configureSignal, (policy?: Policy) => {
    if (accepts(configureSignal, problemInPayload('policy', policy), addToAudit))
      handle({ kind: 'configure', policy: { ...ledger.policy, ...policy } });
  });
  setHandler(summaryQuery, () => ({ ...summarise(ledger), trayCountProblem: run.trayCountProblem }));
  setHandler(claimsQuery, (options) => viewClaims(ledger, options?.withNodes ?? false));
  setHandler(previewQuery, (terms, nodes) => preview(ledger, terms, nodes));

  const takeOrder = answerOrders(addToAudit);
  takeOrder(pauseSignal, 'pause', (order, caller) => setPaused(run, order, caller));
  // Nothing sends this any more, but histories of rules 1 have it.
  takeOrder(raiseRulesSignal, 'reason', async ({ reason }, caller) => {
    if (ledger.rules < 2) addToAudit({ caller, action: 'raise-rules', reason });
    run.nextRules = Math.max(run.nextRules, 2);
    return undefined;
  });
}

async function setPaused(
  run: LedgerRun,
  { paused, reason, givesBack }: PauseOrder,
  caller: Caller,
): Promise<string | undefined> {
  const { ledger, addToAudit } = run;
  const dropped = !paused && ledger.rebuilding ? 'the ledger is still being rebuilt' : undefined;
  addToAudit({ caller, action: paused ? 'pause' : 'resume', reason, dropped });
  const wasRebuilt = ledger.pause?.cause === 'rebuild';
  if (dropped || (paused && wasRebuilt)) return dropped;
  // Whoever the rebuild missed is in Temporal's list by now. One that will not say what it holds may hold anything.
  const mute = !paused && wasRebuilt ? (await askOpenOperations()).mute : [];
  if (mute.length > 0) {
    const objection = `these operations have not said what they hold: ${someOf(mute, 10)}; try again, or terminate them`;
    addToAudit({ caller, action: 'resume', reason, dropped: objection });
    return objection;
  }
  const pause = { cause: 'admin', by: caller.name, reason, at: Date.now(), givesBack } as const;
  run.handle(paused ? { kind: 'pause', pause } : { kind: 'resume' });
  return undefined;
}
