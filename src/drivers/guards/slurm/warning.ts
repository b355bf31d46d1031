// The time at which a job was warned is kept in its AdminComment, since another worker may be the one to requeue it.
import { isOwner } from '../../../core/site/owners.js';
import type { SlurmJob } from './parse.js';

export interface Warn {
  /** Such as USR1. */
  signal: string;
  waitMs: number;
}

const NOTES = / ?\[mnme v1: ([\w@.-]+) warned at (\d{4}-[\d:.T-]+Z)\]/g;

/** A warning from before the job's present run does not count. */
export function warnedAt({ adminComment, startedAt = 0 }: SlurmJob, owner: string): number | undefined {
  return [...adminComment.matchAll(NOTES)]
    .flatMap(([, id, time = '']) => (isOwner(id, owner) ? Date.parse(time) : []))
    .find((time) => time >= startedAt);
}

export function withWarning(job: SlurmJob, owner: string, now: number): string {
  return `${withoutWarning(job, owner)} [mnme v1: ${owner} warned at ${new Date(now).toISOString()}]`.trim();
}

export function withoutWarning({ adminComment }: SlurmJob, owner: string): string {
  return adminComment.replace(NOTES, (note, id) => (isOwner(id, owner) ? '' : note)).trim();
}

/** What eviction does next to a job. One that is not running cannot save its work, so it gets no warning. */
export function stepToEvict(
  job: SlurmJob,
  owner: string,
  warn: Warn | undefined,
  now: number,
): 'warn' | 'requeue' | undefined {
  if (!job.requeueable || job.state === 'COMPLETING') return undefined;
  if (!warn) return 'requeue';
  const warned = warnedAt(job, owner);
  if (warned === undefined) return job.state === 'RUNNING' ? 'warn' : 'requeue';
  return now >= warned + warn.waitMs ? 'requeue' : undefined;
}
