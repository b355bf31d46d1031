// To answer a query, Temporal's SDK may replay a history that ends in a task which another worker has started, and then
// keep the run in memory. If that task times out, the run has seen its events in two steps where history has one. What
// it did next could never be replayed, so it is thrown away first: failing one task makes Temporal replay it afresh.
import type { WorkflowInterceptors } from '@temporalio/workflow';
import { REPLAY_AGAIN } from '../app/messages.js';

/** A task that times out is followed by the next within seconds. After a longer rest, the last one had completed. */
const IN_DOUBT_SECONDS = 120;

export function interceptors(): WorkflowInterceptors {
  /** When the latest task began, as long as every task has only been replayed. */
  let replayedAt: number | undefined;
  let wasJustQueried = false;
  let isInDoubt = false;
  return {
    internals: [
      {
        activate(input, next) {
          const { jobs, isReplaying, timestamp } = input.activation;
          const isQuery = jobs?.every(({ queryWorkflow }) => queryWorkflow) ?? true;
          if (!isQuery) {
            const at = Number(timestamp?.seconds);
            isInDoubt ||= wasJustQueried && replayedAt !== undefined && at - replayedAt < IN_DOUBT_SECONDS;
            if (isInDoubt && !isReplaying) throw new Error(REPLAY_AGAIN);
            replayedAt = isReplaying ? at : undefined;
          }
          wasJustQueried = isQuery;
          next(input);
        },
      },
    ],
  };
}
