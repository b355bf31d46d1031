import colors from 'picocolors';
import { describeGpuHours, toMinute } from '../../core/drain/words.js';
import { count, printable, someOf } from '../../core/text.js';
import { DrainEstimate, PlanMultiNodeMaintenanceResponse, PlannedNode } from '../../gen/mnme/v1/maintenance.js';
import { table, wordFor } from './style.js';

export function planView({
  summary,
  nodes,
  trays,
  gpus,
  blockers,
  skippedActivities,
  estimate,
  warnings,
  checks,
}: PlanMultiNodeMaintenanceResponse): string {
  const inUse = nodes.filter(({ users }) => users.length > 0).length;
  return [
    plannedNodesTable(nodes),
    '',
    colors.bold(printable(summary)),
    ...skippedActivities.map(({ activity, reason }) => `Skips ${wordFor(activity)}: ${printable(reason)}`),
    `Takes ${count(nodes.length, 'node')} out of service: ${count(trays, 'tray')} with ${count(gpus, 'GPU')}. In use now: ${inUse}.`,
    ...(checks.length > 0 ? [`They return once they have passed: ${printable(checks.join(', '))}.`] : []),
    ...estimateLines(estimate),
    ...warnings.map((warning) => `${colors.yellow('Note')}: ${printable(warning)}`),
    ...(blockers.length > 0
      ? blockers.map((blocker) => `${colors.yellow('Blocked')}: ${printable(blocker)}`)
      : allClear(estimate)),
  ].join('\n');
}

/** Says nothing if it would be untrue to an operator who reads only the last line. */
export function allClear(estimate: DrainEstimate | undefined): string[] {
  const { mode, patient, now, warnings = [] } = estimate ?? {};
  const waits = mode === 'patient' && Number(patient?.startTime) > Number(now?.startTime);
  if (waits) return [`It would wait, with every node in service, until about ${toMinute(Number(patient?.startTime))}.`];
  return warnings.length > 0 ? [] : ['Nothing blocks it now.'];
}

export function estimateLines(estimate: DrainEstimate | undefined): string[] {
  if (!estimate) return [];
  const { mode, guess, warnings, evictedUsers, steeredHosts } = estimate;
  const price = (way: 'now' | 'patient'): string => {
    const { idleGpuHours = 0, endTime } = estimate[way] ?? {};
    const line = `${`--drain ${way}`.padEnd(15)} idles ${describeGpuHours(idleGpuHours)} and ends about ${toMinute(Number(endTime))}`;
    return way === mode ? `${line} (this request).` : `${line}.`;
  };
  return [
    price('now'),
    price('patient'),
    ...(steeredHosts.length > 0
      ? [`Steers new jobs away from ${printable(someOf(steeredHosts, 8))} first. They stay in service.`]
      : []),
    ...(guess
      ? ['There is no forecast for users without a time limit, so these figures are a guess from their ages.']
      : []),
    ...(evictedUsers.length > 0
      ? [
          `${colors.yellow('Would evict')}, if still there when the grace ends: ${printable(someOf(evictedUsers, 20, '; '))}`,
        ]
      : []),
    ...warnings.map((warning) => `${colors.yellow('Warning')}: ${printable(warning)}`),
  ];
}

export function plannedNodesTable(nodes: readonly PlannedNode[]): string {
  const rows = nodes
    .toSorted((a, b) => b.activities.length - a.activities.length)
    .map(({ node, activities, impactReason, users, alerts }) => [
      node?.hostname || node?.id,
      wordFor(node?.kind ?? ''),
      node?.rack,
      activities.map(wordFor).join(', ') || 'guard only',
      impactReason,
      users.join('; '),
      alerts.join('; '),
    ]);
  return table(['NODE', 'KIND', 'RACK', 'WORK', 'WHY', 'IN USE BY', 'ALERTS'], rows);
}
