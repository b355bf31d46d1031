// Telling people. Nothing here runs in an operation's workflow, so no receiver can delay one or add to its history.
import { condition, makeContinueAsNewFunc, proxyActivities, workflowInfo } from '@temporalio/workflow';
import type { Bookmark, NoticeActivities } from '../activities/notices/index.js';
import { NOTICE_TASK_QUEUE } from '../core/names.js';
import { KEPT_MS, type Notice } from '../core/notices/notice.js';
import { hearMoveOn } from './move-on.js';

const EVENTS_PER_RUN = 1000;

/** Keeps how far the site has been looked through, so that whatever happens while no worker runs is told afterwards. */
export async function notifier(bookmark: Bookmark): Promise<never> {
  const { lookForNews } = proxyActivities<NoticeActivities>({
    summary: 'Look for what people should be told',
    startToCloseTimeout: '2h',
    heartbeatTimeout: '10s',
    retry: { maximumInterval: '10s' },
  });
  const look = async (): Promise<void> => {
    while (workflowInfo().historyLength < EVENTS_PER_RUN) bookmark = await lookForNews(bookmark);
  };
  // A look that is cut short is made again by the next run, and no notice is sent twice.
  await Promise.race([look(), condition(hearMoveOn())]);
  return makeContinueAsNewFunc<typeof notifier>({ taskQueue: NOTICE_TASK_QUEUE })(bookmark);
}

/** One notice for one receiver. Its workflow's id is made of both, so Temporal refuses to send it a second time. */
export async function delivery(receiver: string, notice: Notice): Promise<void> {
  const { deliver } = proxyActivities<NoticeActivities>({
    summary: 'Send the notice',
    startToCloseTimeout: '15s',
    scheduleToCloseTimeout: KEPT_MS,
    retry: { maximumInterval: '1m' },
  });
  await deliver(receiver, notice);
}
