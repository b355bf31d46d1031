import * as workflow from '@temporalio/workflow';
import type { RankActivities } from '../activities/rank.js';
import { deadlineOf, runningLatches } from '../core/mesh/rank-state.js';
import * as records from '../core/mesh/record.js';
import type { RankRecord, RankRef, StopOrder } from '../core/mesh/record.js';
import { parseReports } from '../core/mesh/reports.js';
import { formatSeconds } from '../core/mesh/timing.js';
import { clip, markdown, messageOf } from '../core/text.js';

const HISTORY_EVENTS_MAX = 500;
/** After a declined order, so that two clocks that disagree by a hair do not trade orders in a tight loop. */
const ORDER_GAP_MS = 1000;

const reportsSignal = workflow.defineSignal<[unknown]>(records.REPORTS_SIGNAL);
const recordQuery = workflow.defineQuery<RankRecord>(records.RECORD_QUERY);

const { orderGraceStop } = workflow.proxyActivities<RankActivities>({
  startToCloseTimeout: '15s',
  // A rank that is still cut off cannot be told, and does not need to be.
  retry: { maximumAttempts: 3 },
});

/**
 * The supervisor of record for one rank of a mesh. It hears of changes from the rank and from its peers, keeps a
 * durable timer for the grace, and orders the stop when that runs out.
 */
export async function rank(ref: RankRef, carried?: RankRecord): Promise<never> {
  let record = carried ?? records.emptyRecord(ref);
  const keep = (next: RankRecord): void => {
    record = next;
    workflow.setCurrentDetails(describe(record));
  };
  keep(record);
  workflow.setHandler(recordQuery, () => record);
  workflow.setHandler(reportsSignal, (payload) => {
    const reports = parseReports(payload);
    if (reports) keep(reports.reduce(records.withReport, record));
    else keep(records.withEvent(record, Date.now(), 'a malformed signal was dropped'));
  });

  while (!isHistoryLong()) {
    const order = records.nextStopOrder(record);
    const overtaken = (): boolean => !isSame(order, records.nextStopOrder(record)) || isHistoryLong();
    if (!order) await workflow.condition(overtaken);
    else if (await graceRunsOut(order, overtaken)) {
      keep(records.withEvent(record, Date.now(), `the ${order.latch} latch has reached the bound: ordering the stop`));
      const summary = `Order the stop: the ${order.latch} latch has reached the bound`;
      const answer = await orderGraceStop.executeWithOptions({ summary }, [ref, order]).catch(whyUndelivered);
      keep(records.withAnswer(record, order, answer, Date.now()));
      if (records.nextStopOrder(record)) await workflow.sleep(ORDER_GAP_MS, { summary: 'Pause between orders' });
    }
  }
  return workflow.continueAsNew<typeof rank>(ref, record);
}

/** The deadline is a time, not a length, so neither a worker's death nor a new run can move it. */
async function graceRunsOut({ latch, deadline }: StopOrder, overtaken: () => boolean): Promise<boolean> {
  const summary = `Grace of the ${latch} latch, until ${clock(deadline)}`;
  const remainingMs = Math.ceil(deadline - Date.now());
  if (remainingMs > 0) await workflow.condition(overtaken, remainingMs, { summary });
  return !overtaken();
}

function isSame(one?: StopOrder, other?: StopOrder): boolean {
  return one?.generation === other?.generation && one?.latch === other?.latch && one?.deadline === other?.deadline;
}

function isHistoryLong(): boolean {
  const { historyLength, continueAsNewSuggested } = workflow.workflowInfo();
  return historyLength > HISTORY_EVENTS_MAX || continueAsNewSuggested;
}

function whyUndelivered(error: unknown): string {
  if (workflow.isCancellation(error)) throw error;
  return clip(messageOf(error instanceof workflow.ActivityFailure ? error.cause : error), 300);
}

function clock(time: number): string {
  return `${new Date(time).toISOString().slice(0, 19).replace('T', ' ')} UTC`;
}

/** For the Web UI: how the rank is now, then what led to it, newest first. */
function describe(record: RankRecord): string {
  const latches = runningLatches(records.latchesOf(record)).map(([name, latch]) => {
    const bound = `The grace of ${formatSeconds(record.graceMs)} ends at ${clock(deadlineOf(latch, record))}.`;
    return `- **${name} latch**: ${markdown(latch.detail)}. ${bound}`;
  });
  const { recovery, plannedOutage } = record.report ?? {};
  const notes = [
    ...latches,
    ...(recovery && recovery.state !== 'ready' ? [`- **Recovery**: ${markdown(recovery.detail)}.`] : []),
    ...(plannedOutage
      ? [`- **Planned outage** until ${clock(plannedOutage.until)}: ${markdown(plannedOutage.reason)}.`]
      : []),
  ];
  return [
    `Rank ${record.rank} of ${markdown(record.mesh)} is **${markdown(records.conditionOfRecord(record))}**.`,
    ['', ...notes, ''].join('\n'),
    'Latest first:\n',
    ...record.events.toReversed().map(({ at, text }) => `- \`${clock(at)}\` ${markdown(text)}`),
  ].join('\n');
}
