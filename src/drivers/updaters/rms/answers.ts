// What RMS's answers mean. `show` makes one of its texts fit to be passed on.
import { status } from '@grpc/grpc-js';
import { z } from 'zod';
import type { ComponentVersion, Job, Reading, Submission } from '../../../core/site/hardware.js';
import { messageOf } from '../../../core/text.js';
import type {
  ApplyFirmwareObjectResponse,
  FirmwareComparisonStatus,
  FirmwareManifestComponentComparison,
  GetScaleUpFabricStatusResponse,
  JobStatus,
  NodeBatchResponse,
  NodeOperationResult,
} from '../../../gen/rms/rack_manager.js';
import { hasCode } from '../../grpc.js';

export type Show = (text: string) => string;

// RMS gives its reasons for refusing only as prose.
const BUSY = /job already in progress|mutation scope .* is occupied/;
const BLOCKING_JOB = /\(job_id ([0-9a-f-]{36})\)/i;
const NO_ROOM = /at capacity|shutting down/;
const BAD_SELECTION = /no matching manifest entry|no firmware components found|ambiguous .* BoardSKUs|Type is required/;
const LOGIN_REFUSED =
  /(?:returned|status|code|HTTP):? 401\b|unauthori[sz]ed|unauthenticated|rejected credentials|authentication failed/i;
const UNACCOUNTED = "RMS's answer says nothing of this node";

const COMPARISONS: Partial<Record<FirmwareComparisonStatus, ComponentVersion['status']>> = {
  FIRMWARE_COMPARISON_STATUS_MATCHED: 'matched',
  FIRMWARE_COMPARISON_STATUS_MISMATCHED: 'mismatched',
  FIRMWARE_COMPARISON_STATUS_UNVERIFIED: 'unverified',
};

const jobResult = z.object({
  status: z.string().optional(),
  phase: z.string().optional(),
  activated: z.unknown().optional(),
});

/** The batch's own status does not decide: it is FAILURE as soon as one node is refused, while the others run. */
export function admissionOf(id: string, { response, jobs }: ApplyFirmwareObjectResponse, show: Show): Submission {
  const jobId = jobs.find(({ nodeId }) => nodeId === id)?.jobId;
  if (jobId) return { kind: 'started', jobId };
  const result = resultFor(id, response);
  if (result?.status === 'RETURN_CODE_FAILURE') return refusalOf(result.errorMessage, 'refused', show);
  const nothingBegan = response?.status === 'RETURN_CODE_FAILURE' && response.jobId === '' && jobs.length === 0;
  if (nothingBegan) return { kind: 'not-started', error: show(response.message) || 'RMS took no job' };
  return { kind: 'unknown', error: UNACCOUNTED };
}

export function powerOutcomeOf(id: string, response: NodeBatchResponse | undefined, show: Show): Submission {
  const result = resultFor(id, response);
  if (result?.status === 'RETURN_CODE_SUCCESS') return { kind: 'done' };
  if (result?.status !== 'RETURN_CODE_FAILURE') return { kind: 'unknown', error: UNACCOUNTED };
  return { kind: 'failed', error: show(result.errorMessage) || 'RMS gave no reason' };
}

/** The job that a refusal names only stands in for one node, and ends well whatever becomes of its reboot. */
export function rebootOf(response: NodeBatchResponse | undefined, show: Show): Submission {
  if (response?.jobId) return { kind: 'started', jobId: response.jobId };
  if (response?.status !== 'RETURN_CODE_FAILURE') return { kind: 'unknown', error: UNACCOUNTED };
  const refusal = refusalOf(response.message, 'refused', show);
  return refusal.kind === 'busy' ? { kind: 'busy', error: refusal.error } : refusal;
}

/** The fate of a mutation that was sent and threw. Only a status that RMS gives before it acts proves anything. */
export function fateOf(thrown: unknown): Submission {
  const error = messageOf(thrown);
  const { INVALID_ARGUMENT, UNIMPLEMENTED, PERMISSION_DENIED, UNAUTHENTICATED } = status;
  if (hasCode(thrown, INVALID_ARGUMENT, UNIMPLEMENTED, PERMISSION_DENIED, UNAUTHENTICATED)) {
    return { kind: 'refused', error };
  }
  if (hasCode(thrown, status.FAILED_PRECONDITION)) return refusalOf(error, 'not-started', (text) => text);
  if (hasCode(thrown, status.INTERNAL) && NO_ROOM.test(error)) return { kind: 'not-started', error };
  return { kind: 'unknown', error };
}

/** A node is read only if the answer has a value for it and does not also report it as failed. */
export function readingOf<Entry extends { nodeId: string }, Value>(
  id: string,
  { response, entries }: { response?: NodeBatchResponse; entries: Entry[] },
  valueOf: (entry: Entry) => Value,
  show: Show,
): Reading<Value> {
  const result = resultFor(id, response);
  const entry = entries.find(({ nodeId }) => nodeId === id);
  const understood = response?.status === 'RETURN_CODE_SUCCESS' || response?.status === 'RETURN_CODE_FAILURE';
  const failed = result !== undefined && result.status !== 'RETURN_CODE_SUCCESS';
  if (entry && understood && !failed) return { ok: true, value: valueOf(entry) };
  const error = show(result?.errorMessage || response?.message || UNACCOUNTED);
  if (LOGIN_REFUSED.test(error)) return { ok: false, error, loginRefused: true };
  return BAD_SELECTION.test(error) ? { ok: false, error, rejected: true } : { ok: false, error };
}

export function componentOf(comparison: FirmwareManifestComponentComparison): ComponentVersion {
  // A status that we do not know must not pass for a component that cannot be checked.
  const verdict = COMPARISONS[comparison.status] ?? 'missing';
  return {
    component: comparison.component,
    installed: comparison.installedVersion,
    wanted: comparison.proposedVersion,
    status: verdict === 'matched' && comparison.installedVersion.trim() === '' ? 'unverified' : verdict,
  };
}

export function jobOf(job: JobStatus, show: Show): Job {
  const result = parseResult(job.resultJson);
  switch (job.executionState) {
    case 'JOB_EXECUTION_STATE_COMPLETED':
      return {
        state: 'completed',
        unchanged: result.status === 'already_up_to_date',
        ...(result.status === 'completed' && result.activated === false && { notActivated: true }),
      };
    case 'JOB_EXECUTION_STATE_FAILED':
      return {
        state: 'failed',
        error: show(job.errorMessage) || job.errorCode,
        interrupted:
          job.errorCode === 'JOB_ERROR_UPDATE_IN_PROGRESS' ||
          result.phase === 'cancelled' ||
          /cancell?ed|shutting down/i.test(job.errorMessage),
      };
    default:
      return { state: 'running', detail: show(job.stateDescription) };
  }
}

export function primariesOf({ fabricStatus }: GetScaleUpFabricStatusResponse): string[] {
  return (fabricStatus?.switches ?? []).filter(({ enabled }) => enabled).map(({ nodeId }) => nodeId);
}

/** Why the answer does not tell how each of these switches stands. */
export function unreadSwitchOf(
  ids: readonly string[],
  { fabricStatus, errorMessage: why }: GetScaleUpFabricStatusResponse,
  show: Show,
): string | undefined {
  if (!fabricStatus) return show(why) || 'RMS could not read the fabric';
  const unread = fabricStatus.switches.find(({ errorMessage }) => errorMessage !== '');
  if (unread) return `cannot read switch ${unread.nodeId}: ${show(unread.errorMessage)}`;
  const absent = ids.find((id) => !fabricStatus.switches.some(({ nodeId }) => nodeId === id));
  return absent && `RMS's answer says nothing of switch ${absent}`;
}

export function fabricOf(
  ids: readonly string[],
  topologyType: string,
  answer: GetScaleUpFabricStatusResponse,
  show: Show,
): Reading<string> {
  const fault = (error: string): Reading<string> => ({ ok: false, error });
  const { fabricStatus } = answer;
  const unread = unreadSwitchOf(ids, answer, show);
  if (unread) return LOGIN_REFUSED.test(unread) ? { ok: false, error: unread, loginRefused: true } : fault(unread);
  if (answer.status !== 'RETURN_CODE_SUCCESS' || !fabricStatus) {
    return fault(show(answer.errorMessage) || 'RMS could not read the fabric');
  }
  const [primary, ...more] = primariesOf(answer);
  if (primary === undefined) return fault('the fabric has no primary switch');
  if (more.length > 0) return fault(`the fabric has ${more.length + 1} primary switches`);
  if (fabricStatus.topologyType === topologyType) return { ok: true, value: primary };
  return fault(`the fabric's topology is ${show(fabricStatus.topologyType) || 'unset'}, not ${topologyType}`);
}

function refusalOf(text: string, otherwise: 'refused' | 'not-started', show: Show): Submission {
  const error = show(text) || 'RMS gave no reason';
  if (BUSY.test(text)) return { kind: 'busy', jobId: BLOCKING_JOB.exec(text)?.[1], error };
  return { kind: NO_ROOM.test(text) ? 'not-started' : otherwise, error };
}

function resultFor(id: string, response?: NodeBatchResponse): NodeOperationResult | undefined {
  return response?.nodeResults.find(({ nodeId }) => nodeId === id);
}

/** `result_json` is often empty, and its shape is not promised. */
function parseResult(text: string): z.infer<typeof jobResult> {
  try {
    return jobResult.parse(JSON.parse(text));
  } catch {
    return {};
  }
}
