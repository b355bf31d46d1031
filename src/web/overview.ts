// One reading of the fleet serves every open page, and none is made while no page is open.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Backend } from '../api/backend.js';
import type { FleetMapper } from '../api/fleet.js';
import { RETIRED } from '../api/retirement.js';
import { withTemporalDeadline } from '../api/service.js';
import type { Fleet, Overview, Shelf, Rack } from '../core/fleet-page.js';
import { HASH_LENGTH } from '../core/hash.js';
import { CELLS } from '../core/site/fleet.js';
import { foldHostList } from '../core/site/hostlist.js';
import { clip, messageOf } from '../core/text.js';
import { DAY } from '../core/time.js';
import { siteTime } from '../drivers/clock.js';
import type { Filter } from '../store/lists.js';
import { cardsOf } from './cards.js';
import { readChores } from './chores.js';
import { viewOf } from './lookup.js';
import { readRolloutCards } from './rollout-cards.js';

const REST_MS = 1500;
/** Reading goes on for so long after a page last asked. */
const WATCHED_MS = 5000;
const CARDS = 12;
const RACKS_NAMED = 50;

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

  async function read(inHaste: boolean): Promise<void> {
    const mapNow: FleetMapper = (request) => map(request, { inHaste });
    overview = await withTemporalDeadline(backend, () => readFleet(backend, mapNow)).then(
      (fleet) => ({ readAt: siteTime(), workflowsUrl, fleet }),
      (error: unknown) => ({ ...overview, error: clip(messageOf(error), 300) }),
    );
  }

  async function keepReading(): Promise<void> {
    let startedAt = siteTime();
    // A visitor waits for the first, so it shows what is known, and the next brings the health.
    await (first = read(true));
    for (;;) {
      // A slow site gets as much rest as it gave work.
      await sleep(Math.max(REST_MS, siteTime() - startedAt), undefined, { ref: false });
      if (isStopped || siteTime() - askedAt > WATCHED_MS) break;
      startedAt = siteTime();
      await read(false);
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
    // A retirement lasts for as long as its tray is away, and is no work under way.
    const retired = filter.state === 'In Progress' ? await store.list({ ...operations, ...RETIRED }) : [];
    const away = new Set(retired.map(({ id }) => id));
    const listed = await store.list(operations, { limit: CARDS + away.size });
    const ids = listed.flatMap(({ id }) => (away.has(id) ? [] : id)).slice(0, CARDS);
    const cards = cardsOf(await store.listStories({ ids }), gpusPerTray);
    return { total: (await store.count(operations)) - away.size, cards };
  };
  const readShelves = async (): Promise<Pick<Fleet, 'held' | 'running' | 'queued' | 'failed' | 'rollouts'>> => ({
    held: await shelf({ state: 'Held' }),
    running: await shelf({ state: 'In Progress' }),
    queued: await shelf({ state: 'Scheduled' }),
    failed: await shelf({ state: 'Failed', since }),
    rollouts: await readRolloutCards(backend, since),
  });
  const [{ site, racks, unhealthyNodes, problems, warnings, healthTime, isLedgerStarting }, chores, versions] =
    await Promise.all([
      map({ racks: [], withNodes: false }),
      readChores(backend),
      store.bookmark('versions').catch(() => undefined),
    ]);
  const none = { total: 0, cards: [] };
  const shelves = await readShelves().catch((error: unknown) => {
    problems.push(`operations and rollouts are not shown: ${clip(messageOf(error), 200)}`);
    return { held: none, running: none, queued: none, failed: none, rollouts: [] };
  });
  if (isLedgerStarting) problems.push('the ledger is starting');
  // Until health has been read, every tray would seem to be out.
  const namesSpenders = healthTime && shelves.queued.cards.some(({ waitsForBudget }) => waitsForBudget);
  const size = (packed: string): number => packed.length / (HASH_LENGTH + 1);
  return {
    chores,
    drift: versions && {
      behind: size(versions.drifted),
      total: size(versions.current + versions.drifted + versions.unknown),
    },
    spentBy: namesSpenders ? await findSpenders(map, racks) : [],
    pause: isLedgerStarting
      ? undefined
      : site?.pause && { by: site.pause.by, reason: site.pause.reason, at: Number(site.pause.time) },
    traysOut: site?.traysOut ?? 0,
    traysLimit: site?.traysLimit,
    problems,
    warnings,
    racks: racks.map(({ nodes, ...cells }) => cells),
    unhealthy: unhealthyNodes.flatMap(({ node, alerts }) => viewOf({ node, condition: 'unhealthy', notes: alerts })),
    ...shelves,
  };
}

/** The trays that count against the budget, of the first racks that have any. */
async function findSpenders(map: FleetMapper, racks: readonly Rack[]): Promise<string[]> {
  const isOut = (cell: string): boolean => cell !== CELLS.serving && cell !== CELLS.retired;
  const ids = racks.flatMap(({ id, trays }) => ([...trays].some(isOut) ? id : [])).slice(0, RACKS_NAMED);
  const found =
    ids.length > 0
      ? (await map({ racks: ids, withNodes: true })).racks.flatMap(({ nodes }) => nodes.flatMap(viewOf))
      : [];
  return foldHostList(
    found.flatMap(({ kind, condition, name }) => (kind === 'tray' && isOut(CELLS[condition]) ? name : [])),
  );
}
