import type { RankHealth } from '../../core/mesh/health.js';
import { currentPlannedOutage } from '../../core/mesh/planned-outage.js';
import { deadlineOf, runningLatches, type RankState } from '../../core/mesh/rank-state.js';
import { recoveryStatusOf } from '../../core/mesh/recovery.js';
import { digest } from '../protocol/signing.js';
import { monotonicNow, type Rank } from './rank.js';

/** Every peer asks in every round, so working it out for each would take time by the square of their number. */
const viewDigests = new WeakMap<RankState['view'], string>();

function viewDigestOf({ view, rank, generation }: RankState): string {
  const known = viewDigests.get(view) ?? digest({ ...view, [rank]: generation });
  viewDigests.set(view, known);
  return known;
}

export function currentHealth({ state, parts }: Rank): RankHealth {
  const { generation, phase, ready, latches, failure } = state;
  const now = monotonicNow();
  const planned = currentPlannedOutage(state, now);
  return {
    generation,
    phase,
    local_ready: ready,
    view_digest: phase === 'armed' ? viewDigestOf(state) : null,
    model: state.model,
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
    stops: state.stops,
    container_fault: state.containerFault,
    liveness_fault: state.intent === 'run' ? state.livenessFault : undefined,
    fabric_addresses: parts.config.links.ports.map(({ address }) => address),
    recovery: recoveryStatusOf(state),
    planned_outage: planned && { id: planned.id, reason: planned.reason, remaining_ms: Math.ceil(planned.until - now) },
    planned_outage_limit_ms: parts.config.plannedOutageLimitMs,
  };
}
