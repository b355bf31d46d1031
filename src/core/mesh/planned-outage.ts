// An outage that was announced. Until its end no latch runs out; `deadlineOf` has that rule.
import { answersIn, type PollResult } from './health.js';
import { shortDetail, type PlannedOutage, type RankState } from './rank-state.js';
import { ALL_RANKS_TOLD_MS } from './timing.js';

/** One that is over stays in the state, because it still sets the deadline of a latch that began during it. */
export function currentPlannedOutage({ plannedOutage }: RankState, now: number): PlannedOutage | undefined {
  return plannedOutage && now < plannedOutage.until ? plannedOutage : undefined;
}

/** The same announcement may arrive twice, and does not move the end. */
export function planOutage(state: RankState, id: string, reason: string, forMs: number, now: number): RankState {
  if (state.plannedOutage?.id === id) return state;
  return { ...state, plannedOutage: { id, reason: shortDetail(reason), announcedAt: now, until: now + forMs } };
}

export function callOffOutage(state: RankState, id: string): RankState {
  return state.plannedOutage?.id === id ? { ...state, plannedOutage: undefined } : state;
}

/** It holds on all ranks or on none, also when the announcement or its withdrawal did not reach everyone. */
export function observePeerOutagePlans(state: RankState, peers: readonly PollResult[], probedAt: number): RankState {
  const planned = currentPlannedOutage(state, probedAt);
  if (!planned || probedAt < planned.announcedAt + ALL_RANKS_TOLD_MS) return state;
  const agreed = answersIn(peers).every(({ health }) => health.planned_outage?.id === planned.id);
  return agreed ? state : callOffOutage(state, planned.id);
}
