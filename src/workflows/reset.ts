import { patched, workflowInfo } from '@temporalio/workflow';

/**
 * Whether this run was reset, and has got past the point that it was reset to. Temporal sends it the signals from after
 * that point again, in its first task. `knownRunId` is the run that it believes itself to be.
 *
 * The ids differ from its first event on, while what it replays must go as it did. A patch is off until that is over.
 */
export function isPastReset(knownRunId: string): boolean {
  return knownRunId !== workflowInfo().runId && patched('past-reset');
}
