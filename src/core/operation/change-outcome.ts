import { LIMITS } from '../limits.js';
import { traitsOf, type Change } from '../request/activities.js';
import type { ComponentVersion, Job, Reading, StepProgress, Trail } from '../site/hardware.js';
import type { NodeKind } from '../site/node.js';
import { isProvablyNewer, nvosBuildOf, orderOf } from '../site/versions.js';
import { clip } from '../text.js';

/** A node as it was read, against what the change wants. */
export interface Observed {
  version?: string;
  /** `partly`: all that RMS can read matches. `unverifiable`: it can read none of it. */
  matches: 'fully' | 'partly' | 'unverifiable' | 'no';
  detail?: string;
  /** Why it is left alone: the change would take a part back to an older version, and is not forced. */
  newer?: string;
  /** Why the change may take a part back, although it is not forced. */
  unordered?: string;
}

export function observeFirmware(components: readonly ComponentVersion[], isForced = false): Observed {
  const readable = components.filter(({ status }) => status !== 'unverified');
  const unverified = components.filter(({ status }) => status === 'unverified').map(({ component }) => component);
  const wrong = readable.filter(({ status }) => status !== 'matched');
  const versions = new Set(readable.map(({ installed }) => installed));
  const listed =
    versions.size === 1 ? versions : new Set(readable.map((part) => `${part.component} ${part.installed}`));
  const version = clipDetail([...listed].join(', ')) || undefined;

  if (components.length === 0) return { matches: 'no', detail: 'the manifest selects no component for this node' };
  if (wrong.length > 0) {
    const faults = wrong.map(
      ({ component, installed, wanted }) => `${component} is ${installed || 'missing'}, not ${wanted}`,
    );
    const part = isForced ? undefined : wrong.find(({ installed, wanted }) => isProvablyNewer(installed, wanted));
    const newer =
      part &&
      clipDetail(
        `left alone, as its ${part.component} is ${part.installed}, which is newer than ${part.wanted}; --force-update takes it back`,
      );
    const odd = isForced || newer ? undefined : wrong.find(({ installed, wanted }) => !orderOf(installed, wanted));
    const unordered =
      odd &&
      clipDetail(
        `${odd.component} ${odd.installed || 'missing'} and ${odd.wanted} have no order, so this may be a downgrade`,
      );
    return { version, matches: 'no', detail: clipDetail(faults.join(', ')), newer, unordered };
  }
  if (unverified.length === 0) return { version, matches: 'fully' };
  const detail = clipDetail(`not verified, as RMS cannot read the version of ${unverified.join(', ')}`);
  return { version, matches: readable.length > 0 ? 'partly' : 'unverifiable', detail };
}

export function observeNvos(installed: string | undefined, wanted: string | undefined): Observed {
  if (!installed || !wanted) return { version: installed && clipDetail(installed), matches: 'unverifiable' };
  if (nvosBuildOf(installed) === nvosBuildOf(wanted)) return { version: clipDetail(installed), matches: 'fully' };
  return { version: clipDetail(installed), matches: 'no', detail: clipDetail(`NVOS is ${installed}, not ${wanted}`) };
}

/** `due`: it is still to be sent. `over`: without an error, the read-back's login is the last proof. */
export type Restore =
  { state: 'due'; error?: string } | { state: 'running'; jobId: string } | { state: 'over'; error?: string };

/** A node whose change has not come to an end yet. */
export interface OpenChange {
  id: string;
  kind: NodeKind;
  /** `job`: ours is running. `blocked`: another's is. `verify`: RMS says that it is done. `lost`: nobody can say. */
  stage: 'job' | 'blocked' | 'verify' | 'lost';
  jobId?: string;
  /** It was seen to differ beforehand, so a match now proves that the change landed. */
  differed: boolean;
  /** For NVOS: the build that it ran beforehand. */
  before?: string;
  /** Who was asked, if not RMS. It is only for words. */
  by?: string;
  /** For a change that takes several steps: the one that is under way. */
  trail?: Trail;
  /** For NVOS: how far the switch's password has been restored. */
  restore?: Restore;
}

export type ChangeProgress = { id: string; wasNotRestarted?: true } &
  /** `mismatch`: it can be read, and is not as wanted. */
  (
    | { stage: OpenChange['stage']; detail?: string; mismatch?: boolean; after?: string; restore?: Restore }
    /** `again`: it certainly did not start, or it is safe to repeat. */
    | { outcome: 'succeeded' | 'failed' | 'unknown' | 'again'; detail?: string; after?: string }
  );

export function needsReading({ stage }: OpenChange, job: Job | undefined): boolean {
  return stage === 'verify' || stage === 'lost' || (stage === 'job' && job !== undefined && job.state !== 'running');
}

/** What the job and the device say of a change. Neither a lost job nor a completed one is taken at its word. */
export function judgeChange(change: Change, watch: OpenChange, job?: Job, reading?: Reading<Observed>): ChangeProgress {
  const { id, stage } = watch;
  if (stage === 'verify') return verify(change, watch, reading);
  if (stage === 'lost') return searchForProof(change, watch, reading);
  if (!job || job.state === 'running') return { id, stage };
  if (stage === 'blocked') {
    // With RMS's locks gone, the other job may still be at work on the device.
    const cutOff = job.state === 'lost' || (job.state === 'failed' && job.interrupted);
    if (cutOff && !traitsOf(change).isRepeatable)
      return { id, outcome: 'unknown', detail: `RMS lost job ${watch.jobId}, which had the node` };
    return { id, outcome: 'again', detail: `job ${watch.jobId} had the node` };
  }
  if (job.state === 'completed') {
    const progress = verify(change, watch, reading, job.unchanged);
    return change === 'firmware' && (job.unchanged || job.notActivated)
      ? { ...progress, wasNotRestarted: true }
      : progress;
  }
  if (job.state === 'lost' || job.interrupted) return searchForProof(change, watch, reading);
  return {
    id,
    outcome: 'failed',
    detail: clipDetail(job.error),
    after: reading?.ok ? reading.value.version : undefined,
  };
}

/** What the node's updater says of a step. */
export function progressOfStep(id: string, { versions, detail, ...progress }: StepProgress): ChangeProgress {
  return {
    id,
    ...progress,
    detail: detail && clipDetail(detail),
    after: versions && observeFirmware(versions).version,
  };
}

function verify(
  change: Change,
  { id, kind, before }: OpenChange,
  reading: Reading<Observed> | undefined,
  wasUpToDate = false,
): ChangeProgress {
  if (!reading?.ok) return { id, stage: 'verify', detail: clipDetail(`cannot be read: ${reading?.error}`) };
  const { version: after, matches, detail } = reading.value;
  if (matches !== 'no') return { id, outcome: 'succeeded', after, detail };
  // A switch may spell its build unlike the manifest, so only a build that stayed the same refutes the job.
  if (change === 'nvos' && (wasUpToDate || (before !== undefined && after !== before)))
    return { id, outcome: 'succeeded', after };
  if (change === 'nvos' && before === undefined)
    return { id, outcome: 'unknown', after, detail: clipDetail(`${detail}, and it could not be read beforehand`) };
  if (traitsOf(change).settlesOn.includes(kind))
    return { id, outcome: 'failed', after, detail: clipDetail(`RMS reported success, but ${detail}`) };
  return { id, stage: 'verify', after, detail, mismatch: true };
}

function searchForProof(
  change: Change,
  { id, differed, by = 'RMS' }: OpenChange,
  reading: Reading<Observed> | undefined,
): ChangeProgress {
  if (traitsOf(change).isRepeatable) return { id, outcome: 'again', detail: `${by} lost the job` };
  if (!reading?.ok) return { id, stage: 'lost', detail: clipDetail(`cannot be read: ${reading?.error}`) };
  const { version: after, matches, detail } = reading.value;
  // A component that cannot be read may be the one that is still being flashed.
  if (differed && matches === 'fully') {
    return { id, outcome: 'succeeded', after, detail: `${by}'s answer was lost; the read-back proves the change` };
  }
  return { id, stage: 'lost', after, detail: matches === 'no' ? detail : 'its version can prove nothing' };
}

/** What to say of a node that is still being watched at its deadline. */
export function giveUpOn(
  { id, stage, jobId, by = 'RMS', trail, restore }: OpenChange,
  last: ChangeProgress | undefined,
): ChangeProgress {
  const seen = last?.detail ? `: ${last.detail}` : '';
  const after = last?.after;
  switch (stage) {
    case 'job':
      if (trail ?? restore)
        return { id, outcome: 'unknown', detail: clipDetail(`it had not ended at its deadline${seen}`) };
      return { id, outcome: 'unknown', detail: `job ${jobId} had not ended at its deadline` };
    case 'blocked':
      return { id, outcome: 'unknown', detail: `job ${jobId}, which is not ours, still had the node at the deadline` };
    case 'lost':
      return {
        id,
        outcome: 'unknown',
        after,
        detail: clipDetail(`${by}'s answer was lost, and nothing proves the change${seen}`),
      };
    case 'verify': {
      const refuted = last !== undefined && 'stage' in last && last.mismatch;
      return {
        id,
        outcome: refuted ? 'failed' : 'unknown',
        after,
        detail: clipDetail(`${by} reported success, but${seen.slice(1)}`),
      };
    }
  }
}

export function clipDetail(text: string): string {
  return clip(text, LIMITS.detailLength);
}
