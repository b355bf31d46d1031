import colors from 'picocolors';
import type { MultiNodeMaintenanceStatus } from '../../client/index.js';
import { printable } from '../../core/text.js';

const PAINT: Record<string, (text: string) => string> = {
  Scheduled: colors.yellow,
  'In Progress': colors.cyan,
  Held: colors.red,
  Completed: colors.green,
  Failed: colors.red,
  Cancelled: colors.dim,
};

export function paintState(state: string, text: string = state): string {
  return (PAINT[state] ?? String)(text);
}

/** NODE_KIND_POWER_SHELF reads "power shelf". */
export function wordFor(enumValue: string): string {
  return enumValue
    .replace(/^(NODE_KIND|NODE_PHASE|ACTIVITY|OUTCOME)_/, '')
    .replaceAll('_', ' ')
    .toLowerCase();
}

export function stateOf({ status }: MultiNodeMaintenanceStatus): string {
  return status?.state ?? '';
}

export function reasonOf({ status }: MultiNodeMaintenanceStatus): string {
  return printable(status?.stateReason?.outcomeMsg ?? '');
}

/** "3 updating, 24 guarded" */
export function tally(words: readonly string[]): string {
  const counts = new Map<string, number>();
  for (const word of words) counts.set(word, (counts.get(word) ?? 0) + 1);
  return [...counts].map(([word, amount]) => `${amount} ${word}`).join(', ');
}

export function timeOf(date: Date | undefined): string {
  return date?.toISOString().replace(/\.\d+Z$/, 'Z') ?? '';
}

/**
 * Plain columns that `cut` and `grep` can read, and that take no longer for a whole fleet than its size. Cells are made
 * safe for a terminal, and a column with nothing in it is left out.
 */
export function table(head: readonly string[], rows: readonly (readonly (string | undefined)[])[]): string {
  const used = head.flatMap((_, at) => (rows.length === 0 || rows.some((row) => row[at]) ? [at] : []));
  const lines = [head, ...rows].map((row) => used.map((at) => printable(row[at] || '-')));
  const widths = used.map((_, at) => lines.reduce((most, line) => Math.max(most, line[at]?.length ?? 0), 0));
  const [title = '', ...rest] = lines.map((line) =>
    line
      .map((cell, at) => cell.padEnd(widths[at] ?? 0))
      .join('  ')
      .trimEnd(),
  );
  return [colors.dim(title), ...rest].join('\n');
}
