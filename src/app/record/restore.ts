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
import { describeRun, type Run } from '../runs.js';
import { findLastEvent } from './history.js';
import { holdAfterRestore, lastRestoreAt } from './restore-hold.js';

const LOOK_MS = 1000;
/** Nobody restores a database in less time, so a look stays good for this long. */
const GOOD_FOR_MS = 2500;
const ANSWER_MS = 60_000;

type Mark = Bookmarks['ledger'];

export interface RestoreWatch {
  /** Resolves once it is known that Temporal has not been restored, or that all its open work is held. It never throws. */
  whenClear(): Promise<void>;
  /** This work's history is shorter than it was. */
  suspect(id: string): void;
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
  let looking: Promise<void> | undefined;
  const isClear = (): boolean => Math.abs(Date.now() - clearAt) < GOOD_FOR_MS;

  /** The ledger hears of all work, so its history is the first to lack something. Its length would not do: it grows again. */
  async function hasLost(known: Mark, ledger: Run | undefined): Promise<boolean> {
    if (known.isLost) return true;
    const run = ledger?.runId === known.runId ? ledger : await describeRun(temporal, LEDGER_ID, known.runId);
    // Retention deletes a run too, but only one that a later run has followed.
    if (!run) return ledger !== undefined && Number(ledger.startTime) < known.startedAt;
    const event = await findLastEvent(temporal, run, ({ id }) => id <= known.eventId);
    return event?.id !== known.eventId || event.at !== known.at;
  }

  /** Between two words with the ledger, an operation may have done much. */
  async function hasShrunk(id: string): Promise<boolean> {
    const kept = await store.load(id).catch(() => undefined);
    const run = kept?.runId ? await describeRun(temporal, workflowOf(kept.story)) : undefined;
    return run?.status.name === 'RUNNING' && run.runId === kept?.runId && run.historyLength < kept.historyLength;
  }

  async function look(): Promise<void> {
    const [startedAt, wasAway] = [Date.now(), !isClear()];
    const stored = isStoreBehind ? await store.bookmark('ledger').catch(() => undefined) : undefined;
    const busy = wasAway ? await store.list({ state: 'In Progress' }).catch(() => []) : [];
    const ids = [...new Set([...suspects, ...busy.map(({ id }) => id)])];
    const shrunk = (await pMap(ids, async (id) => ((await hasShrunk(id)) ? [id] : []), { concurrency: 8 })).flat();

    // The next mark is taken first, or a restore between the two would lose the evidence unseen.
    let next = await takeMark();
    const ledger = await describeRun(temporal, LEDGER_ID);
    let lost: Mark | undefined;
    for (const known of [stored, mark]) if (known && (await hasLost(known, ledger))) lost = known;
    // Another process may have dealt with this restore, and a person may have resumed the site since.
    if (shrunk.length > 0 || (lost && lost.at >= (await lastRestoreAt(temporal)))) {
      mark = (lost ?? next) && { ...((lost ?? next) as Mark), isLost: true };
      if (mark) await store.setBookmark('ledger', mark).catch(() => undefined);
      const open = await store.list({ isOpen: true }).catch(() => []);
      await holdAfterRestore(temporal, [...shrunk, ...open.map(({ id }) => id)]);
      next = await takeMark();
    }

    const isNew = next?.at !== mark?.at || next?.eventId !== mark?.eventId || mark?.isLost;
    mark = next;
    for (const id of ids) suspects.delete(id);
    if (next && (isNew || isStoreBehind)) await keep(next, stored);
    clearAt = wasAway ? Date.now() : startedAt;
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
    suspect: (id) => void suspects.add(id),
    stop() {
      clearInterval(timer);
      attempts.stop();
    },
  };
}
