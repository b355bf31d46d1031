// A scheduler that can book and steer, behind the `command` guard. NICo cannot, so without it patient work would only drain.
import { startProgram } from '../../src/sim/program.js';

/** How long a job stays after its tray is booked or marked, and after its start if it ends `soon`. */
const ENDS_MS = { whenWanted: 3000, soon: 20_000 };

type Job = { limitMs: number; ends: string };

export async function startScheduler(count: (what: string) => void) {
  const jobs = new Map<string, { freeAt: Date; leavesAt: number; ends: string }>();
  /** By operation and node. */
  const marks = new Set<string>();
  const bookings = new Map<string, string>();
  const steers = new Set<string>();

  /** Jobs that come back whenever their tray is open, until it has been booked. Other work may get there first. */
  const recurring = new Map<string, Job>();

  function startJob(id: string, { limitMs, ends }: Job) {
    if (ends === 'when wanted') recurring.set(id, { limitMs, ends });
    if ([...marks].some((key) => key.endsWith(` on ${id}`))) return;
    const leavesAt = ends === 'soon' ? Date.now() + ENDS_MS.soon : Infinity;
    jobs.set(id, { freeAt: new Date(Date.now() + limitMs), leavesAt, ends });
  }

  function act(verb: string, operation: string, id: string, from: string) {
    const key = `${operation} on ${id}`;
    if (Date.now() > (jobs.get(id)?.leavesAt ?? Infinity) || verb === 'evict') jobs.delete(id);
    if (verb === 'book' || bookings.has(key)) recurring.delete(id);
    if (verb === 'status' && recurring.has(id) && !jobs.has(id)) startJob(id, recurring.get(id));
    const job = jobs.get(id);
    // A job may also start on a tray that is booked already.
    if (job && job.ends !== 'never' && (verb === 'guard' || verb === 'book' || bookings.has(key)))
      job.leavesAt = Math.min(job.leavesAt, Date.now() + ENDS_MS.whenWanted);
    if (verb === 'book' && !bookings.has(key)) count('tray booked');
    if (verb === 'book') bookings.set(key, from);
    if (verb === 'steer' && !steers.has(key)) count('tray steered');
    if (verb === 'steer') steers.add(key);
    if (verb === 'guard') marks.add(key);
    if (verb === 'release') [marks, bookings, steers].forEach((kept) => kept.delete(key));
    const state = !marks.has(key) ? 'serving' : job ? 'draining' : 'guarded';
    const operations = [...marks].flatMap((mark) => (mark.endsWith(` on ${id}`) ? mark.split(' ')[0] : []));
    return { id, state, operations, blocker: job && 'a job', freeAt: job?.freeAt, booked: bookings.get(key) };
  }

  const program = await startProgram(({ operationId, nodes, from }, verb) => ({
    nodes: nodes.map(({ id }) => act(verb, operationId, id, from)),
  }));

  return {
    guard: { kind: 'command', run: program.run, books: true, steers: true },
    bookings,
    steers,
    startJob,
    endJob: (id: string) => void jobs.delete(id),
    stop: program.close,
  };
}
