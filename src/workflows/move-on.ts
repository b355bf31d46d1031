// How a run that an earlier format began gets out of the reach of that format's workers.
import { CancellationScope, setHandler, sleep, workflowInfo } from '@temporalio/workflow';
import { moveOnSignal } from '../app/messages/common.js';
import { TASK_QUEUE } from '../core/names.js';
import { hasFix } from './gates.js';

/**
 * Says whether a worker has asked this run to go on in a new one, on the newest queue. A worker of an earlier format
 * takes the signal and does nothing, so only the gate tells a replay that it was heard.
 */
export function hearMoveOn(): () => boolean {
  let [isHeard, mustMove] = [false, false];
  const hear = async (): Promise<void> => {
    if (isHeard || !hasFix('move-on')) return;
    isHeard = true;
    // This task has had to replay the run, and Temporal refuses to close a run in a task during which an event came.
    await CancellationScope.nonCancellable(() => sleep(1, { summary: 'Move to the newest queue' }));
    mustMove = true;
  };
  setHandler(moveOnSignal, hear, { description: 'Only a worker sends this' });
  return () => mustMove;
}

/**
 * An operation cannot leave its queue, and an earlier worker there would misread what today's activities answer. Such a
 * worker cannot replay a history that has this gate in it, so it leaves every later task to one that can.
 */
export function shutOutEarlierWorkers(): void {
  if (workflowInfo().taskQueue !== TASK_QUEUE) hasFix('shut-out-format-2');
}
