import { randomUUID } from 'node:crypto';
import { JobStatus, type JobError } from '../gen/rms/rack_manager.js';

export interface JobLimits {
  /** Final jobs count until they expire. */
  maxJobs: number;
  jobTtlMs: number;
}

export type Ending =
  | { status: 'completed' | 'already_up_to_date'; activated?: boolean }
  | { error: string; code: JobError; phase: string };

export interface Target {
  rackId: string;
  nodeId: string;
}

/** The jobs and locks of one RMS process. They live only in its memory. */
export class JobTable {
  stopping = false;
  readonly #jobs = new Map<string, JobStatus>();
  readonly #locks = new Map<string, JobStatus>();
  readonly #locked = new Map<string, string[]>();
  /** Oldest first. */
  readonly #expiries = new Map<string, number>();

  constructor(private readonly limits: JobLimits) {}

  get(id: string): JobStatus | undefined {
    this.#sweep();
    return this.#jobs.get(id);
  }

  /** Why no job can be added now. */
  closed(): string | undefined {
    this.#sweep();
    if (this.stopping) return 'the server is shutting down';
    return this.#jobs.size >= this.limits.maxJobs ? 'the job tracker is at capacity' : undefined;
  }

  /** Why this node cannot be given a job now. */
  busy(target: Target): string | undefined {
    const holder = this.#locks.get(keyOf(target));
    if (!holder) return undefined;
    return holder.nodeId === target.nodeId
      ? `job already in progress for rack ${target.rackId} node ${target.nodeId} (job_id ${holder.jobId})`
      : `mutation scope switch:${target.nodeId} is occupied (owner_id ${randomUUID()})`;
  }

  /** The job is named for the first of the nodes that it locks. A parent locks none. */
  open(targets: readonly Target[], parent?: JobStatus): JobStatus {
    const job = JobStatus.fromPartial({
      jobId: randomUUID(),
      parentJobId: parent?.jobId,
      executionState: 'JOB_EXECUTION_STATE_RUNNING',
      stateDescription: 'running',
      rackId: targets[0]?.rackId ?? '',
      nodeId: targets[0]?.nodeId ?? '',
    });
    this.#jobs.set(job.jobId, job);
    this.#locked.set(job.jobId, targets.map(keyOf));
    for (const target of targets) this.#locks.set(keyOf(target), job);
    parent?.childJobIds.push(job.jobId);
    return job;
  }

  /** A final state never changes. */
  end(job: JobStatus, ending: Ending): void {
    const locked = this.#locked.get(job.jobId);
    if (!locked) return;
    this.#locked.delete(job.jobId);
    for (const key of locked) this.#locks.delete(key);
    Object.assign(job, finalFields(ending));

    const parent = this.#jobs.get(job.parentJobId ?? '');
    if (parent) return this.settle(parent);
    // Children are kept for as long as their parent.
    for (const id of [job.jobId, ...job.childJobIds]) this.#expiries.set(id, Date.now() + this.limits.jobTtlMs);
  }

  /** Ends a parent whose children have all ended. */
  settle(parent: JobStatus): void {
    const states = parent.childJobIds.map((id) => this.#jobs.get(id)?.executionState);
    if (states.includes('JOB_EXECUTION_STATE_RUNNING')) return;
    const failed = states.length === 0 || states.includes('JOB_EXECUTION_STATE_FAILED');
    const failure: Ending = { error: 'not every node succeeded', code: 'JOB_ERROR_OTHER', phase: 'update' };
    this.end(parent, failed ? failure : { status: 'completed' });
  }

  shutDown(): void {
    this.stopping = true;
    for (const job of new Set(this.#locks.values())) {
      this.end(job, {
        error: 'job cancelled: the server is shutting down',
        code: 'JOB_ERROR_OTHER',
        phase: 'cancelled',
      });
    }
  }

  #sweep(): void {
    for (const [id, expiry] of this.#expiries) {
      if (expiry > Date.now()) return;
      this.#expiries.delete(id);
      this.#jobs.delete(id);
    }
  }
}

function keyOf({ rackId, nodeId }: Target): string {
  return JSON.stringify([rackId, nodeId]);
}

function finalFields(ending: Ending): Partial<JobStatus> {
  if ('status' in ending) {
    const resultJson = JSON.stringify({ activated: ending.status === 'completed', ...ending });
    return { executionState: 'JOB_EXECUTION_STATE_COMPLETED', stateDescription: 'completed', resultJson };
  }
  return {
    executionState: 'JOB_EXECUTION_STATE_FAILED',
    stateDescription: 'failed',
    errorMessage: ending.error,
    errorCode: ending.code,
    resultJson: JSON.stringify({ status: 'failed', error_message: ending.error, phase: ending.phase }),
  };
}
