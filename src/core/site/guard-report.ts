import type { Alert } from './health.js';

/** What one guard says of one node. */
export interface GuardReport {
  id: string;
  /**
   * `serving`: new work may land, or the guard cannot tell. `draining`: closed to new work, still in use. `guarded`:
   * closed and idle. A person's cordon closes a node as well as ours does.
   */
  state: 'serving' | 'draining' | 'guarded';
  /** Something of this operation is still on the node. A release is over when this is false. */
  marked: boolean;
  /** Who is using the node, or what else keeps it from being guarded or released: "job 4711". Given in any state. */
  blocker?: string;
  /** Someone else's cordon or drain, which a release leaves in place: "cordoned by someone else". */
  otherMark?: string;
  /** Without mnme's own marks, and without a mere cordon or drain. */
  alerts: Alert[];
  /** Any text that changes when the node's operating system has booted, if the guard can tell. */
  boot?: string;
  /** Every operation that has a mark on the node, if the guard can list them. */
  operations?: string[];
  /** Why the guard has no answer for this node, which then counts as neither guarded nor returned. */
  unanswered?: string;
  /** Why the guard cannot tell which of its nodes this is. Work that impacts it is refused. */
  ambiguity?: string;
}
