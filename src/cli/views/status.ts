import colors from 'picocolors';
import type { ActivityResult, MultiNodeMaintenanceResult, MultiNodeMaintenanceStatus } from '../../client/index.js';
import { printable, splitAtCommands } from '../../core/text.js';
import { paintState, reasonOf, requestLine, stateOf, table, tally, wordFor } from './style.js';

export function statusView(status: MultiNodeMaintenanceStatus): string {
  const skipped = status.skippedActivities.map(
    ({ activity, reason }) => `Skipped ${wordFor(activity)}: ${printable(reason)}`,
  );
  const rows = status.results.toSorted(byInterest).flatMap(rowsOf);
  return [
    headline(status),
    ...requestLine(status),
    ...skipped,
    '',
    table(['NODE', 'KIND', 'PHASE', 'ACTIVITY', 'VERSION', 'NOTE'], rows),
  ].join('\n');
}

export function headline(status: MultiNodeMaintenanceStatus): string {
  return [
    `${colors.bold(status.id?.value)}  ${printable(status.summary)}`,
    `${paintState(stateOf(status))}: ${splitAtCommands(reasonOf(status)).join('\n  ')}`,
    `Nodes: ${tally(status.results.map(({ phase }) => wordFor(phase)))}`,
  ].join('\n');
}

/** Trouble first, then the targets. */
export function byInterest(a: MultiNodeMaintenanceResult, b: MultiNodeMaintenanceResult): number {
  const interest = ({ activities, target, note }: MultiNodeMaintenanceResult): number =>
    4 * Number(activities.some(({ error }) => error)) + 2 * Number(target) + Number(note !== '');
  return interest(b) - interest(a);
}

function rowsOf({
  nodeId,
  hostname,
  kind,
  phase,
  activities,
  note,
  impactReason,
}: MultiNodeMaintenanceResult): string[][] {
  const node = [hostname || nodeId, wordFor(kind), wordFor(phase)];
  if (activities.length === 0) return [[...node, '', '', note || impactReason]];
  const isExplained = activities.some(({ error }) => error && note.includes(error));
  return activities.map((result, at) => {
    const error = result.error && (result.rmsJobId ? `${result.error} (job ${result.rmsJobId})` : result.error);
    const notes = [error, result.note, at === 0 && !isExplained ? note : ''].filter(Boolean);
    return [...node, `${wordFor(result.activity)} ${wordFor(result.outcome)}`, versionsOf(result), notes.join('; ')];
  });
}

export function versionsOf({ versionBefore: before, versionAfter: after }: ActivityResult): string {
  return after && after !== before ? `${before || '?'} -> ${after}` : before;
}
