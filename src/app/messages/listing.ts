// What Temporal's lists show of a workflow, without running it.
import { defineSearchAttributeKey } from '@temporalio/common';
import type { AuditEntry } from '../../core/audit.js';
import { storedBytes } from '../../core/request/request.js';
import type { NodeRef } from '../../core/site/node.js';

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
const ANY_RACK = '_any_';

export interface Memo {
  fingerprint?: string;
  summary?: string;
  audit?: AuditEntry[];
  rules?: number;
}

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
