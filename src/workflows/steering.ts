import { condition, makeContinueAsNewFunc, proxyActivities, workflowInfo } from '@temporalio/workflow';
import type { SteeringActivities } from '../activities/steering.js';
import { TASK_QUEUE } from '../core/names.js';
import { HOUR } from '../core/time.js';
import { hearMoveOn } from './move-on.js';

const EVENTS_PER_RUN = 1000;

/** Makes sure that one worker at a time keeps the steers. Each hour begins with a look for stray ones. */
export async function steering(): Promise<never> {
  const { keepSteering } = proxyActivities<SteeringActivities>({
    summary: 'Steer new jobs away from the trays that are next in line',
    startToCloseTimeout: 2 * HOUR,
    heartbeatTimeout: '20s',
    retry: { maximumInterval: '10s' },
  });
  const keep = async (): Promise<void> => {
    while (workflowInfo().historyLength < EVENTS_PER_RUN) await keepSteering(HOUR);
  };
  await Promise.race([keep(), condition(hearMoveOn())]);
  return makeContinueAsNewFunc<typeof steering>({ taskQueue: TASK_QUEUE })();
}
