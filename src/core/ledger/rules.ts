import { FIRST_TASK_QUEUE, TASK_QUEUE } from '../names.js';

/**
 * A ledger's decisions never change within a run, or its history would replay to another state than it had. A changed
 * rule asks for a higher number, which a site takes on between two runs.
 *
 * 1. Release 0.1.0.
 * 2. No worker of 0.1.0 can run the ledger or its activities, so none can recover an operation that it would misread.
 */
export const NEWEST_RULES = 2;

export function activityQueueFor(rules: number): string {
  return rules > 1 ? TASK_QUEUE : FIRST_TASK_QUEUE;
}
