// The workflows that run for as long as the site does. Each is started again if it is ever terminated.
import type { Client } from '@temporalio/client';
import type { Bookmark } from '../activities/notices/index.js';
import { REMEDIATION_ID } from '../app/messages/remediation.js';
import { describeRun, isRunning, type Run } from '../app/runs.js';
import { POLLS_PER_LOOK } from '../core/drain/patience.js';
import { NOTIFIER_ID, NOTICE_TASK_QUEUE, TASK_QUEUE } from '../core/names.js';
import { STEERING_ID } from '../core/site/owners.js';
import { messageOf } from '../core/text.js';
import { MINUTE } from '../core/time.js';
import { siteTime } from '../drivers/clock.js';
import { log } from '../drivers/log.js';

/** Returns how to stop. */
export function keepNotifier(temporal: Client): Promise<() => void> {
  return keepRunning(temporal, NOTIFIER_ID, MINUTE, (lost) => ({
    taskQueue: NOTICE_TASK_QUEUE,
    // A first one tells nothing of work that has ended. A successor goes over what the lost run covered.
    args: [{ since: lost?.startTime.getTime() ?? siteTime(), meshes: {} } satisfies Bookmark],
    staticSummary: 'Looks for what people should be told',
  }));
}

export function keepSteering(temporal: Client, pollMs: number): Promise<() => void> {
  return keepRunning(temporal, STEERING_ID, Math.min(MINUTE, POLLS_PER_LOOK * pollMs), () => ({
    taskQueue: TASK_QUEUE,
    staticSummary: 'Steers new jobs away from the trays that patient work wants next',
  }));
}

export function keepRemediation(temporal: Client, pollMs: number, isWanted: () => boolean): Promise<() => void> {
  const options = { taskQueue: TASK_QUEUE, staticSummary: 'Looks for faulty nodes, and starts their remedies' };
  return keepRunning(temporal, REMEDIATION_ID, Math.min(MINUTE, POLLS_PER_LOOK * pollMs), () => options, isWanted);
}

/** The workflow's type is also its id. */
async function keepRunning(
  temporal: Client,
  name: string,
  checkMs: number,
  optionsAfter: (lost: Run | undefined) => { taskQueue: string; staticSummary: string; args?: unknown[] },
  isWanted = (): boolean => true,
): Promise<() => void> {
  async function start(): Promise<void> {
    if (!isWanted()) return;
    const known = await describeRun(temporal, name);
    if (isRunning(known)) return;
    await temporal.workflow.start(name, {
      workflowId: name,
      workflowIdConflictPolicy: 'USE_EXISTING',
      ...optionsAfter(known),
    });
  }

  await start();
  const check = (): void => {
    temporal
      .withDeadline(Date.now() + 10_000, start)
      .catch((error: unknown) => log.warn(`cannot check the workflow ${name}: ${messageOf(error)}`));
  };
  const timer = setInterval(check, checkMs);
  return () => clearInterval(timer);
}
