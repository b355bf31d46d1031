import type { GuardReport } from '../../core/site/guard-report.js';
import type { NodeRef } from '../../core/site/node.js';

export type { GuardReport };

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
