import { setCurrentDetails } from '@temporalio/workflow';
import type { AdmissionInput } from '../../app/messages/ledger.js';
import { withEntry, type AuditEntry } from '../../core/audit.js';
import { decide } from '../../core/ledger/decide.js';
import { newLedger, type Ledger } from '../../core/ledger/ledger.js';
import type { LedgerEvent } from '../../core/ledger/messages.js';
import { openLedger } from '../../core/ledger/stored.js';
import { markdown } from '../../core/text.js';
import { showAudit } from '../audit.js';
import { ReplyQueue } from './reply-queue.js';

/** One run of the ledger's workflow. */
export interface LedgerRun {
  ledger: Ledger;
  replyQueue: ReplyQueue;
  handle(event: LedgerEvent): void;
  addToAudit(entry: Omit<AuditEntry, 'at' | 'values'>): void;
  /** The time of the latest decision. */
  decidedAt: number;
  /** The rules of the next run. */
  nextRules: number;
  trayCountProblem?: string;
}

export function openLedgerRun(input: AdmissionInput): LedgerRun {
  const { ledger, verdicts } =
    'stored' in input
      ? openLedger(input.stored, input.untold)
      : { ledger: newLedger(input.policy, 1, input.capacityBytes), verdicts: [] };
  const replyQueue = new ReplyQueue([...('unsent' in input ? input.unsent : []), ...verdicts], ledger.rules > 1);
  let audit: AuditEntry[] = [];

  const run: LedgerRun = {
    ledger,
    replyQueue,
    decidedAt: 'stored' in input ? input.stored.at : Date.now(),
    nextRules: ledger.rules,
    addToAudit(entry) {
      audit = withEntry(audit, { at: Date.now(), values: {}, ...entry });
      showAudit(audit);
    },
    handle(event) {
      const before = ledger.pause;
      run.decidedAt = Date.now();
      // Thousands may wait for a rebuild, and each will be told why it waits when that is over.
      replyQueue.post(
        decide(ledger, event, run.decidedAt).filter(({ answer }) => !ledger.rebuilding || answer.kind !== 'waiting'),
      );
      const { pause } = ledger;
      if (pause === before) return;
      if (pause && pause.cause !== 'admin')
        run.addToAudit({ caller: { name: pause.by, verified: true }, action: 'pause', reason: pause.reason });
      showPause(ledger);
    },
  };

  showPause(ledger);
  return run;
}

function showPause({ pause }: Ledger): void {
  const paused =
    pause && `**Paused** by ${markdown(pause.by)}: ${markdown(pause.reason)}\n\n\`mnme resume\` lets work start again.`;
  setCurrentDetails(paused ?? 'Admitting operations. The `summary` query shows the queue and the budget.');
}
