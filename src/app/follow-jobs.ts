// One look at changes that RMS makes in one job: poll it, read the node back, and see to a switch's password.
import {
  judgeChange,
  needsReading,
  type ChangeProgress,
  type Observed,
  type OpenChange,
  type Restore,
} from '../core/operation/change-outcome.js';
import {
  judgeWithRestore,
  mayLogIn,
  restoreAfterLook,
  restoreAfterPoll,
  restoreAfterSending,
} from '../core/operation/nvos-password.js';
import type { Change } from '../core/request/activities.js';
import { findMachines } from '../core/site/aliases.js';
import type { Job, Reading } from '../core/site/hardware.js';
import { messageOf } from '../core/text.js';
import { observeNodes, scrubberOf, UNLISTED, type ChangeContext } from './changes.js';

/** A node that is left out of the findings is as it was. */
export type JobFollower = (context: ChangeContext, watches: readonly OpenChange[]) => Promise<ChangeProgress[]>;

/** `checkWanted` throws if the caller may no longer write. Without it, a restore is only reported as due. */
export function createJobFollower(change: Change, checkWanted?: () => Promise<void>): JobFollower {
  /** The workflow is not told of every look, and a restore must not be sent again at each. */
  const restores = new Map<string, Restore>();
  const latest = (watch: OpenChange): OpenChange => ({ ...watch, restore: restores.get(watch.id) ?? watch.restore });

  async function sendRestores({ updater, topology, aliases }: ChangeContext, ids: string[]): Promise<void> {
    if (ids.length === 0 || !checkWanted) return;
    await checkWanted();
    const sent = await updater.restorePasswords([...findMachines(topology, ids, aliases).values()]);
    for (const id of ids)
      restores.set(id, restoreAfterSending(sent.get(id) ?? { kind: 'not-started', error: UNLISTED }));
  }

  return async (context, given) => {
    const jobs = await pollJobs(context, given.map(latest));
    const jobOf = ({ jobId }: OpenChange): Job | undefined => jobs.get(jobId ?? '');
    for (const { id, restore } of given.map(latest))
      if (restore?.state === 'running') restores.set(id, restoreAfterPoll(restore, jobs.get(restore.jobId)));

    const watches = given.map(latest);
    const isRead = (watch: OpenChange): boolean =>
      needsReading(watch, jobOf(watch)) && (change !== 'nvos' || mayLogIn(watch, jobOf(watch)));
    const readings = await readBack(context, change, idsOf(watches.filter(isRead)));
    const verdictOn = (watch: OpenChange): ChangeProgress =>
      judgeChange(change, watch, jobOf(watch), readings.get(watch.id));

    for (const watch of change === 'nvos' ? watches : []) {
      const restore = restoreAfterLook(watch, jobOf(watch), readings.get(watch.id), verdictOn(watch));
      if (restore) restores.set(watch.id, restore);
    }
    await sendRestores(context, idsOf(given.map(latest).filter(({ restore }) => restore?.state === 'due')));

    return given.map(latest).flatMap((watch) => {
      const finding = judgeWithRestore(watch, jobOf(watch), verdictOn(watch));
      return 'stage' in finding && finding.stage === watch.stage && !finding.detail && !finding.restore
        ? []
        : [finding];
    });
  };
}

async function pollJobs(context: ChangeContext, watches: readonly OpenChange[]): Promise<Map<string, Job>> {
  const ids = watches.flatMap(({ stage, jobId, restore }) => [
    ...(jobId && (stage === 'job' || stage === 'blocked') ? [jobId] : []),
    ...(restore?.state === 'running' ? [restore.jobId] : []),
  ]);
  const jobs = ids.length > 0 ? await context.updater.jobs([...new Set(ids)]) : [];
  const scrub = scrubberOf(context);
  return new Map(
    [...jobs].map(([id, job]) => [id, job.state === 'failed' ? { ...job, error: scrub(job.error) } : job]),
  );
}

function readBack(context: ChangeContext, change: Change, ids: string[]): Promise<Map<string, Reading<Observed>>> {
  return observeNodes(context, change, ids).catch(
    (error: unknown) =>
      new Map(ids.map((id): [string, Reading<Observed>] => [id, { ok: false, error: messageOf(error) }])),
  );
}

function idsOf(watches: readonly OpenChange[]): string[] {
  return watches.map(({ id }) => id);
}
