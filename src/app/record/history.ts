import type { Client } from '@temporalio/client';
import { tsToMs } from '@temporalio/common';
import type { Run } from '../runs.js';

export interface HistoryEvent {
  id: number;
  at: number;
  isTaskCompleted: boolean;
}

/** The latest event of a run that passes the test. The start of a workflow task may be taken back, so it is passed over. */
export async function findLastEvent(
  { workflowService, options: { namespace } }: Client,
  { workflowId, runId }: Pick<Run, 'workflowId' | 'runId'>,
  test: (event: HistoryEvent) => boolean = () => true,
): Promise<HistoryEvent | undefined> {
  let nextPageToken: Uint8Array | undefined;
  do {
    const page = await workflowService.getWorkflowExecutionHistoryReverse({
      namespace,
      execution: { workflowId, runId },
      maximumPageSize: nextPageToken ? 200 : 10,
      nextPageToken,
    });
    for (const raw of page.history?.events ?? []) {
      if (raw.workflowTaskScheduledEventAttributes || raw.workflowTaskStartedEventAttributes) continue;
      const isTaskCompleted = Boolean(raw.workflowTaskCompletedEventAttributes);
      const event = { id: Number(raw.eventId), at: tsToMs(raw.eventTime), isTaskCompleted };
      if (test(event)) return event;
    }
    ({ nextPageToken } = page);
  } while (nextPageToken.length > 0);
  return undefined;
}
