// The time at which a job was warned is kept in its AdminComment, since another worker may be the one to requeue it.
import type { SlurmJob } from './parse.js';

export interface Warn {
  /** Such as USR1. */
  signal: string;
  waitMs: number;
}

const NOTES = / ?\[mnme v1: ([\w.-]+) warned at (\d{4}-[\d:.T-]+Z)\]/g;

/** A warning from before the job's present run does not count. */
export function warnedAt({ adminComment, startedAt = 0 }: SlurmJob, operationId: string): number | undefined {
  return [...adminComment.matchAll(NOTES)]
    .flatMap(([, id, time = '']) => (id === operationId ? Date.parse(time) : []))
    .find((time) => time >= startedAt);
}

export function withWarning(job: SlurmJob, operationId: string, now: number): string {
  return `${withoutWarning(job, operationId)} [mnme v1: ${operationId} warned at ${new Date(now).toISOString()}]`.trim();
}

export function withoutWarning({ adminComment }: SlurmJob, operationId: string): string {
  return adminComment.replace(NOTES, (note, id) => (id === operationId ? '' : note)).trim();
}

/** What eviction does next to a job. One that is not running cannot save its work, so it gets no warning. */
export function stepToEvict(
  job: SlurmJob,
  operationId: string,
  warn: Warn | undefined,
  now: number,
): 'warn' | 'requeue' | undefined {
  if (!job.requeueable || job.state === 'COMPLETING') return undefined;
  if (!warn) return 'requeue';
  const warned = warnedAt(job, operationId);
  if (warned === undefined) return job.state === 'RUNNING' ? 'warn' : 'requeue';
  return now >= warned + warn.waitMs ? 'requeue' : undefined;
}
