// Other tools resume and uncordon nodes. This watch runs in every worker and outside any workflow, so that it covers an
// operation in any state, of any release, for weeks, and adds nothing to a history until there is something to say.
import type { Client } from '@temporalio/client';
import { setTimeout as sleep } from 'node:timers/promises';
import pMap from 'p-map';
import type { Drivers } from '../app/drivers.js';
import { guardsFor, readNodesOut, restoreMarks } from '../app/marks.js';
import { OPERATION_TYPES, STATE_KEY, type NodesOut } from '../app/messages.js';
import { listAll } from '../app/runs.js';
import { askGuards, NO_OPERATION } from '../app/site-reads.js';
import { operationIdOf } from '../core/names.js';
import { openingsIn, type GuardAnswer } from '../core/site/guarding.js';
import type { NodeRef } from '../core/site/node.js';
import { messageOf } from '../core/text.js';
import { log } from '../drivers/log.js';

const ROUND_MS_MIN = 500;
/** An operation's list of nodes is read again after this many rounds, and whenever one of them looks open. */
const ROUNDS_REMEMBERED = 3;
const ANSWER_MS = 60_000;
const AT_ONCE = { concurrency: 8 };

/** Returns how to stop. */
export function watchMarks(drivers: Drivers, pollMs: number): () => void {
  const stopping = new AbortController();
  const { signal } = stopping;
  const complain = (error: unknown): void => {
    if (!signal.aborted) log.warn(`cannot watch the marks: ${messageOf(error)}`);
  };
  // The SDK never removes its listeners from a signal, so each attempt has one of its own.
  const underWay = new Set<AbortController>();
  async function attempt<T>(work: () => Promise<T>): Promise<T | void> {
    const own = new AbortController();
    const { temporal } = drivers;
    if (signal.aborted) return undefined;
    underWay.add(own);
    return temporal
      .withAbortSignal(own.signal, () => temporal.withDeadline(Date.now() + ANSWER_MS, work))
      .catch(complain)
      .finally(() => underWay.delete(own));
  }

  async function keepWatch(): Promise<never> {
    let known = new Map<string, Sighting>();
    for (let tookMs = 0; ;) {
      // On a large site a round takes long, and the guards must not be read without rest.
      await sleep(Math.max(pollMs, ROUND_MS_MIN, tookMs), undefined, { signal, ref: false });
      const startedAt = performance.now();
      const look = async (id: string): Promise<[string, Sighting]> => {
        // Most operations are asked first in their second round, and a quick one never.
        const { rounds = 0, out } = known.get(id) ?? {};
        const isDue = rounds > 0 && (!out?.keptClosed.length || rounds % ROUNDS_REMEMBERED === 0);
        const fresh = isDue ? await attempt(() => readNodesOut(drivers.temporal, id)) : undefined;
        return [id, { rounds: rounds + 1, out: fresh ?? out }];
      };
      known = new Map(await pMap((await attempt(() => listStarted(drivers.temporal))) ?? [], look, AT_ONCE));
      const suspects = await findSuspects(
        drivers,
        [...known.values()].flatMap(({ out }) => out ?? []),
      );
      await pMap(suspects, (id) => attempt(() => restoreMarks(drivers, id)), AT_ONCE);
      tookMs = performance.now() - startedAt;
    }
  }

  keepWatch().catch(complain);
  return () => [stopping, ...underWay].forEach((controller) => controller.abort());
}

interface Sighting {
  rounds: number;
  out?: NodesOut;
}

async function listStarted(temporal: Client): Promise<Set<string>> {
  const query = `${OPERATION_TYPES} AND ExecutionStatus = 'Running' AND ${STATE_KEY.name} IN ('In Progress', 'Held')`;
  return new Set((await listAll(temporal, query)).map(({ workflowId }) => operationIdOf(workflowId)));
}

/** The operations with a node that looks open. A guard that lists whose marks a node has is asked once for them all. */
async function findSuspects(drivers: Drivers, operations: readonly NodesOut[]): Promise<string[]> {
  const everyNode = [
    ...new Map(operations.flatMap(({ keptClosed }) => keptClosed.map((node) => [node.id, node] as const))).values(),
  ];
  if (everyNode.length === 0) return [];
  const overview = await askGuards(drivers.guards, NO_OPERATION, everyNode);

  const isSuspect = async ({ ref, keptClosed }: NodesOut): Promise<boolean> => {
    const answers = guardsFor(drivers, ref).map(async (guard) => {
      const listed = asSeenBy(ref.id, keptClosed, overview[drivers.guards.indexOf(guard)]);
      return listed ? [listed] : askGuards([guard], ref.id, keptClosed);
    });
    return openingsIn(keptClosed, (await Promise.all(answers)).flat()).length > 0;
  };
  const verdicts = await pMap(operations, isSuspect, AT_ONCE);
  return operations.filter((_, at) => verdicts[at]).map(({ ref }) => ref.id);
}

/** The answer that the guard would give this operation, if its list of marks tells. */
function asSeenBy(
  operationId: string,
  nodes: readonly NodeRef[],
  answer: GuardAnswer | undefined,
): GuardAnswer | undefined {
  if (!answer || 'error' in answer) return answer;
  const reports = nodes.flatMap(({ id }) => answer.reports.get(id) ?? []);
  if (reports.some(({ operations }) => !operations)) return undefined;
  const own = reports.map((report) => ({ ...report, marked: report.operations?.includes(operationId) ?? false }));
  return { guard: answer.guard, reports: new Map(own.map((report) => [report.id, report])) };
}
