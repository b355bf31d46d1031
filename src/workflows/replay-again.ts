// To answer a query, Temporal's SDK may replay a history that ends in a task which is still open, and then keep the run
// in memory. If that task is lost, the run has acted at another time, or in more steps, than history will say, and what
// it sent next could never be replayed. A failure is the only way to have the SDK throw such a run away.
import type { WorkflowInterceptors } from '@temporalio/workflow';
import { REPLAY_AGAIN, WILL_ASK_AGAIN } from '../core/names.js';

export function interceptors(): WorkflowInterceptors {
  /** The length of history at the latest task, if that was only replayed. A completed task has events after it. */
  let replayedTo: number | null | undefined;
  let isInDoubt = false;
  return {
    internals: [
      {
        activate(input, next) {
          const { jobs, isReplaying, historyLength } = input.activation;
          const queries = (jobs ?? []).map(({ queryWorkflow }) => queryWorkflow);
          if (queries.every(Boolean)) {
            isInDoubt ||= historyLength === replayedTo;
            if (isInDoubt && queries.some((query) => query?.headers?.[WILL_ASK_AGAIN])) throw new Error(REPLAY_AGAIN);
          } else {
            // Another program's query was answered, so it is the next task that fails.
            if (isInDoubt && !isReplaying) throw new Error(REPLAY_AGAIN);
            replayedTo = isReplaying ? historyLength : undefined;
          }
          next(input);
        },
      },
    ],
  };
}
