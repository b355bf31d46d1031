// From a rollout's targets to its units, and from a unit to its operation.
import { LIMITS } from '../limits.js';
import { FORMAT, type OperationInput } from '../operation/input.js';
import { Refusal } from '../refusal.js';
import { ACTIVITIES, isImage } from '../request/activities.js';
import { impactedNodes, scopeOf } from '../request/scope.js';
import { activitiesOf, appliesTo, describeWork, type Work } from '../request/work.js';
import { describeUnknownReach, hasKnownReach, impactOf, racksOf } from '../site/impact.js';
import { NODE_KINDS, type SiteNode } from '../site/node.js';
import type { Topology } from '../site/topology.js';
import { clip, count, someOf } from '../text.js';
import { ROLLOUT_LIMITS, type RolloutInput, type Unit } from './input.js';
import { forEach, groupBy, type Steps } from './steps.js';

/** Trays that disturb only themselves go together by domain, up to this many. */
const TRAYS_TOGETHER = 72;
/** r2 comes before r10. */
export const BY_NUMBER = new Intl.Collator('en', { numeric: true });

interface Cluster {
  targets: SiteNode[];
  impact: Set<SiteNode>;
}

/** The site's limits, apart from its own budget. */
export interface UnitLimits {
  traysTogether: number;
  /** Throws if the unit could never run. */
  check(impact: SiteNode[], place: string): void;
}

/** Units whose impacts do not overlap, so that no node is drained twice. `racks` are those that were asked for whole. */
export function* planUnits(
  topology: Topology,
  named: readonly SiteNode[],
  racks: ReadonlySet<string>,
  work: Work,
  traysLimit = Infinity,
  byTray = false,
  limits?: UnitLimits,
): Steps<Unit[]> {
  const targets = yield* targetsWithWork(topology, named, work, byTray);
  const mostTrays = Math.min(traysLimit, limits?.traysTogether ?? Infinity, byTray ? 1 : TRAYS_TOGETHER);
  const clusters = yield* findClusters(topology, yield* groupAlike(targets, mostTrays, work.firmware?.isTogether));
  if (clusters.size > ROLLOUT_LIMITS.units) {
    const problem = `it makes ${clusters.size} units, and the limit is ${ROLLOUT_LIMITS.units}`;
    throw new Refusal('INVALID_ARGUMENT', `scope: ${problem}`);
  }
  yield* checkBudget(clusters, traysLimit);
  for (const { impact, targets: own } of clusters) {
    limits?.check([...impact], placeOf(own));
    yield;
  }

  const places = yield* groupBy(clusters, ({ targets: own }) =>
    byTray ? clip(someOf(own.map(({ hostname, id }) => hostname ?? id)), LIMITS.nameLength) : placeOf(own),
  );
  const units: Unit[] = [];
  for (const [place, sharing] of places) {
    for (const [at, { targets: own }] of sharing.entries()) {
      const label = sharing.length > 1 ? `${place} (${at + 1} of ${sharing.length})` : place;
      insertByLabel(units, { label, ...nameBriefly(topology, own, racks, work) });
      yield;
    }
  }
  return units;
}

/** A shelf that has nothing to do must not cost its rack a drain. */
function* targetsWithWork(
  topology: Topology,
  named: readonly SiteNode[],
  work: Work,
  byTray: boolean,
): Steps<SiteNode[]> {
  const kinds = NODE_KINDS.filter((kind) => hasWork(work, { kind }));
  const targets: SiteNode[] = [];
  const adrift: string[] = [];
  const others: string[] = [];
  yield* forEach(named, (node) => {
    if (!kinds.includes(node.kind)) return;
    targets.push(node);
    if (!hasKnownReach(topology, node)) adrift.push(node.id);
    if (byTray && node.kind !== 'compute') others.push(node.id);
  });
  if (adrift.length > 0) throw new Refusal('FAILED_PRECONDITION', describeUnknownReach(someOf(adrift, 50)));
  if (others.length > 0) {
    const problem = `tray is for work on trays alone, and this has work for ${someOf(others)}`;
    throw new Refusal('INVALID_ARGUMENT', `unit: ${problem}; name only trays, or only their components`);
  }
  return targets;
}

/** Nodes of one kind in one place have one reach, which is then worked out once for them all. */
function* groupAlike(targets: readonly SiteNode[], mostTrays: number, isTogether = false): Steps<SiteNode[][]> {
  const isTied = (node?: SiteNode): boolean => isTogether && node?.kind === 'compute' && node.domain !== undefined;
  const groups = yield* groupBy(targets, (node) => {
    const { kind, domain, rack, feeds, groups: fates } = node;
    if (isTied(node)) return `domain ${domain}`;
    return JSON.stringify([kind, domain, kind === 'power_shelf' || domain === undefined ? rack : '', feeds, fates]);
  });
  const pieces: SiteNode[][] = [];
  yield* forEach(groups.values(), (alike) => {
    const size = alike[0]?.kind === 'compute' && !isTied(alike[0]) ? Math.max(1, mostTrays) : alike.length;
    for (let from = 0; from < alike.length; from += size) pieces.push(alike.slice(from, from + size));
  });
  return pieces;
}

/** Joins the groups whose impacts overlap. */
function* findClusters(topology: Topology, groups: readonly SiteNode[][]): Steps<Set<Cluster>> {
  const clusters = new Set<Cluster>();
  const clusterOf = new Map<SiteNode, Cluster>();
  for (const alike of groups) {
    const reached = [...impactOf(topology, alike).values()].map(({ node }) => node);
    const met = new Set(reached.map((node) => clusterOf.get(node)).filter((cluster) => cluster !== undefined));
    const [cluster = { targets: [], impact: new Set<SiteNode>() }, ...others] = met;
    clusters.add(cluster);
    for (const other of others) clusters.delete(other);
    cluster.targets = cluster.targets.concat(alike, ...others.map((other) => other.targets));
    for (const node of reached.concat(...others.map(({ impact }) => [...impact]))) {
      cluster.impact.add(node);
      clusterOf.set(node, cluster);
    }
    if (cluster.impact.size > LIMITS.nodes) {
      const problem = `impacts ${cluster.impact.size} nodes at once, and the limit of one operation is ${LIMITS.nodes}`;
      throw new Refusal('INVALID_ARGUMENT', `scope: ${placeOf(cluster.targets)} ${problem}`);
    }
    yield;
  }
  return clusters;
}

/** In place of one sort at the end, which would be one long step. */
function insertByLabel(units: Unit[], unit: Unit): void {
  let [low, high] = [0, units.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (BY_NUMBER.compare(units[middle]?.label ?? '', unit.label) <= 0) low = middle + 1;
    else high = middle;
  }
  units.splice(low, 0, unit);
}

function* checkBudget(clusters: Iterable<Cluster>, traysLimit: number): Steps<void> {
  const tooLarge: string[] = [];
  yield* forEach(clusters, ({ targets, impact }) => {
    const trays = [...impact].filter(({ kind }) => kind === 'compute').length;
    if (trays > traysLimit) tooLarge.push(`${placeOf(targets)} takes out ${count(trays, 'tray')} at once`);
  });
  if (tooLarge.length === 0) return;
  const problem = `${someOf(tooLarge, 10, '; ')}, and budget.maxUnavailable allows ${traysLimit}`;
  throw new Refusal('FAILED_PRECONDITION', `scope: ${problem}`);
}

function placeOf(targets: readonly SiteNode[]): string {
  const places = new Set(targets.map(({ rack, domain, hostname, id }) => rack ?? domain ?? hostname ?? id));
  return clip(someOf([...places].sort()), LIMITS.nameLength);
}

function nameBriefly(
  topology: Topology,
  targets: SiteNode[],
  asked: ReadonlySet<string>,
  work: Work,
): Omit<Unit, 'label'> {
  const left = new Set(targets);
  const takeWhole = (members: readonly SiteNode[] = []): boolean => {
    // A name also covers a node that joins later, which only a request for the whole rack allows.
    const isWhole = members.every((node) => (left.has(node) || !hasWork(work, node)) && asked.has(node.rack ?? ''));
    if (isWhole) for (const node of members) left.delete(node);
    return isWhole;
  };
  const racks = racksOf(targets).filter((rack) => takeWhole(topology.racks.get(rack)));
  const domains = [...new Set([...left].flatMap(({ domain }) => domain ?? []))].filter((domain) =>
    takeWhole(topology.domains.get(domain)),
  );
  const nodes = [...left].map(({ id }) => id);
  return {
    ...(racks.length > 0 && { racks }),
    ...(domains.length > 0 && { domains }),
    ...(left.size > 0 && { nodes }),
  };
}

function hasWork(work: Work, { kind }: Pick<SiteNode, 'kind'>): boolean {
  return activitiesOf(work).some((activity) => appliesTo(work, activity, kind));
}

/**
 * Gives each unit the held operations whose nodes it impacts. Those units go first, since held trays use up the budget
 * that the others need. `holders` has the operation of each held node.
 */
export function* withRepairs(
  units: readonly Unit[],
  topology: Topology,
  work: Work,
  holders: ReadonlyMap<string, string>,
): Steps<Unit[]> {
  const given: Unit[] = [];
  for (const unit of units) {
    const impact = [...impactOf(topology, targetsOf(topology, unit, work)).keys()];
    const repairs = [...new Set(impact.flatMap((id) => holders.get(id) ?? []))];
    if (repairs.length > LIMITS.repairs) {
      const problem = `has nodes of ${repairs.length} held operations, and one repair takes ${LIMITS.repairs}`;
      throw new Refusal('FAILED_PRECONDITION', `repairs: ${unit.label} ${problem}; set unit to tray`);
    }
    given.push(repairs.length > 0 ? { ...unit, repairs } : unit);
    yield;
  }
  return [...given.filter(({ repairs }) => repairs), ...given.filter(({ repairs }) => !repairs)];
}

/** A unit's targets, as the inventory has them now. */
export function targetsOf(topology: Topology, { racks = [], domains = [], nodes = [] }: Unit, work: Work): SiteNode[] {
  const gone = (name: string): never => {
    throw new Refusal('NOT_FOUND', `${name} is no longer in the inventory`);
  };
  const targets = new Set([
    ...racks.flatMap((rack) => topology.racks.get(rack) ?? gone(rack)),
    ...domains.flatMap((domain) => topology.domains.get(domain) ?? gone(domain)),
    ...nodes.map((id) => topology.nodes.get(id) ?? gone(id)),
  ]);
  return [...targets].filter((node) => hasWork(work, node));
}

export function hasImage(work: Work, { kind }: SiteNode): boolean {
  return ACTIVITIES.some((activity) => isImage(activity) && appliesTo(work, activity, kind));
}

/**
 * The targets that still need the work, given those that were not proven to match. A restart leaves nothing to read, so
 * a node without an image goes with those of its unit that have one. With no image at all, everything is done as asked.
 */
export function stillToDo(work: Work, targets: readonly SiteNode[], differing: ReadonlySet<string>): SiteNode[] {
  const isDone = targets.some((node) => hasImage(work, node)) && differing.size === 0;
  return isDone ? [] : targets.filter((node) => differing.has(node.id) || !hasImage(work, node) || work['cold-reboot']);
}

interface Turn {
  id: string;
  at: number;
  turns?: number;
  /** From when its price has risen, if not from the rollout's start. */
  since?: number;
  repairs?: string[];
  /** Why each of the unit's nodes that would go back to an older version is left alone. */
  newer?: string[];
}

/** The ordinary operation that does a rollout's work on these targets. */
export function operationFor(
  rollout: RolloutInput,
  topology: Topology,
  targets: readonly SiteNode[],
  { id, at, turns = 1, since = 0, repairs = [], newer = [] }: Turn,
): OperationInput {
  const request = { ...rollout.request, scope: scopeOf(targets), repairs };
  const work = { ...rollout.work };
  for (const activity of activitiesOf(work)) {
    if (!targets.some(({ kind }) => appliesTo(work, activity, kind))) delete work[activity];
  }
  const scope = someOf(
    targets.map((node) => node.id),
    10,
  );
  const values = {
    ...rollout.accepted.values,
    scope,
    activities: describeWork(work),
    rollout: rollout.id,
    ...(newer.length > 0 && { left_alone: someOf(newer, 3, '; ') }),
  };
  const accepted = { ...rollout.accepted, at, action: 'schedule', values };
  return {
    version: FORMAT,
    id,
    request,
    work,
    impact: impactedNodes(topology, { ...request, isTogether: work.firmware?.isTogether }),
    timings: rollout.timings,
    promised: rollout.promised,
    ...(rollout.patience && {
      patience: { ...rollout.patience, turns, since: Math.max(since, rollout.patience.since) },
    }),
    accepted,
  };
}
