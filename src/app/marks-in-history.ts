// What an operation has out, for when it cannot answer. Its history needs no worker and no replay.
import type { Client } from '@temporalio/client';
import { arrayFromPayloads, defaultPayloadConverter, tsToMs } from '@temporalio/common';
import { workflowIdOf } from '../core/names.js';
import type { OperationRef } from '../core/operation/input.js';
import { nextOpeningReportAt } from '../core/operation/openings.js';
import type { NodeRef } from '../core/site/node.js';
import { openedSignal, type NodesOut } from './messages/operation.js';
import { describeRun, findRun } from './runs.js';

/**
 * The nodes that it has asked the guards to close, and not to release. Only the ledger knows whether they are still its
 * own. Nothing if it has asked for none.
 */
export async function readMarksInHistory(temporal: Client, id: string): Promise<NodesOut | undefined> {
  const run = await findRun(temporal, id);
  if (!run) return undefined;
  // A recovery keeps the marks of the run that it stands in for.
  const earlier = run.workflowId === workflowIdOf(id) ? undefined : await describeRun(temporal, workflowIdOf(id));
  const closed = new Map<string, NodeRef>();
  const openingReports = { count: 0, lastAt: 0 };
  let ref: OperationRef | undefined;

  for (const { workflowId, runId } of earlier ? [earlier, run] : [run]) {
    const { events } = await temporal.workflow.getHandle(workflowId, runId).fetchHistory();
    for (const event of events ?? []) {
      if (event.workflowExecutionSignaledEventAttributes?.signalName === openedSignal.name) {
        openingReports.count++;
        openingReports.lastAt = tsToMs(event.eventTime);
      }
      const { activityType, input } = event.activityTaskScheduledEventAttributes ?? {};
      if (activityType?.name !== 'guardNodes' && activityType?.name !== 'releaseNodes') continue;
      const [caller, nodes, owners] = arrayFromPayloads(defaultPayloadConverter, input?.payloads) as GuardCall;
      ref = caller;
      for (const node of nodes) {
        if (activityType.name === 'guardNodes') closed.set(node.id, node);
        else if (owners?.includes(id)) closed.delete(node.id);
      }
    }
  }
  const nextReportAt = nextOpeningReportAt({ openingReports });
  return ref && { ref, workflowId: run.workflowId, keptClosed: [...closed.values()], beingMarked: [], nextReportAt };
}

type GuardCall = [OperationRef, NodeRef[], owners?: string[]];
