// The follower copies from Temporal to the store. One list a round tells it what has begun, ended or changed its state,
// and it goes round the open work a few at a time for the rest.

import { EventEmitter, once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { status } from '@grpc/grpc-js';
import { isGrpcServiceError, ServiceError, type Client } from '@temporalio/client';
import pMap from 'p-map';
import { isOver } from '../../core/record/news.js';
import type { OperationStory, RolloutStory, Story } from '../../core/record/story.js';
import { Refusal } from '../../core/refusal.js';
import { messageOf } from '../../core/text.js';
import { MINUTE } from '../../core/time.js';
import { siteTime } from '../../drivers/clock.js';
import { log } from '../../drivers/log.js';
import type { Store } from '../../store/store.js';
import { createAttempts } from '../attempts.js';
import { STATE_KEY } from '../messages/listing.js';
import { readNamespace } from '../namespace.js';
import { describeRun, isRunning, type Run } from '../runs.js';
import { createChangeList, SITE_WORKFLOWS } from './changes.js';
import { createReadQueue } from './read-queue.js';
import { auditOf, createReader, isForeign } from './reader.js';

const ROUND_MS = 1000;
/** Temporal's lists may be this far behind: as a rule, and at the worst. */
const LAG_MS = { usual: 15_000, worst: 5 * MINUTE };
const SWEEP_MS = MINUTE;
const READS_AWAITED_MS = 1500;
const ANSWER_MS = 20_000;
/** With no whole round for so long, nothing is decided from the store. */
const BEHIND_MS = 60_000;

export interface Follower {
  /** As its workflow has it now. These work without the store, for as long as Temporal has the workflow. */
  readOperation(id: string): Promise<OperationStory | undefined>;
  readRollout(id: string): Promise<RolloutStory | undefined>;
  /** So that a caller sees its own request at once. These never throw. */
  noteAccepted(story: Story): Promise<void>;
  noteSiteAudit(workflowId: string): Promise<void>;
  /** Whether the id has ever been accepted. It throws if it cannot tell. */
  isUsed(id: string): Promise<boolean>;
  /** Waits for a round that begins now and for its reads, or for this long. Returns whether its list is in the store. */
  catchUp(mostMs: number): Promise<boolean>;
  /** Why the store may lack work that Temporal has. Nothing if it has caught up. */
  whyBehind(): string | undefined;
  /** All that began or ended before this time is in the store, though perhaps not read yet. */
  listedUntil(): number;
  stop(): void;
}

export function startFollower(temporal: Client, store: Store, onShrunk: (id: string) => void): Follower {
  const attempts = createAttempts(temporal, ANSWER_MS);
  const { stopped } = attempts;
  const strict = createReader(temporal, store, { onShrunk, onStoreError: rethrow });
  const lenient = createReader(temporal, store, { onShrunk, onStoreError: () => undefined });
  const listChanges = createChangeList(temporal, attempts);
  const reads = createReadQueue((subject, id) => attempts.make(() => strict.read(subject, id, { anotherRun: true })));
  const rounds = new EventEmitter().setMaxListeners(0);
  /** How each run stood in the last list. */
  let stamps = new Map<string, string>();
  /** For tokens, while the store is down. */
  let usedIds: Set<string> | undefined;
  let [listedUntil, sweptUntil] = [0, 0];
  let problem: string | undefined = 'it is still being filled from Temporal';
  let isWanted = false;

  /** Returns the id if its workflow must be read. */
  async function takeIn(run: Run): Promise<string | undefined> {
    if (run.type in SITE_WORKFLOWS) return void (await saveSiteAudit(run));
    if (run.status.name === 'CONTINUED_AS_NEW') return undefined;
    const { story, runId = run.runId, historyLength } = await strict.noteListed(run);
    usedIds?.add(story.id);
    const state = run.typedSearchAttributes.get(STATE_KEY);
    const isUnread = !isRunning(run) && !isOver(story);
    const isCurrent =
      runId === run.runId && state === story.record.state && (historyLength > 0 || state === 'Scheduled');
    if (isCurrent && !isUnread) return undefined;
    if (isUnread) await store.markUnread(story.id);
    reads.addChanged(story, state);
    return story.id;
  }

  function saveSiteAudit(run: Run): Promise<void> {
    return store.saveSiteAudit(SITE_WORKFLOWS[run.type] ?? '', auditOf(run));
  }

  /** Returns the ids of the work that has changed. */
  async function list(): Promise<string[]> {
    const now = siteTime();
    const bookmark = await store.bookmark('listed');
    // The database is new, or is an older copy.
    if ((bookmark?.until ?? -1) < sweptUntil) [stamps, sweptUntil] = [new Map(), 0];
    const isSweep = now - sweptUntil > SWEEP_MS;
    const since = isSweep ? Math.min(bookmark?.until ?? 0, now) - LAG_MS.worst : listedUntil - LAG_MS.usual;
    usedIds ??= new Set(await store.listIds());

    const [fresh, changed] = [new Map<string, string>(), [] as string[]];
    const take = async (run: Run): Promise<void> => {
      const stamp = `${run.status.name} ${run.typedSearchAttributes.get(STATE_KEY)} ${auditOf(run).at(-1)?.at} ${auditOf(run).length}`;
      const id =
        stamps.get(run.runId) === stamp ? undefined : await attempts.make(() => takeIn(run)).catch(passOver(run));
      if (id) changed.push(id);
      fresh.set(run.runId, stamp);
    };
    for await (const runs of listChanges({ since, withWaiting: isSweep })) await pMap(runs, take, { concurrency: 8 });
    // Only a sweep lists everything that the next one will.
    stamps = isSweep ? fresh : new Map([...stamps, ...fresh]);

    if (isSweep) {
      const keptSince = now - (await attempts.make(() => readNamespace(temporal))).retentionMs;
      const hasGap = !bookmark || bookmark.until < keptSince;
      await store.setBookmark('listed', { since: hasGap ? keptSince : bookmark.since, until: now });
      sweptUntil = now;
    }
    listedUntil = now;
    return changed;
  }

  async function makeRound(): Promise<unknown[]> {
    try {
      const ids = [...(await list()), ...(await reads.goRound(store))];
      problem = undefined;
      return ids.map(reads.whenRead);
    } catch (error) {
      if (messageOf(error) !== problem && !stopped.aborted) log.warn(`the record is behind: ${messageOf(error)}`);
      problem = messageOf(error);
      return [];
    }
  }

  async function follow(): Promise<void> {
    while (!stopped.aborted) {
      const startedAt = performance.now();
      isWanted = false;
      const round = makeRound();
      rounds.emit('begun', round);
      await round;
      // A large site gets as much rest as it gave work.
      const restMs = Math.min(
        10 * ROUND_MS,
        Math.max(ROUND_MS, 2 * (performance.now() - startedAt)) - (performance.now() - startedAt),
      );
      const rest = new AbortController();
      const { signal } = rest;
      if (!isWanted)
        await Promise.race([sleep(restMs, undefined, { signal, ref: false }), once(rounds, 'wanted', { signal })]);
      rest.abort();
    }
  }
  void follow();

  return {
    readOperation: (id) => lenient.read('operation', id) as Promise<OperationStory | undefined>,
    readRollout: (id) => lenient.read('rollout', id) as Promise<RolloutStory | undefined>,
    noteAccepted(story) {
      usedIds?.add(story.id);
      return lenient.noteAccepted(story);
    },
    noteSiteAudit: (workflowId) =>
      describeRun(temporal, workflowId)
        .then((run) => run && saveSiteAudit(run))
        .catch(() => undefined),
    async isUsed(id) {
      const kept = await store.load(id).catch((error: unknown) => (usedIds ? undefined : rethrow(error)));
      return kept !== undefined || (usedIds?.has(id) ?? false);
    },
    async catchUp(mostMs) {
      const done = new AbortController();
      const { signal } = done;
      let hasListed = false;
      const next = once(rounds, 'begun', { signal }).then(async ([round]) => {
        const reading: unknown[] = await round;
        hasListed = !problem;
        // With no worker about they would never end.
        await Promise.race([Promise.all(reading), sleep(READS_AWAITED_MS, undefined, { signal })]);
      });
      isWanted = true;
      rounds.emit('wanted');
      await Promise.race([next, sleep(mostMs, undefined, { signal })]);
      done.abort();
      return hasListed;
    },
    whyBehind: () =>
      problem ?? (siteTime() - listedUntil > BEHIND_MS ? 'it is still catching up with Temporal' : undefined),
    listedUntil: () => Math.min(listedUntil, sweptUntil),
    stop() {
      attempts.stop();
      reads.clear();
    },
  };
}

/** Soaks and the baseline decide nothing from a store that is behind. */
export function requireCaughtUp(follower: Follower): void {
  const why = follower.whyBehind();
  if (why) throw new Refusal('UNAVAILABLE', `the record is behind: ${why}`);
}

function rethrow(error: unknown): never {
  throw error;
}

/** A run that can never be read must not keep the rest from the record. */
function passOver({ workflowId }: Run): (error: unknown) => undefined {
  return (error) => {
    const cause = error instanceof ServiceError ? error.cause : error;
    const isGone = isGrpcServiceError(cause) && cause.code === status.NOT_FOUND;
    if (!isGone && !isForeign(error)) throw error;
    log.warn(`${workflowId} is left out of the record: ${messageOf(error)}`);
  };
}
