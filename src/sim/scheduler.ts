// A cluster that is always full, behind a `command` guard. Its jobs have real time limits, and end long before them.
import { startProgram, type SimProgram } from './program.js';

const MINUTE_MS = 60_000;
/** How long a short job stays once its tray is closed. */
const LEAVES_MS = 2000;

interface Job {
  tray: string;
  user: { id: string; name: string; startedAt: Date; endsAt: Date };
  isLong: boolean;
  from: number;
  to: number;
}

export interface SimScheduler extends SimProgram {
  /** Puts one job of three days on these trays. It runs until the returned function is called. */
  startTraining(trays: readonly string[]): () => void;
  hadJob(tray: string, at: number): boolean;
}

export async function startScheduler(trays: readonly string[]): Promise<SimScheduler> {
  const jobs = new Map(trays.map((tray) => [tray, [] as Job[]]));
  const marks = new Map<string, Set<string>>();
  let jobCount = 0;
  const runningOn = (tray: string): Job | undefined => jobs.get(tray)?.findLast(({ to }) => to > Date.now());

  function startJob(on: readonly string[], name: string, leftMs: number, isLong = false): Job[] {
    const from = Date.now();
    const user = {
      id: `job ${++jobCount}`,
      name,
      startedAt: new Date(from - 5 * leftMs),
      endsAt: new Date(from + leftMs),
    };
    return on.map((tray) => {
      Object.assign(runningOn(tray) ?? {}, { to: from });
      const job = { tray, user, isLong, from, to: Infinity };
      jobs.get(tray)?.push(job);
      return job;
    });
  }

  function act(verb: string, operation: string, id: string): object {
    const operations = marks.get(id) ?? new Set();
    marks.set(id, operations);
    if (verb === 'guard') operations.add(operation);
    if (verb === 'release') operations.delete(operation);
    const isVacant = Number(runningOn(id)?.user.endsAt ?? 0) < Date.now() + MINUTE_MS;
    if (isVacant && operations.size === 0 && jobs.has(id)) startJob([id], 'evaluation', 10 * MINUTE_MS);

    const job = runningOn(id);
    if (job && operations.size > 0 && (verb === 'evict' || !job.isLong))
      job.to = Math.min(job.to, Date.now() + LEAVES_MS);
    const state = !operations.has(operation) ? 'serving' : job ? 'draining' : 'guarded';
    return { id, state, users: job ? [job.user] : [], operations: [...operations] };
  }

  return {
    ...(await startProgram(({ operationId, nodes }, verb) => ({
      nodes: nodes.map(({ id }) => act(verb, operationId, id)),
    }))),
    startTraining(on) {
      const parts = startJob(on, 'training', 3 * 1440 * MINUTE_MS, true);
      return () => parts.forEach((job) => (job.to = Math.min(job.to, Date.now())));
    },
    hadJob: (tray, at) => jobs.get(tray)?.some(({ from, to }) => from <= at && at < to) ?? false,
  };
}
