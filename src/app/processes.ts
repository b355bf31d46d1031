// Temporal lists who has lately polled a task queue, each by an identity of its choice and with the time by Temporal's
// clock. So a poll of a queue that never has a task shows a process to the others, and tells it the time. That needs
// no worker, stores nothing, and ends by itself when the process dies.
import type { Client } from '@temporalio/client';
import { tsToMs } from '@temporalio/common';
import proto from '@temporalio/proto';
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import { reportSchema, type ProcessReport } from '../core/site/processes.js';
import { clip } from '../core/text.js';
import { siteTime, setClock } from '../drivers/clock.js';

const { TaskQueueKind, TaskQueueType } = proto.temporal.api.enums.v1;

export const REPORT_MS = 10_000;
/** A process that has been silent for this long is taken for dead. */
const SILENCE_MS = 3 * REPORT_MS;
const ANSWER_MS = 20_000;
/** Temporal's limit. */
const IDENTITY_BYTES = 1000;

/** A sticky queue has one partition, so one call lists all who poll it. */
const queueOf = (name: string): proto.temporal.api.taskqueue.v1.ITaskQueue => ({
  name,
  kind: TaskQueueKind.TASK_QUEUE_KIND_STICKY,
});
const [CLOCK_QUEUE, REPORT_QUEUE] = ['mnme-clock', 'mnme-processes'];

async function listPollers(temporal: Client, queue: string): Promise<Map<string, number>> {
  const { pollers } = await temporal.workflowService.describeTaskQueue({
    namespace: temporal.options.namespace,
    taskQueue: queueOf(queue),
    taskQueueType: TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
  });
  return new Map(pollers.map(({ identity, lastAccessTime }) => [identity ?? '', tsToMs(lastAccessTime)]));
}

/** Polls until Temporal lists the poll as later than `after`, and returns the time that it gives it. */
async function pollAs(temporal: Client, queue: string, identity: string, after = 0): Promise<number> {
  const request = { namespace: temporal.options.namespace, taskQueue: queueOf(queue), identity };
  const ending = new AbortController();
  let failure: unknown;
  // Temporal complains of a poll with a short deadline.
  temporal
    .withAbortSignal(ending.signal, () =>
      temporal.withDeadline(Date.now() + 3 * ANSWER_MS, () => temporal.workflowService.pollWorkflowTaskQueue(request)),
    )
    .catch((error: unknown) => (failure = error));
  try {
    for (let restMs = 5; restMs < ANSWER_MS && !failure; restMs *= 2) {
      await sleep(restMs);
      const at = (await temporal.withDeadline(Date.now() + ANSWER_MS, () => listPollers(temporal, queue))).get(
        identity,
      );
      if (at !== undefined && at > after) return at;
    }
    throw new Error(`Temporal does not list a poll of the task queue ${queue}`, { cause: failure });
  } finally {
    ending.abort();
  }
}

/** Sets this process's `siteTime` by Temporal's clock. */
export async function readClock(temporal: Client): Promise<void> {
  const from = performance.now();
  const at = await pollAs(temporal, CLOCK_QUEUE, randomUUID());
  // Temporal's time is cut to whole milliseconds.
  setClock({ at, from: from - 1, to: performance.now() });
}

/** A process's earlier reports stay listed for some minutes, so each has a number. One with no report has stopped. */
const entrySchema = z.object({ id: z.string(), number: z.int(), report: reportSchema.optional() });
type Entry = z.infer<typeof entrySchema>;

/** Returns how to show a report to the others or, with none, to say that this process has stopped. */
export function createReporter(temporal: Client): (report?: ProcessReport) => Promise<void> {
  const id = randomUUID().slice(0, 8);
  let last = { text: '', number: 0, at: 0 };
  return async (report) => {
    const text = JSON.stringify(report ?? null);
    if (text !== last.text) last = { text, number: last.number + 1, at: 0 };
    // A little earlier, in case Temporal's clock has been set back.
    const after = Math.min(last.at, siteTime() - REPORT_MS / 2);
    last.at = await pollAs(temporal, REPORT_QUEUE, identityOf({ id, number: last.number, report }), after);
  };
}

function identityOf({ report, ...entry }: Entry): string {
  for (let length = 400; ; length = Math.floor(length * 0.8)) {
    const cut = (text: string | undefined): string | undefined => text && clip(text, Math.max(1, length));
    const shortened = report && { ...report, pending: cut(report.pending), broken: cut(report.broken) };
    const identity = JSON.stringify({ ...entry, report: shortened });
    if (Buffer.byteLength(identity) <= IDENTITY_BYTES || length === 0) return identity;
  }
}

/** The latest reports of the running processes, or of those that have reported since a time. */
export async function readReports(temporal: Client, since = 0): Promise<ProcessReport[]> {
  const entries = [...(await listPollers(temporal, REPORT_QUEUE))].flatMap(([identity, at]) => {
    const entry = at > Math.max(since, siteTime() - SILENCE_MS) && parseEntry(identity);
    return entry ? [entry] : [];
  });
  const latest = new Map(entries.sort((a, b) => a.number - b.number).map(({ id, report }) => [id, report]));
  return [...latest.values()].flatMap((report) => report ?? []).sort((a, b) => a.name.localeCompare(b.name));
}

/** Anyone with access to Temporal can poll under any identity. */
function parseEntry(identity: string): Entry | undefined {
  try {
    return entrySchema.parse(JSON.parse(identity));
  } catch {
    return undefined;
  }
}
