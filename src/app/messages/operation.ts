// What an operation can be told and asked.
import { defineQuery, defineSignal } from '@temporalio/workflow';
import type { Caller } from '../../core/audit.js';
import type { Message, Reply } from '../../core/ledger/messages.js';
import type { OperationInput, OperationRef } from '../../core/operation/input.js';
import type { Stop } from '../../core/operation/operation.js';
import type { Order } from '../../core/operation/orders.js';
import type { NodeRecord, OperationHeader } from '../../core/operation/record.js';
import type { Work } from '../../core/request/work.js';
import type { MissingMark } from '../../core/site/guarding.js';
import type { Submission } from '../../core/site/hardware.js';
import type { NodeRef } from '../../core/site/node.js';
import { DETAILS_QUERY, REPLY_SIGNAL } from '../../core/stored-names.js';

/** For people, from the Web UI. The payload is optional. */
export const cancelSignal = defineSignal<[unknown?]>('cancel');
export const retrySignal = defineSignal<[unknown?]>('retry');
export const forceReleaseSignal = defineSignal<[unknown?]>('forceRelease');
export const giveBackSignal = defineSignal<[unknown?]>('giveBack');

/** For the API, which has checked the caller. */
export const orderSignal = defineSignal<[receipt: string, Order, Caller]>('order');
export const replySignal = defineSignal<[Reply]>(REPLY_SIGNAL);

/** For a rollout that has a cheaper unit waiting, or has been paused. */
export const giveWaySignal = defineSignal<['pause'?]>('giveWay');

/** For a step that calls nodes one by one, and has the answers of some while it waits for the rest. */
export const earlySignal = defineSignal<[{ callId: string; answers: (Submission & { id: string })[] }]>('early');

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

export const detailsQuery = defineQuery<ChangeDetails>(DETAILS_QUERY);
/** Why it starts nothing new, for a call that has had to wait for its turn. */
export const stopQuery = defineQuery<Stop['kind'] | null>('stop');
/** The last thing that it told the ledger, from which a lost ledger is rebuilt. */
export const statementQuery = defineQuery<Message | null>('statement');
