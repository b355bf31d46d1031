// What a list shows of a story.

import { wasForced } from '../audit.js';
import { workflowIdOf } from '../names.js';
import { dueOf } from '../notices/events.js';
import { isFinal, type State } from '../operation/record.js';
import { rolloutWorkflowId } from '../rollout/input.js';
import type { Story, Subject } from './story.js';

export interface Listing {
  id: string;
  subject: Subject;
  state: State;
  summary: string;
  requester: string;
  /** The request's own. */
  reason: string;
  origin?: string;
  bypasses: string[];
  acceptedAt: number;
  endedAt?: number;
  /** When it becomes overdue. */
  dueAt?: number;
}

export function listingOf(story: Story): Listing {
  const { id, subject, summary, origin } = story;
  const { state, audit, changedAt } = story.record;
  const [accepted] = audit;
  return {
    id,
    subject,
    state,
    summary: story.subject === 'operation' ? story.record.summary : summary,
    requester: accepted?.caller.name ?? '',
    reason: accepted?.reason ?? '',
    origin,
    bypasses: [...story.bypasses, ...(wasForced(audit) ? ['force_release'] : [])],
    acceptedAt: accepted?.at ?? changedAt,
    endedAt: isFinal(state) ? changedAt : undefined,
    dueAt: dueIn(story)?.at,
  };
}

/** A rollout is late for all its units. */
export function dueIn({ origin, timing, record: { state } }: Story): ReturnType<typeof dueOf> {
  return isFinal(state) || isUnit({ origin }) ? undefined : dueOf(timing, state);
}

export function isUnit({ origin }: Pick<Story, 'origin'>): boolean {
  return origin?.startsWith('rollout ') ?? false;
}

/** The workflow that speaks for it. */
export function workflowOf({ subject, id, isRecovered }: Story): string {
  return subject === 'rollout' ? rolloutWorkflowId(id) : workflowIdOf(id, isRecovered);
}
