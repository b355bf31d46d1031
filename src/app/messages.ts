// What the workflows can be told and asked.
import { defineSearchAttributeKey } from '@temporalio/common';
import { defineQuery, defineSignal, type Sinks } from '@temporalio/workflow';
import type { AuditEntry, Caller } from '../core/audit.js';
import type { ClaimTerms, PackedNodes } from '../core/ledger/claim.js';
import { newLedger } from '../core/ledger/ledger.js';
import type { Message, Notice, Policy, Verdict } from '../core/ledger/messages.js';
import { storeLedger, type StoredLedger } from '../core/ledger/stored.js';
import type { ClaimView, LedgerSummary } from '../core/ledger/views.js';
import type { OperationInput, OperationRef } from '../core/operation/input.js';
import type { Stop } from '../core/operation/operation.js';
import type { Order } from '../core/operation/orders.js';
import type { NodeRecord, OperationHeader, Phase } from '../core/operation/record.js';
import type { TrayTime } from '../core/operation/tray-time.js';
import { storedBytes } from '../core/request/request.js';
import type { Work } from '../core/request/work.js';
import type { MissingMark } from '../core/site/guarding.js';
import type { NodeRef } from '../core/site/node.js';

/** The answer to the API's order with this receipt, or null while there is none. */
export const answerQuery = defineQuery<{ objection?: string } | null, [receipt: string]>('answer');

/** For what an earlier format left running and can go on in a new run: all but operations. */
export const moveOnSignal = defineSignal('moveOn');

// The ledger

export type AdmissionInput = { rolloverEvents?: number } &
  /** A first ledger under rules 1, or the successor of one that was lost. */
  (
    | { policy: Policy; successor: boolean; capacityBytes?: number }
    /** `untold`: the operations that have yet to hear why they wait, if they are too many for `unsent`. */
    | { stored: StoredLedger; unsent: Notice[]; untold?: string[]; successor?: boolean }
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

// An operation

/** For people, from the Web UI. The payload is optional. */
export const cancelSignal = defineSignal<[unknown?]>('cancel');
export const retrySignal = defineSignal<[unknown?]>('retry');
export const forceReleaseSignal = defineSignal<[unknown?]>('forceRelease');
export const giveBackSignal = defineSignal<[unknown?]>('giveBack');

/** For the API, which has checked the caller. */
export const orderSignal = defineSignal<[receipt: string, Order, Caller]>('order');
export const noticeSignal = defineSignal<[Notice]>('notice');

/** For a rollout that has a cheaper unit waiting, or has been paused. */
export const giveWaySignal = defineSignal<['pause'?]>('giveWay');

/** For the watch on the marks. */
export const openedSignal = defineSignal<[MissingMark[]]>('opened');

export interface NodesOut {
  ref: OperationRef;
  workflowId: string;
  keptClosed: NodeRef[];
  /** The ids of those that are booked, or are out and have not been seen closed yet. */
  beingMarked: string[];
  /** Until then it takes no more reports of openings. */
  nextReportAt: number;
}

/** Null while a recovery is still loading. */
export const nodesOutQuery = defineQuery<NodesOut | null>('nodesOut');
export const inputQuery = defineQuery<OperationInput>('input');

export interface StatusPage extends OperationHeader {
  /** Grows with every change. */
  revision: number;
  nodeCount: number;
  nodes: NodeRecord[];
}

/** In pages, as the largest operation's nodes would not fit in one payload. Null while a recovery is still loading. */
export const statusQuery = defineQuery<StatusPage | null, [{ from: number }?]>('status');
export const STATUS_PAGE_NODES = 400;

/** What a change needs to know. A large one is fetched by this query, and not copied into history at every step. */
export interface ChangeDetails {
  work: Work;
  /** The nodes that must be idle. */
  guarded: NodeRef[];
  /** By id, to find the machines by if the inventory renames them. */
  aliases?: Record<string, string[]>;
}

export const briefQuery = defineQuery<ChangeDetails>('brief');
/** Why it starts nothing new, for a call that has had to wait for its turn. */
export const stopQuery = defineQuery<Stop['kind'] | null>('stop');
/** The last thing that it told the ledger, from which a lost ledger is rebuilt. */
export const statementQuery = defineQuery<Message | null>('statement');

/** A sink leaves nothing in history, and a worker drops its calls during a replay. */
export interface MetricSinks extends Sinks {
  metrics: { phasesEnded(entered: [Phase, number][], now: number): void; timeSpent(time: TrayTime): void };
}

// What Temporal's lists show, without running any workflow

export const OPERATION_TYPES = "WorkflowType IN ('maintenance', 'recovery')";

export const STATE_KEY = defineSearchAttributeKey('MnmeState', 'KEYWORD');
export const REQUESTER_KEY = defineSearchAttributeKey('MnmeRequester', 'KEYWORD');
export const RACKS_KEY = defineSearchAttributeKey('MnmeRacks', 'KEYWORD_LIST');
export const BYPASSES_KEY = defineSearchAttributeKey('MnmeBypasses', 'KEYWORD_LIST');
/** What an operation was made for, if not for a request of its own: `rollout <id>` or `rack <id>`. */
export const ORIGIN_KEY = defineSearchAttributeKey('MnmeOrigin', 'KEYWORD');
export const SEARCH_KEYS = [STATE_KEY, REQUESTER_KEY, ORIGIN_KEY, RACKS_KEY, BYPASSES_KEY];
/** A namespace may have only three keyword lists, so mnme runs without this one where it must. */
export const NODES_KEY = defineSearchAttributeKey('MnmeNodes', 'KEYWORD_LIST');

/** Stands for the racks of an operation that has too many to list, or a node in none. */
export const ANY_RACK = '_any_';

export interface Memo {
  fingerprint?: string;
  summary?: string;
  audit?: AuditEntry[];
  rules?: number;
}

/** The detail of the heartbeat that goes just before a change to hardware. */
export const SENDING = 'sending';
/** The same, where nodes are called one by one: the places, in the activity's list, of those called so far. */
export type SentNodes = number[];

/** The type of the failure with which an activity refuses to work for a run that was reset. */
export const RUN_WAS_RESET = 'RunWasReset';

/** Temporal terminates a workflow whose search attribute passes 2,048 bytes. */
export function racksToIndex(nodes: readonly { rack?: string }[]): string[] {
  const racks = [...new Set(nodes.map(({ rack }) => rack ?? ANY_RACK))];
  return storedBytes(racks) <= 1500 ? racks : [ANY_RACK];
}

/** As many names as fit in a search attribute: host names before ids, and targets before the rest. */
export function nodesToIndex(nodes: readonly (NodeRef & { target: boolean })[]): string[] {
  const ordered = nodes.toSorted((a, b) => Number(b.target) - Number(a.target));
  const names = new Set([...ordered.map(({ id, hostname }) => hostname ?? id), ...ordered.map(({ id }) => id)]);
  // Of the 2,048 bytes, the payload's own metadata takes about 60.
  let room = 1950;
  return [...names].filter((name) => room > 0 && (room -= storedBytes(name) + 1) > 0);
}
