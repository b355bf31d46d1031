import type { RankHealth } from '../../core/mesh/health.js';
import { reportedModelState } from '../../core/mesh/model.js';
import { currentPlannedOutage } from '../../core/mesh/planned-outage.js';
import { deadlineOf, runningLatches } from '../../core/mesh/rank-state.js';
import { recoveryStatusOf } from '../../core/mesh/recovery.js';
import { digest } from '../protocol/signing.js';
import { monotonicNow, Rank } from './rank.js';

export function currentHealth({ state, parts }: Rank): RankHealth {
  const { generation, phase, ready, view, latches, failure } = state;
  const now = monotonicNow();
  const planned = currentPlannedOutage(state, now);
  return {
    generation,
    phase,
    local_ready: ready,
    view_digest: phase === 'armed' ? digest({ ...view, [parts.config.rank]: generation }) : null,
    model: reportedModelState(state),
    latches: runningLatches(latches).map(([latch, running]) => ({
      latch,
      remaining_ms: Math.max(0, Math.round(deadlineOf(running, state) - now)),
      detail: running.detail,
    })),
    held: parts.marks.operations('held'),
    releasing: parts.marks.operations('releasing'),
    waiting_for: state.waitingFor,
    reason: failure?.reason,
    error: failure?.detail,
    model_wanted: state.wanted,
    container_fault: state.containerFault,
    recovery: recoveryStatusOf(state),
    planned_outage: planned && { id: planned.id, reason: planned.reason, remaining_ms: Math.ceil(planned.until - now) },
    planned_outage_limit_ms: parts.config.plannedOutageLimitMs,
  };
}
