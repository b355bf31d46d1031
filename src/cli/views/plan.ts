import colors from 'picocolors';
import type { PlanMultiNodeMaintenanceResponse, PlannedNode } from '../../client/index.js';
import { count, printable } from '../../core/text.js';
import { table, wordFor } from './style.js';

export function planView({
  summary,
  nodes,
  trays,
  gpus,
  blockers,
  skippedActivities,
}: PlanMultiNodeMaintenanceResponse): string {
  const inUse = nodes.filter(({ users }) => users.length > 0).length;
  return [
    plannedNodesTable(nodes),
    '',
    colors.bold(printable(summary)),
    ...skippedActivities.map(({ activity, reason }) => `Skips ${wordFor(activity)}: ${printable(reason)}`),
    `Takes ${count(nodes.length, 'node')} out of service: ${count(trays, 'tray')} with ${count(gpus, 'GPU')}. In use now: ${inUse}.`,
    ...(blockers.length > 0
      ? blockers.map((blocker) => `${colors.yellow('Blocked')}: ${printable(blocker)}`)
      : ['Nothing blocks it now.']),
  ].join('\n');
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
