// What maintenance cost over a period.
import { stringify } from 'csv-stringify/sync';
import { STATES } from '../../core/operation/record.js';
import { printable } from '../../core/text.js';
import type { CostReport } from '../../gen/mnme/v1/maintenance.js';
import { amountOf, table, timeOf } from './style.js';

/** As `--json` prints it. */
export function costToJson({ since, until, states, total, groups, coverage }: CostReport, by?: string): object {
  const knownSince = coverage?.since && timeOf(coverage.since);
  const behind = coverage?.behind || undefined;
  return {
    since: timeOf(since),
    until: timeOf(until),
    states: statesOf(states),
    by,
    total,
    groups,
    knownSince,
    behind,
  };
}

function statesOf(states: CostReport['states']): string {
  return STATES.flatMap((state) => (states[state] ? `${states[state]} ${state}` : [])).join(', ');
}

export function costView({ since, until, states, total, groups }: CostReport, by = 'site'): string {
  const hours = (amount: number): string =>
    amount.toLocaleString('en', amount < 100 ? { maximumSignificantDigits: 2 } : { maximumFractionDigits: 0 });
  const rows = [...groups, ...(total ? [total] : [])].map((cost) => [
    cost.name,
    amountOf(cost.operations),
    amountOf(cost.trays),
    hours(cost.gpuHours),
    hours(cost.heldGpuHours),
  ]);
  return [
    `Operations from ${timeOf(since)} to ${timeOf(until)}: ${statesOf(states) || 'none'}`,
    '',
    table([by.toUpperCase(), 'OPERATIONS', 'TRAYS', 'GPU-HOURS OUT', 'OF THOSE HELD'], rows),
  ].join('\n');
}

/** A label that begins like a formula is escaped. */
export function costToCsv({ since, until, total, groups }: CostReport, by = 'site'): string {
  const rows = [...groups, ...(total ? [total] : [])].map(({ name, operations, trays, gpuHours, heldGpuHours }) => [
    ...[printable(name), timeOf(since), timeOf(until), operations, trays],
    ...[gpuHours, heldGpuHours].map((hours) => hours.toFixed(3)),
  ]);
  const head = [by, 'since', 'until', 'operations', 'trays', 'gpu_hours', 'held_gpu_hours'];
  return stringify([head, ...rows], { escape_formulas: true });
}
