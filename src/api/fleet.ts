import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import { claimsQuery, summaryQuery } from '../app/messages/ledger.js';
import { readReports } from '../app/processes.js';
import { healthSources, NO_OPERATION, readHealth } from '../app/site-reads.js';
import { keyOf } from '../core/ledger/claim.js';
import { LIMITS } from '../core/limits.js';
import { LEDGER_ID } from '../core/names.js';
import { parseOrRefuse, Refusal } from '../core/refusal.js';
import { nameSchema, setOf } from '../core/request/values.js';
import { BY_NUMBER } from '../core/rollout/units.js';
import { CELLS, healthCondition, reservedConditions, type Condition } from '../core/site/fleet.js';
import { markedByOthers } from '../core/site/guarding.js';
import { describeAlert, type Alert } from '../core/site/health.js';
import type { NodeKind, SiteNode } from '../core/site/node.js';
import { troublesOf } from '../core/site/processes.js';
import { messageOf, someOf } from '../core/text.js';
import { siteTime } from '../drivers/clock.js';
import { addTo } from '../drivers/guards/names.js';
import type * as wire from '../gen/mnme/v1/maintenance.js';
import type { Backend } from './backend.js';
import { readWork } from './fleet-work.js';
import { siteStatusOf } from './site.js';
import { nodeToWire } from './to-wire.js';

const UNHEALTHY_LISTED = 100;
/** How long a map waits for the site. The reading goes on, and serves the next map. */
const READING_WAIT_MS = 8000;
const HASTE_MS = 200;
/** A reading is used for this many times as long as it took, so that looking at a large site cannot load it. */
const REUSE = 4;
const REUSE_MS_MAX = 60_000;

/** What has been read of the site so far. */
interface Reading {
  /** In the order of the map. */
  racks: Map<string, SiteNode[]>;
  alerts: Map<string, Alert[]>;
  /** The cordons and drains that are not mnme's. */
  closures: Map<string, string>;
  problems: string[];
  healthTime?: Date;
}

/** The empty name stands for the nodes that are in no rack. */
const filter = z.object({ racks: setOf(nameSchema.or(z.literal('')), LIMITS.pageSize) });

/** In haste, it does not wait for a reading of the whole site that is under way, once it knows the racks. */
export type FleetMapper = (
  request: wire.GetFleetMapRequest,
  how?: { inHaste?: boolean },
) => Promise<wire.FleetMap & { isLedgerStarting: boolean }>;

/** The site is read at most once in `restMs`. */
export function createFleetMapper(backend: Backend, restMs = 0): FleetMapper {
  const latestReading = createSiteReader(backend, restMs);
  return async (request, { inHaste = false } = {}) => {
    const wanted = parseOrRefuse(filter, request).racks;
    const { racks, alerts, closures, problems, healthTime } = await latestReading(inHaste);
    const unknown = wanted.filter((rack) => racks.size > 0 && !racks.has(rack));
    if (unknown.length > 0) throw new Refusal('NOT_FOUND', `racks: there is no rack ${someOf(unknown, 50)}`);

    const ledger = backend.temporal.workflow.getHandle(LEDGER_ID);
    const [summary, claims, reports] = await Promise.all([
      ledger.query(summaryQuery),
      ledger.query(claimsQuery, { withNodes: true }),
      readReports(backend.temporal),
    ]);
    const [site, work] = await Promise.all([siteStatusOf(backend, summary), readWork(backend, claims)]);
    const reserved = reservedConditions(claims);
    const conditionOf = ({ id }: SiteNode): Condition =>
      (work.booked.has(id) ? 'booked' : reserved.get(keyOf(id))) ?? healthCondition(alerts.get(id), closures.has(id));
    const mapped = (node: SiteNode): wire.MappedNode => ({
      node: nodeToWire(node),
      condition: conditionOf(node),
      notes: [alerts.get(node.id)?.map(describeAlert) ?? [], closures.get(node.id) ?? []].flat(),
    });
    const shown = [...racks].filter(([rack]) => wanted.length === 0 || wanted.includes(rack));
    const unhealthy = shown.flatMap(([, nodes]) =>
      nodes.filter((node) => alerts.get(node.id)?.length && conditionOf(node) === 'unhealthy'),
    );
    return {
      site,
      isLedgerStarting: summary.rebuilding && !summary.pause,
      racks: shown.map(([id, nodes]) => {
        const cells = (kind: NodeKind): string =>
          nodes.map((node) => (node.kind === kind ? CELLS[conditionOf(node)] : '')).join('');
        return {
          id,
          trays: cells('compute'),
          switches: cells('switch'),
          powerShelves: cells('power_shelf'),
          nodes: request.withNodes ? nodes.map(mapped) : [],
        };
      }),
      unhealthyNodes: unhealthy
        .slice(0, UNHEALTHY_LISTED)
        .map((node) => ({ node: nodeToWire(node), alerts: alerts.get(node.id)?.map(describeAlert) ?? [] })),
      operations: work.operations,
      heldRollouts: work.heldRollouts,
      rollouts: work.rollouts,
      // The record lags a moment behind the ledger.
      queuedOperations: Math.max(work.queued, site.waitingOperations),
      problems: [...problems, ...work.problems],
      warnings: troublesOf(reports).map(({ detail, fix }) => `${detail}; ${fix}`),
      healthTime,
    };
  };
}

/** Callers share one reading at a time. If it is slow they get the one before, or as much of it as there is. */
function createSiteReader(backend: Backend, restMs: number): (inHaste: boolean) => Promise<Reading> {
  let latest: Reading = { racks: new Map(), alerts: new Map(), closures: new Map(), problems: [] };
  let staleAt = 0;
  let reading: Promise<void> | undefined;
  const { promise: racksKnown, resolve: noteRacks } = Promise.withResolvers<void>();

  async function read(): Promise<void> {
    const startedAt = siteTime();
    const problems: string[] = [];
    // The racks of the last reading still place the ledger's nodes.
    const racks = await backend.inventory.topology().then(
      ({ nodes }) => byRack(nodes.values()),
      (error: unknown) => (problems.push(`inventory: ${messageOf(error)}`), latest.racks),
    );
    latest = { ...latest, racks };
    if (racks.size > 0) noteRacks();
    const health = await readAlerts(backend, [...racks.values()].flat(), problems);
    latest = { racks, ...health, problems, healthTime: new Date(startedAt) };
    staleAt = siteTime() + Math.min(REUSE_MS_MAX, Math.max(restMs, REUSE * (siteTime() - startedAt)));
  }

  return async (inHaste) => {
    if (siteTime() >= staleAt) reading ??= read().finally(() => (reading = undefined));
    const wait = (ms: number): Promise<void> => sleep(ms, undefined, { ref: false });
    if (reading)
      await Promise.race([reading, wait(READING_WAIT_MS), ...(inHaste ? [racksKnown.then(() => wait(HASTE_MS))] : [])]);
    if (!reading) return latest;
    const problems = [...latest.problems, 'health: it is still being read; ask again shortly'];
    // Nobody is shown the age of such a map, so old health is unknown.
    const isOld = inHaste && siteTime() - Number(latest.healthTime) > 2 * REUSE_MS_MAX;
    return { ...latest, problems, ...(isOld && { alerts: new Map(), healthTime: undefined }) };
  };
}

/** Health from the sources that answer. Each that does not adds a problem. */
async function readAlerts(
  backend: Backend,
  nodes: readonly SiteNode[],
  problems: string[],
): Promise<Pick<Reading, 'alerts' | 'closures'>> {
  const { inventory, guards } = healthSources(backend);
  const excuse = <T>(source: string, answer: Promise<T>, nothing: T): Promise<T> =>
    answer.catch((error: unknown) => (problems.push(`health from ${source}: ${messageOf(error)}`), nothing));
  const lenient: Parameters<typeof readHealth>[0] = {
    inventory: { ...inventory, health: (asked) => excuse('the inventory', inventory.health(asked), new Map()) },
    guards: guards.map((guard) => ({
      ...guard,
      status: (id, asked) => excuse(guard.name, guard.status(id, asked), []),
    })),
  };
  const { alerts, answers } = await readHealth(lenient, NO_OPERATION, nodes);
  // Silence from a source that is down is no bill of health.
  if (problems.length > 0) for (const [id, found] of alerts) if (found.length === 0) alerts.delete(id);
  return { alerts, closures: new Map(markedByOthers(nodes, answers).map(({ id, note }) => [id, note])) };
}

function byRack(nodes: Iterable<SiteNode>): Reading['racks'] {
  const racks: Reading['racks'] = new Map();
  const { compare } = BY_NUMBER;
  for (const node of nodes) addTo(racks, node.rack ?? '', node);
  for (const members of racks.values()) members.sort((a, b) => compare(a.hostname ?? a.id, b.hostname ?? b.id));
  return new Map([...racks].sort(([a], [b]) => compare(a, b)));
}
