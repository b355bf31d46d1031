// One reading of the fleet serves every open page, and none is made while no page is open.
import { setTimeout as sleep } from 'node:timers/promises';
import pMap from 'p-map';
import type { Backend } from '../api/backend.js';
import { openIn, type FleetMapper } from '../api/fleet.js';
import { withTemporalDeadline } from '../api/service.js';
import { listRuns, quote } from '../api/visibility.js';
import { OPERATION_TYPES, STATE_KEY } from '../app/messages/listing.js';
import type { Fleet, Overview, Shelf } from '../core/fleet-page.js';
import { clip, messageOf } from '../core/text.js';
import { DAY } from '../core/time.js';
import { siteTime } from '../drivers/clock.js';
import { meshStatus } from '../mesh/protocol/status.js';
import { Cards } from './cards.js';
import { viewOf } from './lookup.js';
import { createRolloutReader } from './rollout-cards.js';

const REST_MS = 1500;
/** Reading goes on for so long after a page last asked. */
const WATCHED_MS = 5000;
const CARDS = 12;

export interface OverviewFeed {
  latest(): Promise<Overview>;
  stop(): void;
}

export function createOverviewFeed(backend: Backend, map: FleetMapper, workflowsUrl?: string): OverviewFeed {
  const readFleet = createFleetReader(backend, map);
  let overview: Overview = { readAt: siteTime(), workflowsUrl };
  let askedAt = 0;
  let isStopped = false;
  /** The first reading of the present spell, while there is one. */
  let first: Promise<void> | undefined;

  async function read(): Promise<void> {
    overview = await withTemporalDeadline(backend, readFleet).then(
      (fleet) => ({ readAt: siteTime(), workflowsUrl, fleet }),
      (error: unknown) => ({ ...overview, error: clip(messageOf(error), 300) }),
    );
  }

  async function keepReading(): Promise<void> {
    let startedAt = siteTime();
    await (first = read());
    for (;;) {
      // A slow site gets as much rest as it gave work.
      await sleep(Math.max(REST_MS, siteTime() - startedAt), undefined, { ref: false });
      if (isStopped || siteTime() - askedAt > WATCHED_MS) break;
      startedAt = siteTime();
      await read();
    }
    first = undefined;
  }

  return {
    async latest() {
      askedAt = siteTime();
      if (!first) void keepReading();
      await Promise.race([first, sleep(WATCHED_MS / 2, undefined, { ref: false })]);
      return overview;
    },
    stop: () => void (isStopped = true),
  };
}

function createFleetReader(backend: Backend, map: FleetMapper): () => Promise<Fleet> {
  const cards = new Cards(backend.temporal, backend.gpusPerTray);
  const readRollouts = createRolloutReader(backend, cards);

  async function shelf(query: string): Promise<Shelf> {
    const { runs, nextPageToken } = await listRuns(backend, query, { pageSize: CARDS, pageToken: '' });
    return {
      total: nextPageToken ? (await backend.temporal.workflow.count(query)).count : runs.length,
      cards: await pMap(runs, (run) => cards.readListed(run), { concurrency: 4 }),
    };
  }

  return async () => {
    cards.newRound();
    const since = new Date(siteTime() - DAY);
    const [{ site, racks, unhealthyNodes, problems, warnings }, held, running, queued, failed, rollouts, meshes] =
      await Promise.all([
        map({ racks: [], withNodes: false }),
        shelf(openIn('Held')),
        shelf(openIn('In Progress')),
        shelf(openIn('Scheduled')),
        shelf(`${OPERATION_TYPES} AND ${STATE_KEY.name} = 'Failed' AND CloseTime >= ${quote(since.toISOString())}`),
        readRollouts(since).catch((error: unknown) => `rollouts: ${clip(messageOf(error), 200)}`),
        troubledMeshes(backend),
      ]);
    return {
      pause: site?.pause && { by: site.pause.by, reason: site.pause.reason, at: Number(site.pause.time) },
      traysOut: site?.traysOut ?? 0,
      traysLimit: site?.traysLimit,
      problems: typeof rollouts === 'string' ? [...problems, rollouts] : problems,
      warnings,
      racks: racks.map(({ nodes, ...cells }) => cells),
      unhealthy: unhealthyNodes.flatMap(({ node, alerts }) => viewOf({ node, condition: 'unhealthy', notes: alerts })),
      meshes,
      held,
      running,
      queued,
      failed,
      rollouts: typeof rollouts === 'string' ? [] : rollouts,
    };
  };
}

async function troubledMeshes({ meshes }: Backend): Promise<Fleet['meshes']> {
  const polls = meshes.map(async ({ nodes, open }) => {
    try {
      const { mesh, problems, needsPerson } = await meshStatus(open());
      const problem = needsPerson ?? problems.join('; ');
      return problem ? [{ id: mesh, problem }] : [];
    } catch (error) {
      return [{ id: `of ${nodes[0]}`, problem: messageOf(error) }];
    }
  });
  return (await Promise.all(polls)).flat();
}
