import { ActivityCancellationType, proxyActivities } from '@temporalio/workflow';
import type { RoundActivities } from '../../activities/rollout-round.js';
import type { RolloutActivities, TrackedUnit } from '../../activities/rollout.js';
import { TASK_QUEUE } from '../../core/names.js';
import type { RolloutInput } from '../../core/rollout/input.js';
import { unitsThat, type RolloutRecord, type UnitProgress } from '../../core/rollout/record.js';

export const UNITS_PER_STEP = 20;
export const WATCH_MS = 6 * 3_600_000;
export const READ_AGAIN_MS = 10_000;

/** No wait goes past the rollout's expiry. */
export function cutAtExpiry({ request }: RolloutInput, mostMs: number): number {
  const untilExpiry = (request.expireTime ?? Infinity) - Date.now();
  return untilExpiry > 0 ? Math.min(mostMs, untilExpiry) : mostMs;
}

export function tracked(record: RolloutRecord, test: (unit: UnitProgress) => boolean): TrackedUnit[] {
  return unitsThat(record, test).map((unit) => ({ unit, state: 'Scheduled', ...record.units[unit] }));
}

/** Each is safe to repeat and fails only when Temporal does, so each is tried until it works. */
export function activities(summary: string, waitsMs = 0): RolloutActivities & RoundActivities {
  return proxyActivities<RolloutActivities & RoundActivities>({
    summary,
    taskQueue: TASK_QUEUE,
    startToCloseTimeout: waitsMs + 30 * 60_000,
    heartbeatTimeout: '20s',
    cancellationType: ActivityCancellationType.TRY_CANCEL,
    retry: { maximumInterval: '30s' },
  });
}
