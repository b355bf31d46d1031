import type { Alert } from '../core/health.js';
import type { NodeRef } from '../core/node.js';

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
}

/**
 * Takes nodes out of service and puts them back. Every call may be repeated, may be given nodes that this guard does
 * not know, and touches only the marks of the operation named. A failure throws one line that an operator can act on.
 */
export interface Guard {
  readonly name: string;
  /** The mark is only an alert, so an operation that skips safeguarding places it too. */
  readonly marksWithoutDraining: boolean;

  guard(operationId: string, nodes: readonly NodeRef[]): Promise<void>;
  /** One report for each node that this guard knows. It changes nothing, and also serves as the health read. */
  status(operationId: string, nodes: readonly NodeRef[]): Promise<GuardReport[]>;
  /** Asks for the users to be forced off. They are gone only when `status` says so. */
  evict(operationId: string, nodes: readonly NodeRef[]): Promise<void>;
  release(operationId: string, nodes: readonly NodeRef[]): Promise<void>;
}
