// What people are told. These have nothing to do with the ledger's notices to operations.
import type { NodeRef } from '../site/node.js';
import { DAY } from '../time.js';

export const NEEDS_A_PERSON = ['held', 'failed', 'paused', 'overdue', 'drift', 'mesh'] as const;
export const NOTICE_TYPES = [...NEEDS_A_PERSON, 'booked', 'draining', 'evicted', 'ready', 'completed'] as const;
export type NoticeType = (typeof NOTICE_TYPES)[number];

export interface Notice {
  /** The same each time that this event is seen, and for no other event. */
  key: string;
  type: NoticeType;
  subject: 'operation' | 'rollout' | 'site' | 'mesh';
  /** Of the operation or rollout. */
  id?: string;
  summary: string;
  reason: string;
  nodes: Pick<NodeRef, 'id' | 'hostname'>[];
  /** The next command. */
  command: string;
  at: number;
  /** Who is on the nodes, or was forced off them. */
  users?: string[];
  /** When a booking begins, or a grace ends. */
  until?: number;
  /** A booking for a start time has been removed, and its work has not begun. */
  calledOff?: boolean;
}

/** A receiver that is down, or a site with no worker, loses nothing for this long. */
export const KEPT_MS = 3 * DAY;
