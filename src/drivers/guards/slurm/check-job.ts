// A check that is a Slurm job. A drained node runs no job, so the drain is lifted for the moment in which ours starts.
// Meanwhile a reservation keeps the others out, and Slurm refuses to delete that while our job waits or runs in it.
import { userInfo } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { clipDetail } from '../../../core/operation/change-outcome.js';
import type { Note } from '../../../core/site/guarding.js';
import { foldHostList } from '../../../core/site/hostlist.js';
import { MINUTE } from '../../../core/time.js';
import type { CheckJob } from '../guard.js';
import { convergeReservations, type Call } from './converge.js';
import { ourDrain, isClosed, ownersOf } from './drain.js';
import type { SlurmNode, Reservation } from './parse.js';
import { listsOf, type Slurm } from './slurm.js';

const PREFIX = 'mnme_check_';
const START_MS = 45_000;
/** Past this, nodes that are still open were left so by a worker that died, and the watch on the marks closes them. */
const OPEN_MS_MAX = 2 * START_MS;
const POLL_MS = { start: 200, run: 1000 };
const AT_WORK = ['PENDING', 'CONFIGURING', 'RUNNING', 'COMPLETING', 'SUSPENDED'];

type Jobs = Awaited<ReturnType<Slurm['jobsNamed']>>;

/** The trays of one domain. */
export interface JobPlace {
  ids: string[];
  nodes: SlurmNode[];
}

/** The node only looks open, as a check's job is about to start on it. */
export function isOpenForCheck(reservations: readonly Reservation[], now: number): boolean {
  return reservations.some(({ name, start }) => name.startsWith(PREFIX) && now < start + OPEN_MS_MAX);
}

/** Why no job of ours may run on the node, if none may. `adopted` is the reason of a drain that a remedy has taken over. */
export function whyNoJob(node: SlurmNode, adopted?: string): string | undefined {
  const drain = ourDrain(node);
  const theirs = drain ? (drain.fault ?? drain.wasDown) : isClosed(node) ? node.reason : undefined;
  if (theirs === undefined || (drain && theirs === adopted)) return undefined;
  return `its job cannot run, as someone else has taken the node out: ${theirs}`;
}

/** `close` drains the nodes again. Resolves to the trays whose job did not complete. */
export async function runCheckJobs(
  call: Call,
  places: readonly JobPlace[],
  { script, cwd, timeoutMs }: CheckJob,
  close: () => Promise<void>,
  signal: AbortSignal,
): Promise<Note[]> {
  const { slurm } = call;
  const name = `${PREFIX}${call.owner}`;
  const nodes = places.flatMap((place) => place.nodes);
  const ids: string[] = [];
  const ownJobs = async (): Promise<Jobs> => (await slurm.jobsNamed(name)).filter(({ id }) => ids.includes(id));

  async function waitForStart(): Promise<void> {
    for (
      const until = performance.now() + START_MS;
      performance.now() < until;
      await sleep(POLL_MS.start, undefined, { signal })
    ) {
      const jobs = await ownJobs();
      if (!jobs.some(({ state }) => state === 'PENDING' || state === 'CONFIGURING')) return;
      const isPending = (at: number): boolean => jobs.some(({ id, state }) => id === ids[at] && state === 'PENDING');
      const waiting = places.flatMap((place, at) => (isPending(at) ? place.nodes : []));
      if (waiting.length > 0) await open(slurm, closedAgain(waiting, await slurm.nodes()));
    }
  }

  async function waitForEnd(): Promise<Jobs> {
    for (const until = performance.now() + timeoutMs; ; await sleep(POLL_MS.run, undefined, { signal })) {
      const jobs = await ownJobs();
      if (performance.now() >= until || !jobs.some(({ state }) => state !== 'PENDING' && AT_WORK.includes(state)))
        return jobs;
    }
  }

  try {
    const scope = [`nodes=${namesOf(nodes)}`, `users=${userInfo().username}`, 'flags=maint,ignore_jobs'];
    await slurm.change(['create', `reservationname=${name}`, 'starttime=now', 'duration=unlimited', ...scope]);
    for (const place of places) {
      const where = [`--reservation=${name}`, `--nodelist=${namesOf(place.nodes)}`, `--nodes=${place.nodes.length}`];
      const how = ['--exclusive', '--no-requeue', `--time=${Math.ceil(timeoutMs / MINUTE)}`, `--chdir=${cwd ?? '/'}`];
      ids.push(await slurm.submit([`--job-name=${name}`, ...where, ...how, script]));
    }
    signal.throwIfAborted();
    await open(slurm, nodes);
    await waitForStart();
    await close();
    const jobs = await waitForEnd();
    return places.flatMap((place, at) => {
      const { state = 'LOST', reason = '' } = jobs.find(({ id }) => id === ids[at]) ?? {};
      const how =
        state === 'PENDING'
          ? `did not start (${reason})`
          : AT_WORK.includes(state)
            ? 'did not end in time'
            : `ended as ${state}`;
      return state === 'COMPLETED'
        ? []
        : place.ids.map((id) => ({ id, note: clipDetail(`its job ${ids[at]} ${how}`) }));
    });
  } finally {
    // The drain comes first, as it outlives the reservation.
    await close();
    await endCheck(call);
  }
}

/** The watch on the marks may act on a look from before the opening. Anyone else's drain stays. */
function closedAgain(opened: readonly SlurmNode[], now: readonly SlurmNode[]): SlurmNode[] {
  const ownersBefore = new Map(opened.map((node) => [node.name, ownersOf(node)]));
  return now.filter((node) => {
    const known = ownersBefore.get(node.name);
    return known && isClosed(node) && !whyNoJob(node) && ownersOf(node).every((owner) => known.includes(owner));
  });
}

async function open(slurm: Slurm, nodes: readonly SlurmNode[]): Promise<void> {
  const [down, closed] = [
    nodes.filter(({ states }) => states.has('DOWN') || states.has('FAIL')),
    nodes.filter(isClosed),
  ];
  // Unlike resume, undrain does not make Slurm wait to hear from the node again.
  for (const [state, some] of [
    ['resume', down],
    ['undrain', closed.filter((node) => !down.includes(node))],
  ] as const)
    for (const list of listsOf(some.map(({ name }) => name)))
      await slurm.change(['update', `nodename=${list}`, `state=${state}`]);
}

/** Removes the owner's jobs and their reservation, if it has one on any of these nodes. Without them, on any at all. */
export async function endCheck(call: Call, nodes?: ReadonlySet<string>): Promise<void> {
  const { slurm } = call;
  const name = `${PREFIX}${call.owner}`;
  const isOurs = (one: Reservation): boolean =>
    one.name === name && (!nodes || one.nodes.some((node) => nodes.has(node)));
  if (!(await slurm.reservations()).some(isOurs)) return;
  for (const until = performance.now() + START_MS; performance.now() < until; await sleep(POLL_MS.start)) {
    const left = (await slurm.jobsNamed(name)).filter(({ state }) => AT_WORK.includes(state));
    if (left.length === 0) break;
    await slurm.cancel(left.map(({ id }) => id)).catch(() => undefined);
  }
  await convergeReservations(call, (all) => ({
    command: all.some(isOurs) ? ['delete', `reservationname=${name}`] : undefined,
  }));
}

function namesOf(nodes: readonly SlurmNode[]): string {
  return foldHostList(nodes.map(({ name }) => name)).join();
}
