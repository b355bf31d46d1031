// When a rollout that is under way will end: the plan's estimate, of what is left.
import { setTimeout as sleep } from 'node:timers/promises';
import { LRUCache } from 'lru-cache';
import { askGuards, NO_OPERATION } from '../app/site-reads.js';
import { impactsOf } from '../app/unit-impacts.js';
import { isFinal } from '../core/operation/record.js';
import type { Story, RolloutStory } from '../core/record/story.js';
import { isPending, isBusy, unitsThat, wavesOf } from '../core/rollout/record.js';
import { traysLimit } from '../core/site/budget.js';
import { errorsIn } from '../core/site/guarding.js';
import { MINUTE } from '../core/time.js';
import { siteTime } from '../drivers/clock.js';
import type { Backend } from './backend.js';
import { estimateOf } from './estimate.js';

export interface ExpectedEnd {
  endsAt: number;
  /** Still to come. */
  idleGpuHours: number;
  /** Some users have no time limit. */
  isGuess: boolean;
}

/** No status waits longer for the guards. The reading goes on, and serves the next. */
const WAIT_MS = 300;
const outlooks = new LRUCache<string, { outlook?: ExpectedEnd }, () => Promise<ExpectedEnd | undefined>>({
  max: 100,
  ttl: MINUTE,
  allowStale: true,
  fetchMethod: async (_id, _stale, { context }) => ({ outlook: await context().catch(() => undefined) }),
});

/** Nothing if it is stopped, as only a person knows when that ends. */
export async function expectedEndOf(backend: Backend, story: Story | undefined): Promise<ExpectedEnd | undefined> {
  if (story?.subject !== 'rollout' || story.record.stop || isFinal(story.record.state)) return undefined;
  const asked = outlooks.fetch(story.id, { context: () => estimateRest(backend, story) }).catch(() => undefined);
  const outlook = (await Promise.race([asked, sleep(WAIT_MS, undefined, { ref: false })]))?.outlook;
  return outlook && { ...outlook, endsAt: Math.max(outlook.endsAt, siteTime()) };
}

async function estimateRest(backend: Backend, { input, record }: RolloutStory): Promise<ExpectedEnd | undefined> {
  const topology = await backend.inventory.topology();
  const impacts = impactsOf(input, topology);
  const units = unitsThat(record, (unit) => isPending(unit) || isBusy(unit)).map((unit) => impacts[unit] ?? []);
  const answers = await askGuards(backend.guards, NO_OPERATION, [...new Set(units.flat())]);
  if (errorsIn(answers).length > 0) return undefined;
  const room = { trays: traysLimit(backend.budget, topology) ?? Infinity, units: input.pace.waveSize };
  const estimate = estimateOf(backend, topology, input, units, answers, room);
  const cost = input.patience ? estimate?.patient : estimate?.now;
  const soaksMs = (input.pace.soakMs ?? 0) * (Math.max(...wavesOf(record, input.pace)) - record.wave);
  return (
    cost && {
      endsAt: Number(cost.endTime) + soaksMs,
      idleGpuHours: cost.idleGpuHours,
      isGuess: Boolean(estimate?.guess),
    }
  );
}

export function endToWire(
  story: Story | undefined,
  outlook: ExpectedEnd | undefined,
): Record<'expectedEndTime' | 'finishBy', Date | undefined> {
  const { finishBy } = story?.timing ?? {};
  return { expectedEndTime: outlook && new Date(outlook.endsAt), finishBy: finishBy ? new Date(finishBy) : undefined };
}
