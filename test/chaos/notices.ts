// What needs a person must reach one, although the receiver fails and the workers die.
import { setTimeout as sleep } from 'node:timers/promises';
import { stateOf } from '../support/operator.js';
import type { Operation } from './judge.js';
import type { Rig } from './rig.js';

export const TOLD_OF = ['held', 'failed', 'paused', 'drift', 'mesh', 'ready', 'evicted'];
/** A notice is sent again at least once a minute. A backlog may take longer on a busy machine, but it keeps moving. */
const SILENCE_MAX_MS = 90_000;

export async function judgeNotices({ receiver }: Rig, operations: Operation[]) {
  const due = operations.flatMap(({ id, status, wasHeld, take, isMending }) =>
    Object.entries({ held: wasHeld, failed: stateOf(status) === 'Failed' && !isMending, ready: take?.handsIn }).flatMap(
      ([type, isDue]) => (isDue ? { id, type } : []),
    ),
  );
  const missing = () => due.filter(({ id, type }) => !receiver.json.some((got) => got.id === id && got.type === type));
  for (let left = Infinity, movedAt = Date.now(); left > 0 && Date.now() < movedAt + SILENCE_MAX_MS; await sleep(500))
    if (missing().length < left) [left, movedAt] = [missing().length, Date.now()];
  return missing().map(({ id, type }) => ({ rule: 'notice', message: `nobody got the notice "${type}" of ${id}` }));
}
