import pMap from 'p-map';
import { nodesNeedingWork } from '../app/needing-work.js';
import { askGuards, NO_OPERATION } from '../app/site-reads.js';
import { useOf } from '../app/use.js';
import { costOf } from '../core/drain/cost.js';
import type { OperationInput } from '../core/operation/input.js';
import { rolloutSummary, type Pace, type RolloutInput, type Unit } from '../core/rollout/input.js';
import { wavesOf, type UnitProgress } from '../core/rollout/record.js';
import { operationFor, targetsOf } from '../core/rollout/units.js';
import { errorsIn, withKnownGpus, type GuardAnswer } from '../core/site/guarding.js';
import { impactOf } from '../core/site/impact.js';
import { gpusIn, type SiteNode } from '../core/site/node.js';
import type { Topology } from '../core/site/topology.js';
import { messageOf } from '../core/text.js';
import { traysLimit } from '../core/site/budget.js';
import { siteTime } from '../drivers/clock.js';
import { PlannedUnit, type RolloutPlan } from '../gen/mnme/v1/rollout.js';
import type { Backend } from './backend.js';
import { estimateOf } from './estimate.js';
import { EXPIRY_NOTE, impactToWire, plan } from './plan.js';
import { orUnavailable } from './service.js';
import { skippedToWire } from './to-wire.js';

/** The site is read for this long, from the first unit on. The rest are planned from the inventory alone. */
const READING_MS = 10_000;

/** What a rollout would take out of service, and in which waves. It only reads. */
export async function planRollout(backend: Backend, rollout: RolloutInput): Promise<RolloutPlan> {
  const topology = await orUnavailable(backend.inventory.topology());
  const timeUp = AbortSignal.timeout(READING_MS);
  const late = new Promise<undefined>((resolve) => timeUp.addEventListener('abort', () => resolve(undefined)));
  const planUnit = async (unit: Unit): Promise<PlannedUnit> => {
    const targets = targetsOf(topology, unit, rollout.work);
    const { label, repairs = [] } = unit;
    const dryRun = (left: readonly SiteNode[]): OperationInput =>
      operationFor(rollout, topology, left, { id: NO_OPERATION, at: rollout.accepted.at, repairs });
    const read = timeUp.aborted
      ? undefined
      : await Promise.race([readUnit(backend, rollout, topology, targets, dryRun), late]);
    return { ...(read ?? sketch(backend, dryRun(targets))), label, repairs: repairs.map((value) => ({ value })) };
  };
  const impacts = rollout.units.map((unit) =>
    [...impactOf(topology, targetsOf(topology, unit, rollout.work)).values()].map(({ node }) => node),
  );
  const [planned, answers] = await Promise.all([
    pMap(rollout.units, planUnit, { concurrency: 8 }),
    Promise.race([askGuards(backend.guards, NO_OPERATION, impacts.flat()), late]),
  ]);
  const isRead = answers !== undefined && errorsIn(answers).length === 0;
  const drained = planned.map(({ nodes }) => nodes.flatMap(({ node }) => topology.nodes.get(node?.id ?? '') ?? []));
  const atOnce = { trays: traysLimit(backend.budget, topology) ?? Infinity, units: rollout.pace.waveSize };
  const units = isRead && rollout.patience ? cheapestFirst(backend, planned, drained, answers) : planned;

  const progress = units.map(({ skipped }): UnitProgress => ({
    state: 'Scheduled',
    ...(skipped && { without: 'skipped' }),
  }));
  const waves = wavesOf({ wave: 0, room: 0, units: progress }, rollout.pace);
  const trays = units.reduce((sum, unit) => sum + unit.trays, 0);
  return {
    summary: rolloutSummary(rollout),
    units: units.map((unit, at) => ({ ...unit, wave: waves[at] ?? 0 })),
    trays,
    gpus: gpusIn(withKnownGpus(drained.flat(), answers ?? []), backend.gpusPerTray),
    traysLimit: traysLimit(backend.budget, topology),
    ...paceToWire(rollout.pace),
    skippedActivities: skippedToWire(rollout.work.skipped),
    estimate: isRead
      ? estimateOf(
          backend,
          topology,
          rollout,
          drained.filter((nodes) => nodes.length > 0),
          answers,
          atOnce,
        )
      : undefined,
  };
}

/** The order in which a patient rollout would take them if nobody came or left. */
function cheapestFirst(
  { guards, gpusPerTray }: Backend,
  units: readonly PlannedUnit[],
  drained: readonly SiteNode[][],
  answers: readonly GuardAnswer[],
): PlannedUnit[] {
  const now = siteTime();
  const offers = units.map((unit, at) => {
    const { trays, canBook } = useOf(guards, answers, drained[at] ?? [], gpusPerTray, now);
    return { unit, perTray: costOf(trays, canBook, now).gpuHours / (trays.length || 1) };
  });
  const isBlocked = ({ blockers }: PlannedUnit): number => Number(blockers.length > 0);
  return offers.sort((a, b) => isBlocked(a.unit) - isBlocked(b.unit) || a.perTray - b.perTray).map(({ unit }) => unit);
}

export function paceToWire({ soakMs, ...pace }: Pace): Omit<Pace, 'soakMs'> & { soakSeconds?: number } {
  return { ...pace, soakSeconds: soakMs && soakMs / 1000 };
}

async function readUnit(
  backend: Backend,
  rollout: RolloutInput,
  topology: Topology,
  targets: SiteNode[],
  dryRun: (left: readonly SiteNode[]) => OperationInput,
): Promise<PlannedUnit> {
  const unreadable: string[] = [];
  const { left, matching, newer, unordered } = await nodesNeedingWork(
    backend.updater,
    topology,
    rollout.work,
    targets,
  ).catch((error: unknown) => {
    unreadable.push(`cannot read its versions: ${messageOf(error)}`);
    return { left: targets, matching: [], newer: [], unordered: [] };
  });
  const matchingNodeIds = matching.map(({ id }) => id);
  if (left.length === 0) return PlannedUnit.create({ skipped: true, matchingNodeIds, blockers: newer });
  const { nodes, trays, gpus, blockers, warnings } = await plan(backend, dryRun(left), { readsVersions: false });
  return {
    ...PlannedUnit.create(),
    nodes,
    trays,
    gpus,
    matchingNodeIds,
    warnings: unordered,
    blockers: [...unreadable, ...newer, ...blockers, ...warnings.filter((warning) => warning !== EXPIRY_NOTE)],
  };
}

function sketch(backend: Backend, input: OperationInput): PlannedUnit {
  return { ...PlannedUnit.create(), ...impactToWire(backend, input), unread: true };
}
