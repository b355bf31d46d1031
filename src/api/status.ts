// An operation's status, as its workflow has it now.

import { setTimeout as sleep } from 'node:timers/promises';
import pMap from 'p-map';
import { summaryQuery } from '../app/messages/ledger.js';
import { isForeign } from '../app/record/reader.js';
import { withSteers } from '../core/drain/steer.js';
import { LEDGER_ID } from '../core/names.js';
import { clipDetail } from '../core/operation/change-outcome.js';
import { isFinal } from '../core/operation/record.js';
import type { OperationStory } from '../core/record/story.js';
import { Refusal } from '../core/refusal.js';
import { messageOf } from '../core/text.js';
import type { Backend } from './backend.js';
import { withTemporalDeadline } from './service.js';

export type Status = OperationStory['record'];

/** One operation of a lookup may take this long, so that the rest are still answered within the call's own deadline. */
const ONE_STATUS_MS = 12_000;

/** Unknown ids are left out. One that does not answer is shown as the record last knew it, unless none answers. */
export async function findStatuses(backend: Backend, ids: readonly string[]): Promise<Status[]> {
  const errors: unknown[] = [];
  const find = async (id: string): Promise<Status[]> => {
    if (ids.length === 1) return [(await findStatus(backend, id)) ?? []].flat();
    try {
      return [
        (await backend.temporal.withDeadline(Date.now() + ONE_STATUS_MS, () => findStatus(backend, id))) ?? [],
      ].flat();
    } catch (error) {
      const story = (await backend.store.load(id).catch(() => undefined))?.story;
      if (!story && isForeign(error)) return [];
      if (story?.subject !== 'operation') throw error;
      errors.push(error);
      const reason = `its workflow does not answer, so this may be out of date: ${clipDetail(messageOf(error))}`;
      return [{ ...story.record, reason }];
    }
  };
  const found = (await pMap(ids, find, { concurrency: 32 })).flat();
  if (errors.length > 0 && errors.length === found.length) throw errors[0];
  return found;
}

async function findStatus({ follower, temporal, store }: Backend, id: string): Promise<Status | undefined> {
  const story = await follower.readOperation(id);
  const status = story?.record;
  if (story?.timing.isPatient && status?.state === 'Scheduled' && status.wait?.kind !== 'tray-count')
    return { ...status, reason: withSteers(status.reason, id, await store.bookmark('steers').catch(() => undefined)) };
  if (status?.wait?.kind !== 'tray-count') return status;
  // The ledger tells a waiter only that the trays are not counted yet. Why is for whoever asks.
  const { trayCountProblem } = await temporal.workflow.getHandle(LEDGER_ID).query(summaryQuery);
  return trayCountProblem
    ? { ...status, reason: `${status.reason}. The last count failed: ${trayCountProblem}` }
    : status;
}

export async function statusOf(backend: Backend, id: string): Promise<Status> {
  const status = await findStatus(backend, id);
  if (!status) throw new Refusal('NOT_FOUND', `maintenance_id: there is no operation ${id}`);
  return status;
}

export async function* watchStatus(backend: Backend, id: string, signal: AbortSignal): AsyncGenerator<Status> {
  for (let quietMs = 0, sent = ''; !signal.aborted;) {
    const status = await withTemporalDeadline(backend, () => statusOf(backend, id));
    const content = JSON.stringify({ ...status, revision: 0, changedAt: 0 });
    if (content !== sent) {
      [sent, quietMs] = [content, 0];
      yield status;
      if (isFinal(status.state)) return;
    }
    const pauseMs = Math.min(1000, 100 + quietMs / 5);
    await sleep(pauseMs, undefined, { signal });
    quietMs += pauseMs;
  }
}
