import { ApplicationFailure, Context } from '@temporalio/activity';
import { RUN_WAS_RESET } from '../app/messages.js';

/** The operation that an activity works for. */
export interface OperationRef {
  id: string;
  run: string;
  /** Held operations that it has taken nodes from. Their marks count as its own. */
  predecessors: string[];
  skipSafeguarding: boolean;
}

/** A reset run replays to some earlier moment and would do again what has been done. Nothing works for it. */
export function refuseIfReset({ run }: OperationRef): void {
  if (Context.current().info.workflowExecution?.runId === run) return;
  throw ApplicationFailure.nonRetryable('this run was reset, so it changes nothing', RUN_WAS_RESET);
}
