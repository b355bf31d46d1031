// After a remedy, its alert must be seen to stay away. Time in which it could not be looked for does not count.
import { recordUnmended } from './mending.js';
import { setStatus, type Operation } from './operation.js';

/** A source that keeps failing must not keep the node waiting for ever. */
const TRIES = 3;

export interface FaultSeen {
  isBack: boolean;
  problem?: string;
}

export interface Settling {
  forMs: number;
  until: number;
  givesUpAt: number;
  /** Of the last look. */
  problem?: string;
}

export function startSettling(forMs: number, now: number): Settling {
  return { forMs, until: now + forMs, givesUpAt: now + TRIES * forMs };
}

export function showSettling(op: Operation, { until }: Settling): void {
  setStatus(op, { kind: 'mending', words: 'the fault must stay away', until });
}

/** Returns whether the wait is over. */
export function advanceSettling(op: Operation, settling: Settling, { isBack, problem }: FaultSeen): boolean {
  const blind = problem ?? settling.problem;
  const until = blind ? op.now + settling.forMs : settling.until;
  const failure = isBack ? 'the fault came back' : until > settling.givesUpAt ? blind : undefined;
  if (failure) recordUnmended(op, failure);
  else if (blind) showSettling(op, Object.assign(settling, { until, problem }));
  return failure !== undefined || op.now >= until;
}
