/** What came of asking an updater to change one node, or one fabric. */
export type Submission = { /** The end of what an installer printed. */ output?: string } & (
  | { kind: 'started'; jobId: string }
  /** A synchronous call that RMS says it carried out. */
  | { kind: 'done' }
  /** Another job has the node, and this call started nothing. The job's id is there if RMS named one that can be polled. */
  | { kind: 'busy'; jobId?: string; error: string }
  /** It certainly did not start, and may later: RMS is unreachable, full or stopping. */
  | { kind: 'not-started'; error: string }
  /** It certainly did not start, and never will as asked. */
  | { kind: 'refused'; error: string }
  /** A synchronous call that RMS tried on the device, and that failed. */
  | { kind: 'failed'; error: string }
  /** The call may have reached RMS, and no answer accounts for this node. */
  | { kind: 'unknown'; error: string }
);

export type Job =
  | { state: 'running'; detail: string }
  /** `unchanged`: RMS found the node already up to date. `notActivated`: it says that it did not restart the node. */
  | { state: 'completed'; unchanged: boolean; notActivated?: true }
  /** `interrupted`: RMS cancelled it as it shut down, or met another job on the device, so the device may still be at work. */
  | { state: 'failed'; error: string; interrupted: boolean }
  /** RMS has restarted or forgotten it. That says nothing about the device. */
  | { state: 'lost' };

export interface ComponentVersion {
  component: string;
  installed: string;
  wanted: string;
  /** `unverified`: it cannot be read, as with NICs, or the manifest gives it no version or two. */
  status: 'matched' | 'mismatched' | 'missing' | 'unverified';
}

export type Reading<T> =
  | { ok: true; value: T }
  | {
      ok: false;
      error: string;
      /** The updater will not take the request itself, such as its manifest. */
      rejected?: boolean;
      /** The device refused the login. More tries could lock its account. */
      loginRefused?: boolean;
    };

export type PowerState = 'on' | 'off' | 'unknown';

/** One of the mutations that make up a node's firmware change. Only its updater knows what it does. */
export interface Step {
  /** The updater's own notes on it. */
  key: string;
  /** Such as "upload bmc-2.0.bin". */
  title: string;
  /** What it comes after, such as "the host was powered off". A step that has this is taken even after an abort. */
  after?: string;
  /** The host is off before it and boots after it, so the node is back only when its guards have seen a new boot. */
  boots?: boolean;
  /** Its updater may say that it did not restart the host after all. */
  mayNotBoot?: boolean;
  /** It is part of a restart that may wait for later work. */
  isShared?: boolean;
  /** As the last step, it stands for the restart that the request also asks for. */
  endsRestart?: boolean;
}

export interface Plan {
  steps: Step[];
  /** Powers on a host that is off, in case an earlier try of this work left it so. */
  restore?: Step;
  /** Its steps begin on a host that runs. */
  needsHost?: boolean;
}

/** What is known of a step that has been submitted. */
export interface Trail {
  step: Step;
  /** How the node stood beforehand, in its updater's own notes. */
  snapshot: string;
  sentAt: number;
}

/** `job`: the device is at work on it. `verify`: the device took it, and must show it. `lost`: nobody can say. */
export type StepStage = 'job' | 'verify' | 'lost';

/** Where a step stands. `mismatch`: the device can be read, and is not as wanted. */
export type StepProgress = { detail?: string; versions?: ComponentVersion[]; wasNotRestarted?: true } & (
  { stage: StepStage; mismatch?: boolean } | { outcome: 'succeeded' | 'failed' | 'unknown' | 'again' }
);
