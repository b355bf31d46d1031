// An NVOS install may leave a switch with its factory password. So however the install ends, RMS is asked to restore the
// site's password, as NICo asks it, before anything logs in again. That is safe to repeat.
import type { Job, Reading, Submission } from '../site/hardware.js';
import { clipDetail, type ChangeProgress, type Observed, type OpenChange, type Restore } from './change-outcome.js';

function hasEnded({ stage }: OpenChange, job: Job | undefined): boolean {
  if (stage !== 'job') return stage === 'verify';
  return job?.state === 'completed' || (job?.state === 'failed' && !job.interrupted);
}

/** An install whose job is lost can be followed only by reading the switch. */
export function mayLogIn(watch: OpenChange, job: Job | undefined): boolean {
  const { restore } = watch;
  return restore ? restore.state === 'over' && !restore.error : !hasEnded(watch, job);
}

/** `verdict` is what the install's job and the reading say by themselves. */
export function restoreAfterLook(
  watch: OpenChange,
  job: Job | undefined,
  reading: Reading<Observed> | undefined,
  verdict: ChangeProgress,
): Restore | undefined {
  const { restore, stage } = watch;
  const refusal = reading?.ok === false && reading.loginRefused ? reading.error : undefined;
  if (restore) return refusal ? { state: 'over', error: clipDetail(refusal) } : restore;
  const isOver = hasEnded(watch, job) || refusal !== undefined || 'outcome' in verdict;
  return isOver && stage !== 'blocked' ? { state: 'due' } : undefined;
}

export function restoreAfterSending(submission: Submission): Restore {
  if (submission.kind === 'started') return { state: 'running', jobId: submission.jobId };
  // RMS may lack the call, or refuse the user's name. That is no matter if the switch has kept its password.
  if (submission.kind === 'refused' || submission.kind === 'done') return { state: 'over' };
  return { state: 'due', error: clipDetail(submission.error) };
}

export function restoreAfterPoll(restore: Restore, job: Job | undefined): Restore {
  if (!job || job.state === 'running') return restore;
  if (job.state === 'completed') return { state: 'over' };
  return job.state === 'lost' || job.interrupted ? { state: 'due' } : { state: 'over', error: clipDetail(job.error) };
}

/** No verdict on the install stands until the password is in place. */
export function judgeWithRestore(watch: OpenChange, job: Job | undefined, verdict: ChangeProgress): ChangeProgress {
  const { id, stage, restore } = watch;
  if (!restore) return verdict;
  if (restore.state !== 'over') {
    const why = restore.state === 'due' && restore.error ? `: ${restore.error}` : '';
    return { id, stage, restore, detail: clipDetail(`its password is being restored${why}`) };
  }
  if (!restore.error) return 'stage' in verdict ? { ...verdict, restore } : verdict;
  const also = job?.state === 'failed' ? `${job.error}; and ` : '';
  return {
    id,
    outcome: hasEnded(watch, job) ? 'failed' : 'unknown',
    detail: clipDetail(`${also}its password could not be restored: ${restore.error}`),
  };
}
