// Reaching the baseline in Temporal: its Schedule, and the workflow that remembers.
import { ScheduleNotFoundError, type Client } from '@temporalio/client';
import { newBaselineRecord, type BaselineRecord, type News } from '../core/drift/baseline.js';
import { TASK_QUEUE } from '../core/names.js';
import { siteTime } from '../drivers/clock.js';
import { BASELINE_ID, newsSignal, recordQuery } from './messages/baseline.js';
import { describeRun, isRunning } from './runs.js';

export interface BaselineSchedule {
  everyMs: number;
  /** Absent if someone has paused it in Temporal. */
  nextAt?: Date;
  /** Where its surveys run. */
  taskQueue: string;
}

/** Nothing if the site has no baseline. */
export async function readSchedule(temporal: Client): Promise<BaselineSchedule | undefined> {
  try {
    const { spec, state, info, action } = await temporal.schedule.getHandle(BASELINE_ID).describe();
    const nextAt = state.paused ? undefined : info.nextActionTimes[0];
    return { everyMs: spec.intervals?.[0]?.every ?? 0, nextAt, taskQueue: action.taskQueue };
  } catch (error) {
    if (error instanceof ScheduleNotFoundError) return undefined;
    throw error;
  }
}

/** Nothing until the workflow has started, or while it is lost. */
export async function readBaseline(temporal: Client): Promise<BaselineRecord | undefined> {
  if (!isRunning(await describeRun(temporal, BASELINE_ID))) return undefined;
  return temporal.workflow.getHandle(BASELINE_ID).query(recordQuery);
}

/** Starts the workflow if need be, and returns the record with the news in it. */
export async function tellBaseline(temporal: Client, news: News): Promise<BaselineRecord> {
  const known = await describeRun(temporal, BASELINE_ID);
  const handle = await temporal.workflow.signalWithStart('baseline', {
    workflowId: BASELINE_ID,
    taskQueue: TASK_QUEUE,
    args: [newBaselineRecord(siteTime(), known !== undefined)],
    signal: newsSignal,
    signalArgs: [news],
    staticSummary: 'What the baseline remembers: its failures, and whether its repairs are suspended',
  });
  return handle.query(recordQuery);
}
