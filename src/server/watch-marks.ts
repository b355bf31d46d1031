// Other tools resume and uncordon nodes. This watch runs in every worker and outside any workflow, so that it covers an
// operation in any state, of any release, for weeks, and adds nothing to a history until there is something to say.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '@temporalio/client';
import pMap from 'p-map';
import { createAttempts } from '../app/attempts.js';
import type { Drivers } from '../app/drivers.js';
import { findNodesOut, guardsFor, restoreMarks } from '../app/marks.js';
import { OPERATION_TYPES, STATE_KEY } from '../app/messages/listing.js';
import type { NodesOut } from '../app/messages/operation.js';
import { listAll } from '../app/runs.js';
import { askGuards, NO_OPERATION } from '../app/site-reads.js';
import { operationIdOf } from '../core/names.js';
import { openingsIn, toGuardAgain, type GuardAnswer } from '../core/site/guarding.js';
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
  const roundMs = Math.max(pollMs, ROUND_MS_MIN);
  const attempts = createAttempts(drivers.temporal, ANSWER_MS);
  const signal = attempts.stopped;
  const complain = (error: unknown): void => {
    if (!signal.aborted) log.warn(`cannot watch the marks: ${messageOf(error)}`);
  };
  const attempt = <T>(work: () => Promise<T>): Promise<T | void> => attempts.make(work).catch(complain);

  /** An operation that is slow to answer is left to finish by itself, so that it delays the watch on no other. */
  async function forEach(operations: readonly Watched[], work: (one: Watched) => Promise<unknown>): Promise<void> {
    const free = operations.filter(({ isBusy }) => !isBusy);
    for (const one of free) one.isBusy = true;
    const done = pMap(free, (one) => attempt(() => work(one)).finally(() => (one.isBusy = false)), AT_ONCE);
    await Promise.race([done, sleep(roundMs, undefined, { ref: false })]);
  }

  let watched = new Map<string, Watched>();
  async function makeRound(): Promise<void> {
    const ids = (await attempt(() => listStarted(drivers.temporal))) ?? watched.keys();
    watched = new Map([...ids].map((id) => [id, watched.get(id) ?? { id, rounds: 0, isBusy: false }]));
    const all = [...watched.values()];
    // Most operations are asked first in their second round, and a quick one never.
    const due = all.filter(
      ({ rounds, out }) => rounds > 0 && (!out?.keptClosed.length || rounds % ROUNDS_REMEMBERED === 0),
    );
    for (const one of all) one.rounds++;
    await forEach(due, async (one) => (one.out = await findNodesOut(drivers.temporal, one.id)));
    const suspects = await findSuspects(
      drivers,
      all.flatMap(({ out }) => out ?? []),
    );
    await forEach(
      suspects.flatMap((id) => watched.get(id) ?? []),
      ({ id }) => restoreMarks(drivers, id),
    );
  }

  async function keepWatch(): Promise<never> {
    for (let tookMs = 0; ;) {
      // On a large site a round takes long, and the guards must not be read without rest.
      await sleep(Math.max(roundMs, tookMs), undefined, { signal, ref: false });
      const startedAt = performance.now();
      await makeRound().catch(complain);
      tookMs = performance.now() - startedAt;
    }
  }

  keepWatch().catch(complain);
  return attempts.stop;
}

interface Watched {
  id: string;
  rounds: number;
  isBusy: boolean;
  out?: NodesOut;
}

async function listStarted(temporal: Client): Promise<Set<string>> {
  const query = `${OPERATION_TYPES} AND ExecutionStatus = 'Running' AND ${STATE_KEY.name} IN ('In Progress', 'Held')`;
  return new Set((await listAll(temporal, query)).map(({ workflowId }) => operationIdOf(workflowId)));
}

/** The operations with a node that looks open or needs care. A guard that lists whose marks a node has is asked once for them all. */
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
    const found = (await Promise.all(answers)).flat();
    return openingsIn(keptClosed, found).length + toGuardAgain(keptClosed, found).length > 0;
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
