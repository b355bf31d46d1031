import { setTimeout as sleep } from 'node:timers/promises';
import pMap from 'p-map';
import { summaryQuery } from '../app/messages/ledger.js';
import { STATE_KEY, type Memo } from '../app/messages/listing.js';
import type { StatusPage } from '../app/messages/operation.js';
import { endedAbruptly, findRun, inputOf, readRecord, readStatusPage, type Run } from '../app/runs.js';
import { LEDGER_ID, workflowIdOf } from '../core/names.js';
import { clipDetail } from '../core/operation/change-outcome.js';
import type { OperationInput } from '../core/operation/input.js';
import { isFinal, newRecord, STATES, type State } from '../core/operation/record.js';
import { Refusal } from '../core/refusal.js';
import { messageOf } from '../core/text.js';
import type { Backend } from './backend.js';
import { withTemporalDeadline } from './service.js';

/** One operation of a lookup may take this long, so that the rest are still answered within the call's own deadline. */
const ONE_STATUS_MS = 12_000;

/** Unknown ids are left out. One that does not answer is shown as Temporal last knew it, unless none answers. */
export async function findStatuses(backend: Backend, ids: readonly string[]): Promise<StatusPage[]> {
  const { temporal } = backend;
  const errors: unknown[] = [];
  const find = async (id: string): Promise<StatusPage[]> => {
    const run = await findRun(temporal, id);
    if (!run) return [];
    if (ids.length === 1) return [await statusOf(backend, id, run)];
    try {
      return [await temporal.withDeadline(Date.now() + ONE_STATUS_MS, () => statusOf(backend, id, run))];
    } catch (error) {
      errors.push(error);
      return [silentStatus(id, run, error)];
    }
  };
  const found = (await pMap(ids, find, { concurrency: 32 })).flat();
  if (errors.length > 0 && errors.length === found.length) throw errors[0];
  return found;
}

function listedStateOf(run: Run): State {
  return STATES.find((name) => name === run.typedSearchAttributes.get(STATE_KEY)) ?? 'Scheduled';
}

function silentStatus(id: string, run: Run, error: unknown): StatusPage {
  const { summary = '', audit = [] }: Memo = run.memo ?? {};
  const state = listedStateOf(run);
  const reason = `its workflow does not answer, so its nodes are not shown: ${clipDetail(messageOf(error))}`;
  const nothing = { skipped: [], touched: false, predecessors: [], revision: 0, nodeCount: 0, nodes: [] };
  return { id, state, reason, summary, audit, changedAt: run.startTime.getTime(), ...nothing };
}

/** The ledger tells a waiter only that the trays are not counted yet. Why is for whoever asks. */
async function withTrayCountProblem({ temporal }: Backend, status: StatusPage): Promise<StatusPage> {
  if (status.wait?.kind !== 'tray-count') return status;
  const { trayCountProblem } = await temporal.workflow.getHandle(LEDGER_ID).query(summaryQuery);
  return trayCountProblem
    ? { ...status, reason: `${status.reason}. The last count failed: ${trayCountProblem}` }
    : status;
}

export async function statusOf(backend: Backend, id: string, run: Run, first?: StatusPage): Promise<StatusPage> {
  const { temporal } = backend;
  let record = await readRecord(temporal, run, first);
  if (!record) {
    const fresh = newRecord(await inputOf<OperationInput>(temporal, workflowIdOf(id)));
    record = {
      ...fresh,
      state: listedStateOf(run),
      revision: 0,
      nodeCount: fresh.nodes.length,
    };
  } else if (!endedAbruptly(run)) return withTrayCountProblem(backend, record);

  const changedAt = (run.closeTime ?? run.startTime).getTime();
  if (record.state === 'Scheduled')
    return {
      ...record,
      changedAt,
      wait: undefined,
      state: 'Failed',
      reason: 'its workflow was terminated before it started',
    };
  return {
    ...record,
    changedAt,
    wait: { kind: 'ledger' },
    reason: 'its workflow was terminated; waiting for its recovery to take over',
  };
}

export async function requireRun({ temporal }: Backend, id: string): Promise<Run> {
  const run = await findRun(temporal, id);
  if (!run) throw new Refusal('NOT_FOUND', `maintenance_id: there is no operation ${id}`);
  return run;
}

export async function* watchStatus(backend: Backend, id: string, signal: AbortSignal): AsyncGenerator<StatusPage> {
  let seen = '';
  const look = async (): Promise<StatusPage | undefined> => {
    const run = await requireRun(backend, id);
    const first = await readStatusPage(backend.temporal, run, 0);
    const stamp = `${run.runId} ${run.status.name} ${first?.revision}`;
    if (stamp === seen && first?.wait?.kind !== 'tray-count') return undefined;
    seen = stamp;
    return statusOf(backend, id, run, first);
  };

  for (let quietMs = 0, sent = ''; !signal.aborted;) {
    const status = await withTemporalDeadline(backend, look);
    const content = status && JSON.stringify({ ...status, revision: 0, changedAt: 0 });
    if (status && content && content !== sent) {
      [sent, quietMs] = [content, 0];
      yield status;
      if (isFinal(status.state)) return;
    }
    const pauseMs = Math.min(1000, 100 + quietMs / 5);
    await sleep(pauseMs, undefined, { signal });
    quietMs += pauseMs;
  }
}
