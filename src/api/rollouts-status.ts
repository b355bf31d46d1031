// Reading a rollout, and passing orders to it.
import { setTimeout as sleep } from 'node:timers/promises';
import { rolloutOrderSignal } from '../app/messages/rollout.js';
import { sendOrder } from '../app/send-order.js';
import { operationIdFor } from '../app/start-operation.js';
import { isWorthAuditing, latestOf, type Caller } from '../core/audit.js';
import { withSteers } from '../core/drain/steer.js';
import { isFinal } from '../core/operation/record.js';
import type { RolloutStory, StoryEvent } from '../core/record/story.js';
import { Refusal } from '../core/refusal.js';
import { rolloutWorkflowId } from '../core/rollout/input.js';
import {
  foreseeRolloutOrder,
  isPending,
  objectionToRollout,
  wavesOf,
  isFailing,
  type RolloutOrder,
  type RolloutRecord,
} from '../core/rollout/record.js';
import { siteTime } from '../drivers/clock.js';
import { log } from '../drivers/log.js';
import type { RolloutStatus, RolloutUnit } from '../gen/mnme/v1/rollout.js';
import type { Backend } from './backend.js';
import { withForesight } from './orders.js';
import { readGoingBack } from './rollouts-going-back.js';
import { endToWire, expectedEndOf } from './rollouts-end.js';
import { paceToWire } from './rollouts-plan.js';
import { withTemporalDeadline } from './service.js';
import { auditToWire, lifecycleToWire, skippedToWire } from './to-wire.js';

const WATCH_MS = 500;
const EARLIER_OPERATIONS = 20;

export async function getRollout(backend: Backend, id: string): Promise<RolloutStatus> {
  return statusOf(backend, await requireRollout(backend, id));
}

export async function* watchRollout(backend: Backend, id: string, signal: AbortSignal): AsyncGenerator<RolloutStatus> {
  for (let sent = ''; ; await sleep(WATCH_MS, undefined, { signal })) {
    const story = await withTemporalDeadline(backend, () => requireRollout(backend, id));
    const { state, changedAt, revision, audit } = story.record;
    const stamp = `${state} ${changedAt} ${revision} ${audit.length}`;
    if (stamp !== sent) yield await withTemporalDeadline(backend, () => statusOf(backend, story));
    if (isFinal(state)) return;
    sent = stamp;
  }
}

async function requireRollout({ follower }: Backend, id: string): Promise<RolloutStory> {
  const story = await follower.readRollout(id);
  if (!story) throw new Refusal('NOT_FOUND', `rollout_id: there is no rollout ${id}`);
  return story;
}

/** Passes an order on and returns the status after it. The workflow records the order before it acts. */
export async function orderRollout(
  backend: Backend,
  id: string,
  order: RolloutOrder,
  caller: Caller,
): Promise<RolloutStatus> {
  const before = (await withForesight(backend, () => requireRollout(backend, id)))?.record;
  const noEffect = before && foreseeRolloutOrder(order, before);
  const entry = { at: siteTime(), caller, action: order.action, dropped: noEffect?.objection };
  const heard =
    noEffect && !isWorthAuditing(latestOf(before.audit), entry)
      ? noEffect
      : await sendOrder(backend.temporal, rolloutWorkflowId(id), rolloutOrderSignal, order, caller);

  const story = await requireRollout(backend, id);
  const { record } = story;
  if (!heard && !isFinal(record.state)) throw new Refusal('UNAVAILABLE', `rollout ${id} did not answer; try again`);
  const objection = heard ? heard.objection : objectionToRollout(order, record);
  log.info({ rolloutId: id, caller: caller.name, reason: order.reason, refused: objection }, order.action);
  if (objection) throw new Refusal('FAILED_PRECONDITION', `cannot ${order.action} ${id}: ${objection}`);
  return statusOf(backend, story);
}

async function statusOf(backend: Backend, story: RolloutStory): Promise<RolloutStatus> {
  const { input, record, summary } = story;
  const { id, pace, accepted } = input;
  const { soak } = record;
  const hasEnded = isFinal(record.state);
  const isSteering = input.patience && !hasEnded && !record.stop;
  const steers = isSteering ? await backend.store.bookmark('steers').catch(() => undefined) : undefined;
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
      touched: isFailing(progress) && !progress.isUntouched,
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
    status: lifecycleToWire({ ...record, reason: withSteers(record.reason, id, steers) }),
    units,
    summary,
    createTime: new Date(accepted.at),
    updateTime: new Date(record.changedAt),
    audit: latestOf(record.audit).map((entry) => auditToWire(entry, id)),
    ...paceToWire(pace),
    ...endToWire(story, await expectedEndOf(backend, story)),
    paused: record.stop?.kind === 'paused' && !hasEnded,
    skippedActivities: skippedToWire(input.work.skipped),
    soakEndTime: soak?.isDue && soak.until !== undefined && !hasEnded ? new Date(soak.until) : undefined,
    soakFindings:
      soak?.found || soak?.accepted.length ? soakFindingsIn(await backend.store.loadEvents(id).catch(() => [])) : [],
    goingBack: await readGoingBack(backend, input, record),
  };
}

/** A resume wipes a finding from the status, and not from the events. */
function soakFindingsIn(events: readonly StoryEvent[]): string[] {
  return events.flatMap((event) => {
    const { soak, stop } = event.kind === 'status' ? (event.changes as Partial<RolloutRecord>) : {};
    return soak?.found && stop ? stop.reason : [];
  });
}
