// What a workflow and the worker that runs its steps tell each other.
import type { Sinks } from '@temporalio/workflow';
import type { Phase } from '../../core/operation/record.js';
import type { TrayTime } from '../../core/operation/tray-time.js';

/** The detail of the heartbeat that goes just before a change to hardware. */
export const SENDING = 'sending';
/** The same, where nodes are called one by one: the places, in the activity's list, of those called so far. */
export type SentNodes = number[];

/** The type of the failure with which an activity refuses to work for a run that was reset. */
export const RUN_WAS_RESET = 'RunWasReset';

/** A sink leaves nothing in history, and a worker drops its calls during a replay. */
export interface MetricSinks extends Sinks {
  metrics: { phasesEnded(entered: [Phase, number][], now: number): void; timeSpent(time: TrayTime): void };
}
