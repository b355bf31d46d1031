import pMap from 'p-map';
import { hasOwner } from '../../../core/site/owners.js';
import { siteTime } from '../../clock.js';
import type { Call } from './converge.js';
import { isClosed, ourDrain } from './drain.js';
import type { SlurmJob, SlurmNode } from './parse.js';
import { listsOf } from './slurm.js';
import { stepToEvict, withoutWarning, withWarning, type Warn } from './warning.js';

const JOBS_AT_ONCE = 4;

/** Warns the jobs on these nodes, and requeues those that have had their time. One job's trouble stops no other. */
export async function evictJobs(call: Call, nodes: readonly SlurmNode[], warn?: Warn): Promise<void> {
  const { slurm, owner, checkWanted } = call;
  // Requeued from an open node, a job could start there again. Another operation's drain is not ours to hurry.
  const closed = nodes.filter((node) => isClosed(node) && hasOwner(ourDrain(node)?.owners ?? [owner], owner));
  if (closed.length === 0) return;
  const jobs = jobsOn(closed, await slurm.jobs());
  const now = siteTime();
  const dueFor = (step: string): SlurmJob[] => jobs.filter((job) => stepToEvict(job, owner, warn, now) === step);
  const failures: unknown[] = [];
  const keepFailure = (error: unknown): void => void failures.push(error);

  const warnOne = async (job: SlurmJob, signal: string): Promise<void> => {
    await checkWanted?.();
    // In this order, a crash in between warns twice, and never not at all.
    await slurm
      .signal(job.wholeId, signal)
      .then(() => setComment(call, job, withWarning(job, owner, siteTime())))
      .catch(keepFailure);
  };
  if (warn) await pMap(dueFor('warn'), (job) => warnOne(job, warn.signal), { concurrency: JOBS_AT_ONCE });

  for (const list of listsOf(dueFor('requeue').map(({ wholeId }) => wholeId))) {
    await checkWanted?.();
    // Without `Incomplete`, a job that has just finished would run again.
    await slurm.change(['requeue', 'Incomplete', list]).catch(keepFailure);
  }
  if (failures.length === 0) return forgetWarnings(call, dueFor('requeue'));
  // Slurm also refuses a job that has just ended by itself.
  if (jobsOn(closed, await slurm.jobs()).some((job) => stepToEvict(job, owner, warn, now))) throw failures[0];
}

/** Leaves the jobs' comments as they were found, so that a later eviction warns anew. */
export async function forgetWarnings(call: Call, jobs: readonly SlurmJob[]): Promise<void> {
  const forget = async (job: SlurmJob): Promise<void> => {
    const comment = withoutWarning(job, call.owner);
    if (comment === job.adminComment) return;
    await call.checkWanted?.();
    // It fails if the job has ended, and a note must not keep a node from its release.
    await setComment(call, job, comment).catch(() => {});
  };
  await pMap(jobs, forget, { concurrency: JOBS_AT_ONCE });
}

/** Each job once. A heterogeneous job is stood for by its first part, on whatever nodes that is. */
export function jobsOn(nodes: readonly SlurmNode[], jobs: readonly SlurmJob[]): SlurmJob[] {
  const names = new Set(nodes.map(({ name }) => name));
  const here = jobs.filter((job) => job.nodes.some((name) => names.has(name)));
  const byWholeId = new Map(here.map((job) => [job.wholeId, job]));
  for (const job of jobs)
    if (job.id === `${job.wholeId}+0` && byWholeId.has(job.wholeId)) byWholeId.set(job.wholeId, job);
  return [...byWholeId.values()];
}

function setComment({ slurm }: Call, { id }: SlurmJob, comment: string): Promise<void> {
  return slurm.change(['update', `jobid=${id}`, `admincomment=${comment}`]);
}
