import { ACTIVITIES, inFabricWork, TRAITS, type Activity } from '../request/activities.js';
import type { Work } from '../request/work.js';
import { impactOf, racksOf } from '../site/impact.js';
import { indexTopology } from '../site/topology.js';
import { heldForCause, resultOf, type Cause, type NodeRecord, type OperationRecord, type Result } from './record.js';

/** The nodes that depend on any of `sources`, themselves included: each by id, with the id of its source. */
export function dependentsOf(record: OperationRecord, sources: readonly NodeRecord[]): Map<string, string> {
  if (sources.length === 0) return new Map();
  const impact = impactOf(indexTopology(record.nodes), sources);
  return new Map([...impact].map(([id, { source }]) => [id, source]));
}

/** The nodes whose causes keep them out of service. Release on failure covers only its own known failures, and no check's. */
export function faultyNodes(record: OperationRecord, releaseOnFailure: boolean): NodeRecord[] {
  if (!record.touched) return [];
  return record.nodes.filter(
    ({ causes, isSettled }) =>
      !isSettled &&
      causes.some(({ of, unknown, inherited }) => unknown || inherited || of === 'check' || !releaseOnFailure),
  );
}

/** Records how an activity ended on a node. Success fixes the causes that it covers; anything else is a cause. */
export function recordResult(node: NodeRecord, work: Work, result: Result): void {
  const { activity, outcome, detail = '' } = result;
  node.results = node.results.map((old) =>
    old.activity === activity ? { ...old, detail: undefined, ...result } : old,
  );
  const components = activity === 'firmware' ? work.firmware?.components : undefined;
  const isCovered = (cause: Cause): boolean => cause.of === activity && covers(components, cause.components);
  if (outcome === 'succeeded') node.causes = node.causes.filter((cause) => !isCovered(cause));
  if (outcome !== 'failed' && outcome !== 'unknown') return;
  // A try that RMS never took says nothing of what became of the one before.
  const settlesDoubt = outcome === 'unknown' || resultOf(node, activity)?.jobId !== undefined;
  const earlier = node.causes.filter(
    ({ of, inherited, unknown }) => of !== activity || inherited || (unknown && !settlesDoubt),
  );
  node.causes = [...earlier, { of: activity, unknown: outcome === 'unknown', detail, components }];
}

function covers(flashed: readonly string[] = [], broken: readonly string[] = []): boolean {
  return flashed.length === 0 || (broken.length > 0 && broken.every((component) => flashed.includes(component)));
}

export function isOfActivity({ of }: Cause): boolean {
  return ACTIVITIES.some((activity) => activity === of);
}

export function hasUnknownJob({ causes }: NodeRecord): boolean {
  return causes.some(({ unknown, of }) => unknown && of !== 'interruption');
}

/** Why an activity must not run on these nodes, by id, for those where it must not. */
export function obstacles(
  record: OperationRecord,
  activity: Activity,
  nodes: readonly NodeRecord[],
): Map<string, string> {
  const faulty = record.nodes.filter(({ causes, isSettled }) => causes.length > 0 && !isSettled);
  const earlier: readonly string[] = ACTIVITIES.slice(0, ACTIVITIES.indexOf(activity));
  // An admin may well answer a known failure with a power cycle, so an inherited one stops nothing.
  const binds = ({ inherited, unknown }: Cause): boolean => unknown || !inherited;
  const failedEarlier = faulty.filter(({ causes }) =>
    causes.some((cause) => binds(cause) && earlier.includes(cause.of)),
  );
  if (TRAITS[activity].spansRack)
    return obstaclesToRacks(record, nodes, [...failedEarlier, ...faulty.filter(hasUnknownJobBefore(activity))]);
  const otherShelves = faulty.filter((node) => node.kind === 'power_shelf' && !nodes.includes(node));

  const underUnknownShelf = dependentsOf(record, otherShelves.filter(hasUnknownJob));
  const besideFailedShelf = dependentsOf(
    record,
    otherShelves.filter(({ causes }) => causes.some(binds)),
  );
  const inBrokenFabric = dependentsOf(record, inFabricWork([activity], failedEarlier));

  const obstacleTo = (node: NodeRecord): string | undefined => {
    if (failedEarlier.includes(node)) return 'an earlier activity failed on it';
    if (inBrokenFabric.has(node.id)) return `${inBrokenFabric.get(node.id)} failed, and is in its fabric`;
    if (node.kind !== 'power_shelf') {
      return underUnknownShelf.has(node.id) ? `${underUnknownShelf.get(node.id)} may still be flashing` : undefined;
    }
    // Each shelf that fails takes away some of the rack's redundancy.
    if (besideFailedShelf.has(node.id)) return `${besideFailedShelf.get(node.id)} failed, and feeds the same nodes`;
    const flashing = faulty.filter((other) => other !== node && hasUnknownJob(other));
    const fed = dependentsOf(record, flashing.length > 0 ? [node] : []);
    const risk = flashing.find(({ id }) => fed.has(id));
    return risk && `${risk.id} may still be flashing`;
  };
  return new Map(
    nodes.flatMap((node) => {
      const obstacle = obstacleTo(node);
      return obstacle ? [[node.id, obstacle] as const] : [];
    }),
  );
}

function hasUnknownJobBefore(activity: Activity): (node: NodeRecord) => boolean {
  return ({ causes }) => causes.some(({ unknown, of }) => unknown && of !== 'interruption' && of !== activity);
}

/** A rack goes whole or not at all, and never while something that it feeds is faulty or may be flashing. */
function obstaclesToRacks(
  record: OperationRecord,
  nodes: readonly NodeRecord[],
  faulty: readonly NodeRecord[],
): Map<string, string> {
  const found = new Map<string, string>();
  for (const rack of racksOf(nodes)) {
    const members = record.nodes.filter((node) => node.rack === rack);
    const reached = dependentsOf(record, members);
    const source = faulty.find(({ id }) => reached.has(id)) ?? members.find((node) => !nodes.includes(node));
    for (const { id } of source ? members : [])
      found.set(id, `its rack goes whole, and ${source?.id} is not ready for it`);
  }
  return found;
}

const UNFINISHED: readonly string[] = ['pending', 'running', 'failed', 'unknown', 'not-run'];

export function isUnfinished({ outcome }: Result): boolean {
  return UNFINISHED.includes(outcome);
}

/** The held nodes that a retry would work on: those with work owed, whose every dependent is still held. */
export function nodesToRetry(record: OperationRecord): NodeRecord[] {
  const held = heldForCause(record);
  const heldIds = new Set(held.map(({ id }) => id));
  const topology = indexTopology(record.nodes);
  const isCovered = (node: NodeRecord): boolean =>
    [...impactOf(topology, [node]).keys()].every((id) => heldIds.has(id));
  return held.filter(
    (node) =>
      node.results.some(isUnfinished) && (node.causes.some(({ of }) => of !== 'interruption') || isCovered(node)),
  );
}

/** Drops the causes that only a fresh look at the node can settle, as the release is about to take one. */
export function dropCausesToRecheck(nodes: readonly NodeRecord[]): void {
  for (const node of nodes) node.causes = node.causes.filter(isOfActivity);
}

/** Takes over what a held operation knew of the nodes that moved, and of the causes that they are held for. */
export function inheritCauses(
  record: OperationRecord,
  theirs: readonly NodeRecord[],
  moved: (id: string) => boolean,
): void {
  const mine = new Map(record.nodes.map((node) => [node.id, node]));
  for (const old of theirs) {
    const causes = old.causes.map((cause) => ({ ...cause, inherited: true }));
    const node = mine.get(old.id);
    if (!node) {
      const lasting = causes.filter(({ of }) => of !== 'interruption');
      record.nodes.push({ ...old, target: false, phase: 'elsewhere', timeline: [], results: [], causes: lasting });
    } else if (moved(old.id)) {
      // Alerts that the failure raised must not pass for alerts that the node always had.
      Object.assign(node, {
        knownAlerts: old.knownAlerts,
        oldBoots: old.oldBoots,
        causes: [...node.causes, ...causes],
      });
      dropCausesToRecheck([node]);
    }
  }
  record.touched = true;
}

/**
 * After a termination or a reset, nobody has checked this node, and nobody follows its job. `hasJob`: the ledger knows
 * of one, which a record that is behind may not.
 */
export function markInterrupted(node: NodeRecord, work: Work, detail: string, hasJob: boolean): void {
  const running = node.results.find(({ outcome }) => outcome === 'running');
  const doubtful = running ?? (hasJob && !hasUnknownJob(node) ? node.results.find(isUnfinished) : undefined);
  if (doubtful) recordResult(node, work, { activity: doubtful.activity, outcome: 'unknown', detail });
  if (node.causes.length === 0) node.causes.push({ of: 'interruption', unknown: true, detail });
}

/** A version that matches shows nothing while a job may be changing it, unless that job is ours and has changed it. */
export function isUpToDate(node: NodeRecord, version: string | undefined): boolean {
  const doubts = node.causes.filter(({ of, unknown }) => unknown && of === 'firmware');
  const before = resultOf(node, 'firmware')?.before;
  return doubts.every(({ inherited }) => !inherited && before !== undefined && before !== version);
}

/** A tray that was off before any of our work is off on purpose. */
export function isMeantToBeOff(node: NodeRecord): boolean {
  return !node.causes.some(({ of }) => of === 'power') && resultOf(node, 'power')?.before === 'off';
}
