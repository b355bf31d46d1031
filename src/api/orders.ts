// Giving an operation an order. Temporal takes 10,000 signals for a run, so none is spent on what is sure to do nothing.
import { setTimeout as sleep } from 'node:timers/promises';
import { WorkflowNotFoundError } from '@temporalio/client';
import { calendarFor } from '../app/calendar.js';
import { summaryQuery } from '../app/messages/ledger.js';
import { orderSignal } from '../app/messages/operation.js';
import { findRun, inputOf, isRunning, readRecord, type Run } from '../app/runs.js';
import { hasNoSignalsLeft, sendOrder } from '../app/send-order.js';
import { startRecovery } from '../app/start-recovery.js';
import { isWorthAuditing, type Caller, type NoEffect } from '../core/audit.js';
import { closedAt } from '../core/calendar/aim.js';
import { isPausedFor } from '../core/ledger/judge.js';
import { LEDGER_ID, workflowIdOf } from '../core/names.js';
import { nodesToRetry } from '../core/operation/causes.js';
import { foreseeOrder } from '../core/operation/foresee.js';
import { describeClosedToRetry, HISTORY_IS_FULL, SITE_IS_PAUSED } from '../core/operation/hold.js';
import type { OperationInput } from '../core/operation/input.js';
import { objectionTo, type Order } from '../core/operation/orders.js';
import { isFinal, isTaken, type OperationRecord } from '../core/operation/record.js';
import { Refusal } from '../core/refusal.js';
import { impactedNodes, scopeOf } from '../core/request/scope.js';
import { siteTime } from '../drivers/clock.js';
import { log } from '../drivers/log.js';
import type { Backend } from './backend.js';
import { statusOf, type Status } from './status.js';

/** With no answer by then the order is sent unjudged, so that one given while no worker runs is obeyed later. */
const FORESIGHT_MS = 8000;

/** Passes an order on and returns the status after it. The workflow records the order before it acts. */
export async function giveOrder(backend: Backend, id: string, order: Order, caller: Caller): Promise<Status> {
  const run = await findRun(backend.temporal, id);
  const heard = run && (await deliver(backend, id, run, order, caller));

  const status = await statusOf(backend, id);
  if (!heard && !isFinal(status.state))
    throw new Refusal('UNAVAILABLE', `operation ${id} is being recovered; try again shortly`);
  const objection = heard ? heard.objection : objectionTo(order, status, siteTime());
  log.info({ operationId: id, caller: caller.name, reason: order.reason, refused: objection }, order.action);
  if (objection) throw new Refusal('FAILED_PRECONDITION', `cannot ${order.action} ${id}: ${objection}`);
  return status;
}

async function deliver(
  backend: Backend,
  id: string,
  run: Run,
  order: Order,
  caller: Caller,
): Promise<NoEffect | undefined> {
  const { temporal } = backend;
  if (!isRunning(run)) return undefined;
  const { record, noEffect } =
    (await withForesight(backend, async () => {
      const read = await readRecord(temporal, run);
      return { record: read, noEffect: read && (await foresee(backend, read, order)) };
    })) ?? {};
  const entry = { at: siteTime(), caller, action: order.action, dropped: noEffect?.objection };
  if (record && noEffect && !isWorthAuditing(record.audit, entry)) return noEffect;

  try {
    const heard = await sendOrder(temporal, run.workflowId, orderSignal, order, caller);
    // Thousands of signals fill a history before they reach their own limit.
    if (heard?.objection !== HISTORY_IS_FULL || noEffect || run.type === 'recovery') return heard;
  } catch (error) {
    if (!hasNoSignalsLeft(error)) throw error;
    if (noEffect) return noEffect;
  }
  return handToRecovery(backend, id, run, order, caller);
}

/** Nothing if the look fails or takes too long. */
export function withForesight<T>({ temporal }: Backend, look: () => Promise<T>): Promise<T | undefined> {
  const tooLong = sleep(FORESIGHT_MS, undefined, { ref: false });
  return Promise.race([temporal.withDeadline(Date.now() + FORESIGHT_MS, look), tooLong]).catch(() => undefined);
}

async function foresee(backend: Backend, record: OperationRecord, order: Order): Promise<NoEffect | undefined> {
  const noEffect = foreseeOrder(order, record, siteTime());
  if (noEffect || order.action !== 'retry') return noEffect;
  const objection = await findWaitForRetry(backend, record);
  return objection === undefined ? undefined : { objection };
}

/** The two objections to a retry that a script would wait out: the calendar and the pause. */
async function findWaitForRetry(backend: Backend, record: OperationRecord): Promise<string | undefined> {
  const { temporal, inventory } = backend;
  const nodes = nodesToRetry(record);
  const { request } = await inputOf<OperationInput>(temporal, workflowIdOf(record.id));
  if (nodes.length > 0 && !request.ignoreWindows) {
    // The topology that is at hand will do, and a script must not have the inventory read at each try.
    const topology = await inventory.topology();
    const impact = impactedNodes(topology, { scope: scopeOf(nodes), extraSafeguardNodes: scopeOf([]) });
    const ids = impact.map(({ id }) => id);
    const closed = closedAt(calendarFor(backend.calendar(), topology, ids), siteTime());
    if (closed) return describeClosedToRetry(closed);
  }
  const ledger = await temporal.workflow.getHandle(LEDGER_ID).query(summaryQuery);
  return isPausedFor(ledger, true) ? SITE_IS_PAUSED : undefined;
}

/** A run that can hear no more is replaced by a recovery, which keeps its nodes, its record and its audit. */
async function handToRecovery(
  backend: Backend,
  id: string,
  run: Run,
  order: Order,
  caller: Caller,
): Promise<NoEffect | undefined> {
  const { temporal } = backend;
  const isAtRest = (status: Status): boolean => status.state === 'Held' || isTaken(status);
  const status = await statusOf(backend, id);
  const noEffect = foreseeOrder(order, status, siteTime());
  if (noEffect) return noEffect;
  // Work on hardware is not cut off for less than a forced release.
  if (!isAtRest(status) && order.action !== 'force-release')
    return {
      objection: `Temporal takes no more signals for it; "temporal workflow cancel --workflow-id ${run.workflowId}" aborts it`,
    };

  await temporal.workflow
    .getHandle(run.workflowId, run.runId)
    .terminate(`it has had too many signals, so a recovery takes the ${order.action} of ${caller.name}`)
    .catch((error: unknown) => (error instanceof WorkflowNotFoundError ? undefined : Promise.reject(error)));
  await startRecovery(temporal, id);
  for (const giveUpAt = Date.now() + FORESIGHT_MS; Date.now() < giveUpAt; await sleep(100)) {
    const now = await statusOf(backend, id);
    if (isFinal(now.state) || (isAtRest(now) && now.wait?.kind !== 'ledger'))
      return sendOrder(temporal, workflowIdOf(id, true), orderSignal, order, caller);
  }
  return undefined;
}
