// Bringing one story up to date with its workflow. A workflow is asked only if its history has grown.

import type { Client } from '@temporalio/client';
import type { AuditEntry } from '../../core/audit.js';
import { operationIdOf, workflowIdOf } from '../../core/names.js';
import { STATES } from '../../core/operation/record.js';
import { acceptanceOf, isOver, newsIn, newsInAudit } from '../../core/record/news.js';
import { asAccepted, asListed, asLost, asTerminated } from '../../core/record/sights.js';
import { storyAfter, type Story, type StoryEvent, type Subject } from '../../core/record/story.js';
import { Refusal } from '../../core/refusal.js';
import { rolloutWorkflowId } from '../../core/rollout/input.js';
import { siteTime } from '../../drivers/clock.js';
import type { Store } from '../../store/store.js';
import type { Kept } from '../../store/stories.js';
import { ORIGIN_KEY, STATE_KEY, type Memo } from '../messages/listing.js';
import { inputQuery } from '../messages/operation.js';
import { inputOfWork } from '../open-work.js';
import { describeRun, endedAbruptly, findRun, isRunning, readProgress, readRecord, type Run } from '../runs.js';

export interface Reader {
  /** An end that has been read is final, unless the caller has seen `anotherRun` of it. */
  read(subject: Subject, id: string, how?: { anotherRun: boolean }): Promise<Story | undefined>;
  /** Adds what Temporal's list shows, which needs no worker. */
  noteListed(run: Run): Promise<Kept>;
  noteAccepted(story: Story): Promise<void>;
}

type Progress = Pick<Kept, 'runId' | 'historyLength'>;

/** `onStoreError` may throw, to stop there. Otherwise the workflow is read without the store. */
export function createReader(
  temporal: Client,
  store: Store,
  { onStoreError, onShrunk }: { onStoreError(error: unknown): undefined; onShrunk(id: string): void },
): Reader {
  const load = (id: string): Promise<Kept | undefined> => store.load(id).catch(onStoreError);

  /** Other callers, and other processes, add to the same story. */
  async function add(from: Kept | Story, news: (known: Story) => StoryEvent[], progress?: Progress): Promise<Kept> {
    const before = 'story' in from ? from : undefined;
    const first = 'story' in from ? [] : acceptanceOf(from);
    const known = before?.story ?? storyAfter(undefined, first);
    const later = news(known);
    const events = [...first, ...later];
    if (before && events.length === 0 && !progress) return before;
    const story = later.length > 0 ? storyAfter(known, later) : known;
    const after = {
      historyLength: 0,
      ...before,
      ...progress,
      story,
      isUnread: false,
      eventCount: (before?.eventCount ?? 0) + events.length,
    };
    if ((await store.save(before, after, events).catch(onStoreError)) !== false) return after;

    const now = await load(known.id);
    if (!now) return after;
    const isOvertaken =
      progress &&
      (now.runId === progress.runId ? now.historyLength >= progress.historyLength : now.runId !== before?.runId);
    return isOvertaken ? now : add(now, news, progress);
  }

  async function noteListed(run: Run, kept: Kept | undefined): Promise<Kept> {
    if (kept) return add(kept, (known) => newsInAudit(known, auditOf(run)));
    // A recovery whose operation retention has deleted is all that knows the request.
    const input =
      (await inputOfWork(temporal, run.workflowId)) ??
      (await temporal.workflow.getHandle(run.workflowId, run.runId).query(inputQuery));
    const { fingerprint }: Memo = run.memo ?? {};
    const accepted = asAccepted(input, { fingerprint, origin: run.typedSearchAttributes.get(ORIGIN_KEY) });
    return add(accepted, (known) =>
      known.record.revision > 0 ? [] : newsIn(known, withEnd(listed(known, run), run), false),
    );
  }

  /** Nothing if the run has no answer to give. */
  async function ask(run: Run): Promise<((known: Story) => Story) | undefined> {
    if (run.type === 'rollout') {
      const record = await readProgress(temporal, run);
      return record && ((known) => ({ ...known, record }) as Story);
    }
    const page = await readRecord(temporal, run);
    if (!page) return undefined;
    const { nodeCount, ...record } = page;
    return (known) => ({ ...known, record, isRecovered: run.type === 'recovery' || undefined }) as Story;
  }

  /** A reset run has forgotten some of what the run before it did, and perhaps that it ended. */
  async function readEarlierRun(kept: Kept, run: Run): Promise<Kept> {
    const runId = kept.runId ?? run.firstRunId;
    if (!runId || runId === run.runId || run.type === 'recovery' || kept.story.ending) return kept;
    const earlier = await describeRun(temporal, run.workflowId, runId);
    if (!earlier || earlier.status.name === 'CONTINUED_AS_NEW' || earlier.historyLength <= kept.historyLength)
      return kept;
    const sight = await ask(earlier);
    return sight ? add(kept, (known) => newsIn(known, sight(known), true), progressOf(earlier)) : kept;
  }

  async function readRun(before: Kept, run: Run): Promise<Kept> {
    const isSameRun = before.runId === run.runId;
    if (isSameRun && run.historyLength === before.historyLength) {
      // A restored run may be terminated at just the length that it once had.
      const news = (known: Story): StoryEvent[] => (isRunning(run) ? [] : newsIn(known, withEnd(known, run), true));
      return add(before, news, before.isUnread ? progressOf(run) : undefined);
    }
    if (isSameRun && run.historyLength < before.historyLength) {
      // Only a restore shortens a history, and the story knows more than this run does.
      if (!isRunning(run))
        return add(before, (known) => newsIn(known, asTerminated(known, siteTime()), true), progressOf(run));
      onShrunk(before.story.id);
      return before;
    }
    const kept = await readEarlierRun(before, run);
    const sight = await ask(run);
    if (!sight && isRunning(run)) {
      // It is a recovery that is still loading what the terminated run knew.
      const own = await describeRun(temporal, workflowIdOf(kept.story.id));
      if (own && own.runId !== run.runId) return readRun(kept, own);
      throw new Refusal('UNAVAILABLE', `operation ${kept.story.id} is being recovered; try again in a moment`);
    }
    const seen = (known: Story): Story => withEnd(sight?.(known) ?? listed(known, run), run);
    return add(kept, (known) => newsIn(known, seen(known), true), progressOf(run));
  }

  return {
    async read(subject, id, how) {
      // Before Temporal is asked, so that what it then says is never the older of the two.
      const kept = await load(id);
      if (kept && kept.story.subject !== subject) return undefined;
      if (kept && isOver(kept.story) && !how?.anotherRun) return kept.story;
      const run = await (subject === 'rollout' ? describeRun(temporal, rolloutWorkflowId(id)) : findRun(temporal, id));
      if (run) return (await readRun(kept ?? (await noteListed(run, undefined)), run)).story;
      return kept && (await add(kept, (known) => newsIn(known, asLost(known, siteTime()), true))).story;
    },
    noteListed: async (run) => noteListed(run, await load(operationIdOf(run.workflowId))),
    noteAccepted: async (story) => void (await add(story, () => [])),
  };
}

/** Its input is not one of ours, as with another program's workflow of the same type. It can never be read. */
export function isForeign(error: unknown): boolean {
  return error instanceof TypeError;
}

function progressOf({ runId, historyLength }: Run): Progress {
  return { runId, historyLength };
}

export function auditOf({ memo }: Run): AuditEntry[] {
  return (memo as Memo | undefined)?.audit ?? [];
}

function listed(story: Story, run: Run): Story {
  const state = STATES.find((name) => name === run.typedSearchAttributes.get(STATE_KEY)) ?? story.record.state;
  return asListed(story, { state, audit: auditOf(run), at: Number(run.closeTime ?? run.startTime) });
}

function withEnd(story: Story, run: Run): Story {
  const wasTerminated = endedAbruptly(run) && run.status.name !== 'CONTINUED_AS_NEW';
  return wasTerminated ? asTerminated(story, Number(run.closeTime)) : story;
}
