// What the ledger can be told and asked.
import { defineQuery, defineSignal } from '@temporalio/workflow';
import type { Caller } from '../../core/audit.js';
import type { ClaimTerms, PackedNodes } from '../../core/ledger/claim.js';
import { newLedger } from '../../core/ledger/ledger.js';
import type { Message, Reply, Policy, Verdict } from '../../core/ledger/messages.js';
import { storeLedger, type StoredLedger } from '../../core/ledger/stored.js';
import type { ClaimView, LedgerSummary } from '../../core/ledger/views.js';
import type { Memo } from './listing.js';

export type AdmissionInput = { rolloverEvents?: number } &
  /** A first ledger under rules 1, or the successor of one that was lost. */
  (
    | { policy: Policy; successor: boolean; capacityBytes?: number }
    /** `untold`: the operations that have yet to hear why they wait, if they are too many for `unsent`. */
    | { stored: StoredLedger; unsent: Reply[]; untold?: string[]; successor?: boolean }
  );

/** Under later rules even a new ledger starts from the stored form, which names its rules. */
export function newLedgerInput(policy: Policy, rules: number, successor: boolean): AdmissionInput {
  return rules > 1
    ? { stored: storeLedger(newLedger(policy, rules), Date.now()), unsent: [], successor }
    : { policy, successor };
}

/** A forgotten server of an earlier format gives a lost ledger's successor these rules, and so cannot run it. */
export function ledgerMemo(rules: number): Memo {
  return { rules };
}

export interface PauseOrder {
  paused: boolean;
  reason: string;
  givesBack?: boolean;
}

export const claimSignal = defineSignal<Message[]>('claim');
export const configureSignal = defineSignal<[Policy]>('configure');
export const pauseSignal = defineSignal<[receipt: string, PauseOrder, Caller]>('setPaused');
export const raiseRulesSignal = defineSignal<[receipt: string, { reason: string }, Caller]>('raiseRules');
export const summaryQuery = defineQuery<LedgerSummary>('summary');
export const claimsQuery = defineQuery<ClaimView[], [{ withNodes: boolean }?]>('claims');
export const previewQuery = defineQuery<Verdict, [ClaimTerms, PackedNodes]>('preview');
