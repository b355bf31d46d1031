// How work stands, where its workflow cannot say so itself.

import type { AuditEntry } from '../audit.js';
import type { OperationInput } from '../operation/input.js';
import { isFinal, newRecord, type State } from '../operation/record.js';
import { bypassesOf } from '../request/audit.js';
import { rolloutSummary, type RolloutInput } from '../rollout/input.js';
import { newRolloutRecord } from '../rollout/record.js';
import type { Story } from './story.js';

/** Stands in the record for a sealed access token, which has no business outliving its workflow. */
const NOT_KEPT = 'not kept';

export function asAccepted(input: OperationInput | RolloutInput, more: Pick<Story, 'fingerprint' | 'origin'>): Story {
  const { id, request, accepted, patience } = input;
  const { startTime = 0, finishBy } = request;
  const timing = { from: Math.max(accepted.at, startTime), finishBy, isPatient: patience !== undefined };
  const head = { id, bypasses: Object.keys(bypassesOf(request)), timing, ...more };
  if ('impact' in input) {
    const record = { ...newRecord(input), revision: 0 };
    return { ...head, subject: 'operation', summary: record.summary, record };
  }
  const kept = JSON.stringify({ ...input, machines: undefined }, (key, value: unknown) =>
    key === 'sealedToken' && value ? NOT_KEPT : value,
  );
  const record = newRolloutRecord(input);
  return { ...head, subject: 'rollout', summary: rolloutSummary(input), input: JSON.parse(kept), record };
}

/** From what Temporal shows of a run without a worker. */
export function asListed(story: Story, listed: { state: State; audit: AuditEntry[]; at: number }): Story {
  const { state, audit, at } = listed;
  if (state === story.record.state) return withStatus(story, { audit });
  return withStatus(story, { state, audit, reason: 'its workflow has not been read', changedAt: at });
}

/** An operation that had started is taken up by a recovery. All other work has failed. */
export function asTerminated(story: Story, changedAt: number): Story {
  const { state } = story.record;
  if (isFinal(state)) return story;
  if (story.subject === 'rollout') {
    const reason = 'its workflow was terminated; the operations that it had started go on by themselves';
    return withStatus(story, { state: 'Failed', reason, changedAt });
  }
  if (state === 'Scheduled') return failed(story, 'its workflow was terminated before it started', changedAt);
  const reason = 'its workflow was terminated; waiting for its recovery to take over';
  return withStatus(story, { wait: { kind: 'ledger' }, reason, changedAt });
}

/** Temporal has deleted it unread, or has been restored to a time before it. */
export function asLost(story: Story, at: number): Story {
  if (isFinal(story.record.state)) return story;
  return failed(story, 'Temporal no longer has its workflow, so how it ended is not known', at);
}

function failed(story: Story, reason: string, changedAt: number): Story {
  return withStatus(story, { state: 'Failed', wait: undefined, reason, changedAt });
}

function withStatus(story: Story, status: object): Story {
  return { ...story, record: { ...story.record, ...status } } as Story;
}
