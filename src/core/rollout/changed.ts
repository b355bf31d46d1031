// Which nodes a piece of work has changed, for a soak to watch and for going back.
import { operationIdFor } from '../ids.js';
import { dependentsOf } from '../operation/causes.js';
import type { NodeRecord, OperationRecord, Result } from '../operation/record.js';
import { isImage } from '../request/activities.js';
import { activitiesOf, appliesTo } from '../request/work.js';
import { impactOf } from '../site/impact.js';
import { NODE_KINDS, type NodeKind, type SiteNode } from '../site/node.js';
import type { Topology } from '../site/topology.js';
import type { RolloutInput, Unit } from './input.js';
import { isPending, type RolloutRecord } from './record.js';

/** Doubt counts: a failed or unknown flash may have written half an image. */
export function changedNodes({ nodes, touched }: OperationRecord): NodeRecord[] {
  const installs = ({ activity, outcome }: Result): boolean => isImage(activity) && outcome !== 'skipped';
  // Beside an image, a node that was only restarted has not changed, and must not be taken back.
  const hasImage = nodes.some(({ results }) => results.some(installs));
  return nodes.filter((node) =>
    node.results.some((result) => (installs(result) || !hasImage) && mayHaveChanged(node, result, touched)),
  );
}

function mayHaveChanged({ causes }: NodeRecord, result: Result, touched: boolean): boolean {
  const { activity, outcome, detail, before, after } = result;
  if (outcome === 'running' || outcome === 'unknown') return true;
  if (outcome === 'succeeded') return detail !== 'already up to date' || before !== after;
  // A retry makes the result pending again, and only the cause still tells of the first try.
  return touched && (outcome === 'failed' || causes.some(({ of, inherited }) => of === activity && !inherited));
}

/** A node on which a bad image would show, with its alerts from before the work. */
export type ExposedNode = Pick<NodeRecord, 'id' | 'kind' | 'hostname' | 'knownAlerts'>;

/** Those that depend on a changed node are among them, since Slurm and Kubernetes see a bad switch only in its trays. */
export function exposedNodes(record: OperationRecord): ExposedNode[] {
  const exposed = dependentsOf(record, changedNodes(record));
  return record.nodes
    .filter(({ id, phase }) => phase === 'returned' && exposed.has(id))
    .map(({ id, kind, hostname, knownAlerts }) => ({ id, kind, hostname, knownAlerts }));
}

export interface UnitOperation {
  id: string;
  unit: number;
  /** False if the rollout may or may not have started it. */
  isKnown: boolean;
}

/** Those of a rollout's operations that may have touched hardware, in the order of their units. */
export function operationsOf(id: string, { units, starting }: RolloutRecord): UnitOperation[] {
  return units.flatMap((progress, unit) => {
    const { attempt = 0, isProven, without, isUntouched } = progress;
    const isStarted = isPending(progress) ? starting : !without && !isUntouched;
    // Only a unit that left its sick trays for later has done work in an earlier operation.
    const earlier = Array.from({ length: isProven ? attempt : 0 }, (_, at) => at);
    return [...earlier, ...(isStarted ? [attempt] : [])].map((at) => ({
      id: operationIdFor(id, { unit, attempt: at }),
      unit,
      isKnown: at < attempt || !isPending(progress),
    }));
  });
}

/** A repair that has mended a unit has put the image on its nodes too. */
export function operationsToSoak(id: string, record: RolloutRecord): string[] {
  const repairs = record.units.flatMap(({ repair }) => repair ?? []);
  return [...new Set([...operationsOf(id, record).map((one) => one.id), ...repairs])];
}

/** The units that these operations are known to have worked on, as their own or as their repair. */
export function unitsThatRan(id: string, record: RolloutRecord, operations: readonly string[]): number[] {
  const own = operationsOf(id, record).filter((one) => one.isKnown && operations.includes(one.id));
  const repaired = record.units.flatMap(({ repair }, unit) => (repair && operations.includes(repair) ? unit : []));
  return [...new Set([...own.map(({ unit }) => unit), ...repaired])];
}

/**
 * A record that was lost may not have got back a long rollout's first operations. All that those units reach is then watched, and every
 * alert there counts, as nobody knows which it had before.
 */
export function withForgotten(
  recalled: readonly ExposedNode[],
  topology: Topology,
  { units, work }: Pick<RolloutInput, 'units' | 'work'>,
  forgotten: readonly number[],
): ExposedNode[] {
  const targets = nodesIn(
    topology,
    forgotten.flatMap((unit) => units[unit] ?? []),
  ).filter(({ kind }) => activitiesOf(work).some((activity) => appliesTo(work, activity, kind)));
  const reached = impactOf(topology, targets);
  for (const { id } of recalled) reached.delete(id);
  return [...recalled, ...[...reached.values()].map(({ node: { id, kind, hostname } }) => ({ id, kind, hostname }))];
}

/** Those that have left the inventory are left out. */
export function nodesIn(topology: Topology, units: readonly Unit[]): SiteNode[] {
  return units.flatMap(({ racks = [], domains = [], nodes = [] }) => [
    ...racks.flatMap((rack) => topology.racks.get(rack) ?? []),
    ...domains.flatMap((domain) => topology.domains.get(domain) ?? []),
    ...nodes.flatMap((node) => topology.nodes.get(node) ?? []),
  ]);
}

interface PlacedNode {
  id: string;
  kind: NodeKind;
  rack: string;
}

/**
 * The same nodes in fewer names. A rack stands for its nodes of the `kinds` that were changed anywhere, if all of those
 * were. `sizes` says how many of each kind a rack has.
 */
export function foldIntoRacks(
  nodes: readonly PlacedNode[],
  sizes: ReadonlyMap<string, Record<NodeKind, number>>,
): { racks: string[]; kinds: NodeKind[]; rest: PlacedNode[] } {
  const kinds = NODE_KINDS.filter((kind) => nodes.some((node) => node.kind === kind));
  const changed = new Map<string, number>();
  for (const { rack } of nodes) changed.set(rack, (changed.get(rack) ?? 0) + 1);
  const whole = new Set(
    [...sizes].flatMap(([rack, size]) =>
      changed.get(rack) === kinds.reduce((sum, kind) => sum + size[kind], 0) ? [rack] : [],
    ),
  );
  return { racks: [...whole], kinds, rest: nodes.filter(({ rack }) => !whole.has(rack)) };
}
