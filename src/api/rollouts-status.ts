// Reading a rollout, and passing orders to it.
import { setTimeout as sleep } from 'node:timers/promises';
import { rolloutOrderSignal } from '../app/messages/rollout.js';
import { sendOrder } from '../app/send-order.js';
import { operationIdFor } from '../app/start-operation.js';
import { isWorthAuditing, type Caller } from '../core/audit.js';
import { isFinal } from '../core/operation/record.js';
import { Refusal } from '../core/refusal.js';
import { rolloutSummary, rolloutWorkflowId, type RolloutInput } from '../core/rollout/input.js';
import {
  foreseeRolloutOrder,
  isPending,
  objectionToRollout,
  wavesOf,
  type RolloutOrder,
  type RolloutRecord,
} from '../core/rollout/record.js';
import { siteTime } from '../drivers/clock.js';
import { log } from '../drivers/log.js';
import type { RolloutStatus, RolloutUnit } from '../gen/mnme/v1/rollout.js';
import type { Backend } from './backend.js';
import { withForesight } from './orders.js';
import { readGoingBack } from './rollouts-going-back.js';
import { paceToWire } from './rollouts-plan.js';
import { readInput, readProgress } from './rollouts-read.js';
import { withTemporalDeadline } from './service.js';
import { auditToWire, lifecycleToWire, skippedToWire } from './to-wire.js';

const WATCH_MS = 500;
const EARLIER_OPERATIONS = 20;

export async function getRollout(backend: Backend, id: string): Promise<RolloutStatus> {
  const input = await readInput(backend, id);
  return statusOf(backend, input, await readProgress(backend, input));
}

export async function* watchRollout(backend: Backend, id: string, signal: AbortSignal): AsyncGenerator<RolloutStatus> {
  const input = await withTemporalDeadline(backend, () => readInput(backend, id));
  for (let last: RolloutRecord | undefined; ; await sleep(WATCH_MS, undefined, { signal })) {
    const record = await withTemporalDeadline(backend, () => readProgress(backend, input, last));
    if (record !== last) yield await withTemporalDeadline(backend, () => statusOf(backend, input, record));
    if (isFinal(record.state)) return;
    last = record;
  }
}

/** Passes an order on and returns the status after it. The workflow records the order before it acts. */
export async function orderRollout(
  backend: Backend,
  id: string,
  order: RolloutOrder,
  caller: Caller,
): Promise<RolloutStatus> {
  const input = await readInput(backend, id);
  const before = await withForesight(backend, () => readProgress(backend, input));
  const noEffect = before && foreseeRolloutOrder(order, before);
  const entry = { at: siteTime(), caller, action: order.action, dropped: noEffect?.objection };
  const heard =
    noEffect && !isWorthAuditing(before.audit, entry)
      ? noEffect
      : await sendOrder(backend.temporal, rolloutWorkflowId(id), rolloutOrderSignal, order, caller);

  const record = await readProgress(backend, input);
  if (!heard && !isFinal(record.state)) throw new Refusal('UNAVAILABLE', `rollout ${id} did not answer; try again`);
  const objection = heard ? heard.objection : objectionToRollout(order, record);
  log.info({ rolloutId: id, caller: caller.name, reason: order.reason, refused: objection }, order.action);
  if (objection) throw new Refusal('FAILED_PRECONDITION', `cannot ${order.action} ${id}: ${objection}`);
  return statusOf(backend, input, record);
}

async function statusOf(backend: Backend, input: RolloutInput, record: RolloutRecord): Promise<RolloutStatus> {
  const { id, pace, accepted } = input;
  const { soak } = record;
  const hasEnded = isFinal(record.state);
  const waves = wavesOf(record, pace);
  const units = record.units.map((progress, unit): RolloutUnit => {
    const { state, without, attempt = 0, repair, reason = '' } = progress;
    const skipped = without === 'skipped';
    const hasOperation = !isPending(progress) && !without;
    return {
      wave: waves[unit] ?? 0,
      label: input.units[unit]?.label ?? '',
      operationId: hasOperation ? { value: operationIdFor(id, { unit, attempt }) } : undefined,
      skipped,
      repairId: repair ? { value: repair } : undefined,
      earlierOperationIds: Array.from({ length: Math.min(attempt, EARLIER_OPERATIONS) }, (_, back) => ({
        value: operationIdFor(id, { unit, attempt: attempt - 1 - back }),
      })),
      state,
      reason: reason || (skipped ? 'already matches the manifest' : ''),
      ...(isPending(progress) &&
        (hasEnded ? { state: 'Cancelled', reason: 'its turn never came' } : { reason: 'waiting for its turn' })),
    };
  });
  return {
    id: { value: id },
    status: lifecycleToWire(record),
    units,
    summary: rolloutSummary(input),
    createTime: new Date(accepted.at),
    updateTime: new Date(record.changedAt),
    audit: record.audit.map((entry) => auditToWire(entry, id)),
    ...paceToWire(pace),
    paused: record.stop?.kind === 'paused' && !hasEnded,
    skippedActivities: skippedToWire(input.work.skipped),
    soakEndTime: soak?.isDue && soak.until !== undefined && !hasEnded ? new Date(soak.until) : undefined,
    goingBack: await readGoingBack(backend, input, record),
  };
}
