import { Context } from '@temporalio/activity';
import pMap from 'p-map';
import type { Drivers } from '../app/drivers.js';
import { progressQuery } from '../app/messages/rollout.js';
import { requireCaughtUp } from '../app/record/follower.js';
import { inputOf } from '../app/runs.js';
import { findSickNodes } from '../app/sick-nodes.js';
import { LIMITS } from '../core/limits.js';
import {
  exposedNodes,
  operationsToSoak,
  unitsThatRan,
  withForgotten,
  type ExposedNode,
} from '../core/rollout/changed.js';
import { rolloutWorkflowId, type RolloutInput } from '../core/rollout/input.js';
import type { UnitNews } from '../core/rollout/record.js';
import { findingOf, type SoakSight } from '../core/rollout/soak.js';
import { clip, messageOf } from '../core/text.js';
import { siteTime } from '../drivers/clock.js';

export type SoakSeen = SoakSight & { news: UnitNews[] };

const POLLS_PER_LOOK = 3;
/** However many nodes have been updated, the site rests this many times as long as a reading took. */
const REST_PER_READ = 3;
const ANSWER_MS = 30_000;

export function createSoakWatch(
  drivers: Drivers,
): (id: string, forMs: number, readNews: () => Promise<UnitNews[]>) => Promise<SoakSeen> {
  const { temporal, follower } = drivers;

  /** Nothing if it ended before the record begins. */
  async function exposedBy(id: string): Promise<ExposedNode[] | undefined> {
    const story = await temporal.withDeadline(Date.now() + ANSWER_MS, () => follower.readOperation(id));
    return story && exposedNodes(story.record);
  }

  return async (id, forMs, readNews) => {
    const input = await inputOf<RolloutInput>(temporal, rolloutWorkflowId(id));
    const { timings } = input;
    // Asked for, so that no step copies every unit into the history.
    const record = await temporal.workflow.getHandle(rolloutWorkflowId(id)).query(progressQuery);
    if (!record?.soak) throw new Error(`rollout ${id} does not soak`);
    const { until = Infinity, accepted, problem } = record.soak;
    const operations = operationsToSoak(id, record);

    const look = async (): Promise<SoakSight> => {
      try {
        requireCaughtUp(follower);
        const exposed = await pMap(operations, exposedBy, { concurrency: 8 });
        const forgotten = operations.filter((_, at) => !exposed[at]);
        const recalled = exposed.flatMap((some) => some ?? []);
        const nodes =
          forgotten.length > 0
            ? withForgotten(recalled, await drivers.inventory.topology(), input, unitsThatRan(id, record, forgotten))
            : recalled;
        const hasPassed = siteTime() >= until;
        const sick = await findSickNodes(drivers, nodes, accepted);
        return sick.length > 0 ? { found: findingOf(sick) } : { hasPassed };
      } catch (error) {
        return { problem: clip(messageOf(error), LIMITS.detailLength) };
      }
    };

    for (const giveUpAt = siteTime() + forMs; ;) {
      const lookedAt = siteTime();
      const [sight, news] = [await look(), await readNews()];
      const isNews = sight.found || sight.hasPassed || !sight.problem !== !problem || news.length > 0;
      if (isNews || siteTime() >= giveUpAt) return { ...sight, news };
      const restMs = Math.max(POLLS_PER_LOOK * timings.guardPollMs, REST_PER_READ * (siteTime() - lookedAt));
      const nextAt = Math.min(siteTime() + restMs, giveUpAt, lookedAt < until ? until : Infinity);
      await Context.current().sleep(Math.ceil(Math.max(1, nextAt - siteTime())));
    }
  };
}
