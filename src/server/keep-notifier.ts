import type { Client } from '@temporalio/client';
import { describeRun, isRunning } from '../app/runs.js';
import { NOTICE_TASK_QUEUE, NOTIFIER_ID } from '../core/names.js';
import { messageOf } from '../core/text.js';
import { siteTime } from '../drivers/clock.js';
import { log } from '../drivers/log.js';
import type { notifier } from '../workflows/notifier.js';

const CHECK_MS = 60_000;

/** Starts the notifier, and again if it is ever terminated. Returns how to stop. */
export async function keepNotifier(temporal: Client): Promise<() => void> {
  async function start(): Promise<void> {
    const known = await describeRun(temporal, NOTIFIER_ID);
    if (isRunning(known)) return;
    await temporal.workflow.start<typeof notifier>('notifier', {
      workflowId: NOTIFIER_ID,
      workflowIdConflictPolicy: 'USE_EXISTING',
      taskQueue: NOTICE_TASK_QUEUE,
      // A first one tells nothing of work that has ended. A successor goes over what the lost run covered.
      args: [{ since: known?.startTime.getTime() ?? siteTime(), meshes: {} }],
      staticSummary: 'Looks for what people should be told',
    });
  }

  await start();
  const check = (): void => {
    temporal
      .withDeadline(Date.now() + 10_000, start)
      .catch((error: unknown) => log.warn(`cannot check the notifier: ${messageOf(error)}`));
  };
  const timer = setInterval(check, CHECK_MS);
  return () => clearInterval(timer);
}
