// Noticing that Temporal has been restored from a backup: the store knows of something that Temporal does not.

import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '@temporalio/client';
import pMap from 'p-map';
import { LEDGER_ID } from '../../core/names.js';
import { workflowOf } from '../../core/record/listing.js';
import { messageOf } from '../../core/text.js';
import { log } from '../../drivers/log.js';
import type { Bookmarks, Store } from '../../store/store.js';
import { createAttempts } from '../attempts.js';
import { describeRun, isRunning, type Run } from '../runs.js';
import { findLastEvent } from './history.js';
import { holdAfterRestore, lastRestoreAt } from './restore-hold.js';

const LOOK_MS = 1000;
/** Nobody restores a database in less time, so a look stays good for this long. */
const GOOD_FOR_MS = 2500;
/** By then every worker that was left running has noticed too, and has gone. */
const OTHERS_STOP_MS = 5000;
const ANSWER_MS = 5 * 60_000;

type Mark = Bookmarks['ledger'];

export interface RestoreWatch {
  /** Resolves once it is known that Temporal has not been restored, or that all its open work is held. It never throws. */
  whenClear(): Promise<void>;
  /** This work's history is shorter than it was. */
  suspect(id: string): void;
  /**
   * For a process whose workers are about to start. They remember what a restore takes back, and would pass over what
   * they are told next. So from now on a restore only rejects this, and the process's successor deals with it.
   */
  failOnRestore(): Promise<never>;
  stop(): void;
}

export function watchForRestore(temporal: Client, store: Store): RestoreWatch {
  const attempts = createAttempts(temporal, ANSWER_MS);
  const { stopped } = attempts;
  const suspects = new Set<string>();
  /** This process's own, so that a restore is noticed while the store is down. */
  let mark: Mark | undefined;
  let isStoreBehind = true;
  /** By the host's own clock, which goes on while the host is suspended. */
  let clearAt = 0;
  let fail: ((error: Error) => void) | undefined;
  let looking: Promise<void> | undefined;
  const isClear = (): boolean => Math.abs(Date.now() - clearAt) < GOOD_FOR_MS;

  /** The ledger hears of all work, so its history is the first to lack something. Its length would not do: it grows again. */
  async function hasLost(known: Mark, ledger: Run | undefined): Promise<boolean> {
    const run = ledger?.runId === known.runId ? ledger : await describeRun(temporal, LEDGER_ID, known.runId);
    // Retention deletes a run too, but only one that a later run has followed.
    if (!run) return ledger !== undefined && Number(ledger.startTime) < known.startedAt;
    const event = await findLastEvent(temporal, run, ({ id }) => id <= known.eventId);
    return event?.id !== known.eventId || event.at !== known.at;
  }

  /** Between two words with the ledger, an operation may have done much. Returns when it last changed, if that is lost. */
  async function shrunkAt(id: string): Promise<number[]> {
    const kept = await store.load(id).catch(() => undefined);
    const run = kept?.runId ? await describeRun(temporal, workflowOf(kept.story)) : undefined;
    const isShorter =
      kept && isRunning(run) && run?.runId === kept.runId && (run?.historyLength ?? 0) < kept.historyLength;
    return isShorter ? [Math.max(kept.story.record.changedAt, await lastRestoreAt(temporal))] : [];
  }

  /** The time of something that Temporal has lost. */
  async function findLoss(marks: (Mark | undefined)[], ids: readonly string[]): Promise<number | undefined> {
    const times = (await pMap(ids, shrunkAt, { concurrency: 8 })).flat();
    const ledger = await describeRun(temporal, LEDGER_ID);
    for (const known of marks) {
      const at = known && (known.lostAt ?? ((await hasLost(known, ledger)) ? known.at : undefined));
      // Another process may have dealt with this restore, and a person may have resumed the site since.
      if (at !== undefined && (at >= (await lastRestoreAt(temporal)) || (fail && known === mark))) times.push(at);
    }
    return times.length > 0 ? Math.max(...times) : undefined;
  }

  async function look(): Promise<void> {
    const [startedAt, wasAway] = [Date.now(), !isClear()];
    const stored = isStoreBehind ? await store.bookmark('ledger').catch(() => undefined) : undefined;
    const busy = wasAway ? await store.list({ state: 'In Progress' }).catch(() => []) : [];
    const ids = [...new Set([...suspects, ...busy.map(({ id }) => id)])];
    // The next mark is taken first, or a restore between the two would lose the evidence unseen.
    let next = await takeMark();
    const lostAt = await findLoss([stored, mark], ids);
    if (lostAt !== undefined) {
      clearAt = 0;
      await dealWith(lostAt, mark ?? stored ?? next);
      next = await takeMark();
    }

    const isNew = lostAt !== undefined || next?.at !== mark?.at || next?.eventId !== mark?.eventId;
    mark = next;
    for (const id of ids) suspects.delete(id);
    if (next && (isNew || isStoreBehind)) await keep(next, stored);
    clearAt = wasAway || lostAt !== undefined ? Date.now() : startedAt;
  }

  async function dealWith(lostAt: number, last: Mark | undefined): Promise<void> {
    mark = last && { ...last, lostAt };
    const isKept =
      mark &&
      (await store.setBookmark('ledger', mark).then(
        () => true,
        () => false,
      ));
    if (!fail || !isKept) {
      await sleep(OTHERS_STOP_MS);
      const open = [{ isOpen: true }, { isOpen: false, ids: [...suspects] }].map((which) =>
        store.list(which).catch(() => []),
      );
      await holdAfterRestore(temporal, lostAt, (await Promise.all(open)).flat());
    }
    if (!fail) return;
    fail(new Error('Temporal was restored from a backup while this worker ran; start it again'));
    await new Promise(() => undefined);
  }

  /** A mark that the store had while it was down must be judged before it is replaced. */
  async function keep(next: Mark, judged: Mark | undefined): Promise<void> {
    try {
      if (isStoreBehind && !judged && (await store.bookmark('ledger'))) return;
      await store.setBookmark('ledger', next);
      isStoreBehind = false;
    } catch {
      isStoreBehind = true;
    }
  }

  async function takeMark(): Promise<Mark | undefined> {
    const ledger = await describeRun(temporal, LEDGER_ID);
    const event = ledger && (await findLastEvent(temporal, ledger));
    return event && { runId: ledger.runId, startedAt: Number(ledger.startTime), eventId: event.id, at: event.at };
  }

  function lookOnce(): Promise<void> {
    return (looking ??= attempts
      .make(look)
      .catch(async (error: unknown) => {
        if (stopped.aborted) return;
        log.warn(`cannot tell whether Temporal has been restored, so no step runs: ${messageOf(error)}`);
        await sleep(LOOK_MS, undefined, { ref: false });
      })
      .finally(() => (looking = undefined)));
  }

  const timer = setInterval(() => void lookOnce(), LOOK_MS).unref();
  return {
    async whenClear() {
      while (!stopped.aborted && (!isClear() || suspects.size > 0)) await lookOnce();
    },
    failOnRestore: () => new Promise((_, reject) => (fail = reject)),
    suspect: (id) => void suspects.add(id),
    stop() {
      clearInterval(timer);
      attempts.stop();
    },
  };
}
