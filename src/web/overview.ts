// One reading of the fleet serves every open page, and none is made while no page is open.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Backend } from '../api/backend.js';
import type { FleetMapper } from '../api/fleet.js';
import { withTemporalDeadline } from '../api/service.js';
import type { Fleet, Overview, Shelf } from '../core/fleet-page.js';
import { clip, messageOf } from '../core/text.js';
import { DAY } from '../core/time.js';
import { siteTime } from '../drivers/clock.js';
import { meshStatus } from '../mesh/protocol/status.js';
import type { Filter } from '../store/lists.js';
import { readCards } from './cards.js';
import { viewOf } from './lookup.js';
import { readRolloutCards } from './rollout-cards.js';

const REST_MS = 1500;
/** Reading goes on for so long after a page last asked. */
const WATCHED_MS = 5000;
const CARDS = 12;

export interface OverviewFeed {
  latest(): Promise<Overview>;
  stop(): void;
}

export function createOverviewFeed(backend: Backend, map: FleetMapper, workflowsUrl?: string): OverviewFeed {
  let overview: Overview = { readAt: siteTime(), workflowsUrl };
  let askedAt = 0;
  let isStopped = false;
  /** The first reading of the present spell, while there is one. */
  let first: Promise<void> | undefined;

  async function read(): Promise<void> {
    overview = await withTemporalDeadline(backend, () => readFleet(backend, map)).then(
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

async function readFleet(backend: Backend, map: FleetMapper): Promise<Fleet> {
  const { store, gpusPerTray } = backend;
  const since = siteTime() - DAY;
  const shelf = async (filter: Filter): Promise<Shelf> => {
    const operations = { ...filter, subject: 'operation' } as const;
    const first = await store.list(operations, { limit: CARDS });
    return { total: await store.count(operations), cards: await readCards(store, first, gpusPerTray) };
  };
  const readShelves = async (): Promise<Pick<Fleet, 'held' | 'running' | 'queued' | 'failed' | 'rollouts'>> => ({
    held: await shelf({ state: 'Held' }),
    running: await shelf({ state: 'In Progress' }),
    queued: await shelf({ state: 'Scheduled' }),
    failed: await shelf({ state: 'Failed', since }),
    rollouts: await readRolloutCards(backend, since),
  });
  const [{ site, racks, unhealthyNodes, problems, warnings }, meshes] = await Promise.all([
    map({ racks: [], withNodes: false }),
    troubledMeshes(backend),
  ]);
  const none = { total: 0, cards: [] };
  const shelves = await readShelves().catch((error: unknown) => {
    problems.push(`operations and rollouts are not shown: ${clip(messageOf(error), 200)}`);
    return { held: none, running: none, queued: none, failed: none, rollouts: [] };
  });
  return {
    pause: site?.pause && { by: site.pause.by, reason: site.pause.reason, at: Number(site.pause.time) },
    traysOut: site?.traysOut ?? 0,
    traysLimit: site?.traysLimit,
    problems,
    warnings,
    racks: racks.map(({ nodes, ...cells }) => cells),
    unhealthy: unhealthyNodes.flatMap(({ node, alerts }) => viewOf({ node, condition: 'unhealthy', notes: alerts })),
    meshes,
    ...shelves,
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
