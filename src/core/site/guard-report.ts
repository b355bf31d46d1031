import type { Alert } from './health.js';

/** A job, pod or tenant on a node. Times are in milliseconds since the epoch. */
export interface NodeUser {
  /** The same on every node that it uses: "job 4711", "pod default/train". */
  id: string;
  name?: string;
  owner?: string;
  startedAt?: number;
  /** When it must have left, if it has a limit. */
  endsAt?: number;
  /** On this node. */
  gpus?: number;
  /** Whether eviction would have it start again elsewhere, destroy it for good, or leave it running. */
  onEviction?: 'restarted' | 'lost' | 'spared';
}

/** What one guard says of one node. Times are in milliseconds since the epoch. */
export interface GuardReport {
  id: string;
  /**
   * `serving`: new work may land, or the guard cannot tell. `draining`: closed to new work, still in use. `guarded`:
   * closed and idle. A person's cordon closes a node as well as ours does.
   */
  state: 'serving' | 'draining' | 'guarded';
  /** This operation's drain, cordon or alert is on the node. A release is over when neither that nor a booking is. */
  marked: boolean;
  /** The start of this operation's booking of the node. A `command` guard that books need not report it. */
  booked?: number;
  /** Who is using the node, or what else keeps it from being guarded or released: "job 4711". Given in any state. */
  blocker?: string;
  /**
   * The users that will stay longest, those with no limit first. The list is cut short, and the two times are not.
   * Empty means that there is nobody to wait for, whatever the blocker. Absent means that the guard cannot list them.
   */
  users?: NodeUser[];
  /** When all its present users must have left. It may be past, and is absent if one of them has no limit. */
  freeAt?: number;
  /** When the earliest of its present users started. */
  busySince?: number;
  /** `guard` has more to do here although the mark is in place, such as a pod to evict at once. Call it again. */
  guardAgain?: boolean;
  /** Someone else's cordon or drain, which a release leaves in place: "cordoned by someone else". */
  otherMark?: string;
  /** The words with which someone else has drained it, or set it down. */
  drainReason?: string;
  /** Without mnme's own marks, and without a mere cordon or drain. */
  alerts: Alert[];
  /** How many GPUs the scheduler knows it to have. */
  gpus?: number;
  /** Any text that changes when the node's operating system has booted, if the guard can tell. */
  boot?: string;
  /** Its scheduler boots it before giving it work, so there is no boot to wait for. */
  isAsleep?: boolean;
  /** Every operation that has a mark or a booking on the node, if the guard can list them. See owners.ts. */
  operations?: string[];
  /** Those of them that are another namespace's, or that this one has never heard of. */
  strangers?: string[];
  /** Why the guard has no answer for this node, which then counts as neither guarded nor returned. */
  unanswered?: string;
  /** Why the guard cannot tell which of its nodes this is. Work that impacts it is refused. */
  ambiguity?: string;
}
