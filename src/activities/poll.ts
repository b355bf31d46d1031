import { Context } from '@temporalio/activity';
import { setTimeout as sleep } from 'node:timers/promises';
import { digestOf } from '../core/hash.js';
import { pollAfterMs } from '../core/operation/pacing.js';

/** How long to keep looking. Without it, an activity looks once. */
export interface PollOptions {
  /** The digest of what the workflow already knows. */
  seen: string;
  forMs: number;
  /** Until then, only the end of the wait is worth reporting. */
  quietMs: number;
  pollMs: number;
  /** How long the workflow has waited already. */
  waitedMs: number;
}

export interface WithDigest {
  digest: string;
}

/** Looks until the wait is over, something has changed, or the time is up. Only a change of its `gist` counts as one. */
export async function poll<Sight extends object>(
  polling: PollOptions | undefined,
  look: () => Promise<Sight>,
  isOver: (sight: Sight) => boolean,
  gistOf: (sight: Sight) => object = (sight) => sight,
): Promise<Sight & WithDigest> {
  const startedAt = performance.now();
  const elapsed = (): number => performance.now() - startedAt;
  for (;;) {
    if (polling) {
      const pause = pollAfterMs(polling.pollMs, polling.waitedMs + elapsed());
      await Context.current().sleep(Math.ceil(Math.max(1, Math.min(pause, polling.forMs - elapsed()))));
    }
    const sight = await look();
    const digest = digestOf(gistOf(sight));
    const isNews = polling && digest !== polling.seen && elapsed() >= polling.quietMs;
    if (!polling || isNews || isOver(sight) || elapsed() >= polling.forMs) return { ...sight, digest };
  }
}

const SECOND_LOOK_MS = 1500;

/** A job that is just ending can look like one with no end, and nodes that are given back on that are lost for days. */
export function lookingTwiceIf<Sight>(
  isCostly: (sight: Sight) => boolean,
  look: () => Promise<Sight>,
): () => Promise<Sight> {
  return async () => {
    const sight = await look();
    return isCostly(sight) ? sleep(SECOND_LOOK_MS).then(look) : sight;
  };
}
