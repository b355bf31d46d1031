// What a BMC's task says of an update. Its state, its status and its messages are each wrong somewhere, so all count.
import { VENDOR_STATES } from './vendors.js';

export interface Message {
  /** The last word of its id. The registry's version before it varies. */
  key: string;
  text: string;
  critical: boolean;
  args: string[];
}

/** A task, or the job that outlives it on some BMCs. */
export interface BmcTask {
  path: string;
  /** Its name and description, and the URI of the request that made it. */
  about: string;
  state: string;
  critical: boolean;
  percent?: number;
  startTime: string;
  messages: Message[];
}

/** `written` is not yet running. `scheduled`: it will be written when the host next starts. */
export interface TaskVerdict {
  state: 'running' | 'scheduled' | 'written' | 'failed';
  detail: string;
}

const FAILED_STATES = ['Exception', 'Killed', 'Cancelled', ...VENDOR_STATES.failed];
const UNFINISHED_STATES = /^(New|Starting|Pending|Running|Continue|Service|Stopping|Cancelling|Suspended|Interrupted)$/;
const FAILURES = /^(TransferFailed|VerificationFailed|ApplyFailed|ActivateFailed|ResourceErrorsDetected)$/;
const NOTHING_FITS = /^(NoTargetsDetermined|UpdateNotApplicable)$/;
const WRITTEN = /^(UpdateSuccessful|AwaitToActivate)$/;
const IDENTICAL = /^(ComponentUpdateSkipped|UpdateSkippedSameVersion)$/;
/** These only repeat the task's state. */
const BOILERPLATE = /^Task(Aborted|Started|ProgressChanged|Completed\w*)$/;

/** Resets share the collection with updates. Many BMCs call an update only "Task 3", so what is not known counts. */
export function mayBeUpdate({ about }: BmcTask): boolean {
  return (
    /update|firmware|upload|flash|install/i.test(about) ||
    !/reset|reboot|restart|power|dump|export|log|configur|collect/i.test(about)
  );
}

/** A task in any other state counts as running, and may do so for ever. */
export function hasKnownState({ state }: BmcTask): boolean {
  return UNFINISHED_STATES.test(state) || ['Completed', ...FAILED_STATES, ...VENDOR_STATES.unfinished].includes(state);
}

export function judgeTask({ state, critical, percent, messages }: BmcTask): TaskVerdict {
  const telling = messages.filter(({ key }) => !BOILERPLATE.test(key));
  const identical = telling.filter(({ key, text }) => IDENTICAL.test(key) || /image is identical/i.test(text));
  const faults = telling.filter((one) => !identical.includes(one) && (one.critical || FAILURES.test(one.key)));
  const wrote = telling.some(({ key }) => WRITTEN.test(key));
  const say = (chosen: readonly Message[]): string => chosen.findLast(({ text }) => text !== '')?.text ?? '';

  const hasFailed = FAILED_STATES.includes(state);
  if (!hasFailed && state !== 'Completed' && !(state === 'UserIntervention' && percent === 100)) {
    const isScheduled = state === 'Scheduled' || (state !== 'Running' && /\bscheduled\b/i.test(say(messages)));
    const progress = percent === undefined ? '' : `, ${percent}%`;
    return { state: isScheduled ? 'scheduled' : 'running', detail: `its task is ${state || 'unfinished'}${progress}` };
  }
  if (identical.length > 0 && faults.length === 0 && !wrote) {
    return { state: 'written', detail: 'the BMC already had the image' };
  }
  const misfits = wrote ? [] : telling.filter(({ key }) => NOTHING_FITS.test(key));
  if (!hasFailed && !critical && faults.length + misfits.length === 0) return { state: 'written', detail: '' };
  const why = say([...misfits, ...faults]) || say(telling) || 'it gave no reason';
  return { state: 'failed', detail: `the BMC's task ended ${state}${critical ? ' and Critical' : ''}: ${why}` };
}
