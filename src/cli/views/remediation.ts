import prettyMs from 'pretty-ms';
import colors from 'picocolors';
import { summariseRemedies } from '../../core/remediation/summary.js';
import { printable, count, someOf } from '../../core/text.js';
import type { RemediationStatus, Remedy } from '../../gen/mnme/v1/remediation.js';
import { table, timeOf } from './style.js';

const ROWS_SHOWN = 20;
const MODES: Record<string, string> = {
  off: 'The site file has no remediation.',
  observing: 'Remediation only observes, and starts nothing.',
  on: 'Remediation is on.',
};

export function remediationView(status: RemediationStatus): string {
  const { mode, problem, storm, faults, faultCount, strayAlerts, strayAlertCount, remedies, retired } = status;
  const rows = <T>(heads: string[], items: readonly T[], total: number, row: (item: T) => string[]): string | false =>
    items.length > 0 &&
    table(heads, items.slice(0, ROWS_SHOWN).map(row)) + (total > ROWS_SHOWN ? `\nand ${total - ROWS_SHOWN} more` : '');
  return [
    MODES[mode],
    problem && `${colors.red('It cannot look for faults')}: ${printable(problem)}`,
    storm && `${colors.red('A storm holds remedies back')}: ${printable(storm)}. "mnme remediation resume" goes on.`,
    rows(['NODE', 'SINCE', 'RULE', 'FAULT', 'NOW'], faults, faultCount, (one) => [
      one.nodeId,
      timeOf(one.since),
      one.rule,
      one.text,
      one.detail,
    ]),
    strayAlertCount > 0 &&
      `Not acted on, as they name no node or several: ${count(strayAlertCount, 'alert')}: ${printable(someOf(strayAlerts, 5))}`,
    remediesInWords(remedies).map(printable).join('\n'),
    rows(['NODE', 'ENDED', 'RULE', 'REMEDY', 'OUTCOME', 'OPERATION'], remedies, remedies.length, (one) => [
      one.nodeId,
      timeOf(one.endTime),
      one.rule,
      one.remedy,
      one.outcome,
      one.maintenanceId?.value ?? '',
    ]),
    rows(['RETIRED', 'SINCE', 'REASON'], retired, retired.length, (one) => [one.nodeId, timeOf(one.since), one.reason]),
  ]
    .filter(Boolean)
    .join('\n\n');
}

export function remediesInWords(remedies: readonly Remedy[]): string[] {
  const { faults, mendedBy, medianMendMs, repeaters } = summariseRemedies(remedies);
  if (faults === 0) return [];
  const cures = Object.entries(mendedBy).map(([name, mended]) => `${mended} by ${name}`);
  return [
    `${count(faults, 'fault')} got a remedy. Mended: ${cures.join(', ') || 'none'}.`,
    ...(medianMendMs === undefined
      ? []
      : [`The median time from a fault to its node's return is ${prettyMs(medianMendMs, { unitCount: 2 })}.`]),
    ...(repeaters.length > 0
      ? [
          `Failing again and again: ${someOf(
            repeaters.map(([node, times]) => `${node} (${times})`),
            10,
          )}.`,
        ]
      : []),
  ];
}
