import { stripVTControlCharacters } from 'node:util';
import colors from 'picocolors';
import prettyMs from 'pretty-ms';
import { clip, printable, shortenIds } from '../../core/text.js';
import { MultiNodeMaintenanceStatus } from '../../gen/mnme/v1/maintenance.js';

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

/** What an operation's status and a rollout's have in common. */
export type Tracked = Pick<
  MultiNodeMaintenanceStatus,
  'id' | 'status' | 'summary' | 'createTime' | 'updateTime' | 'audit'
>;

export function stateOf({ status }: Pick<Tracked, 'status'>): string {
  return status?.state ?? '';
}

export function reasonOf({ status }: Pick<Tracked, 'status'>): string {
  return printable(status?.stateReason?.outcomeMsg ?? '');
}

/** The line that says why it was asked for, if the request said. */
export function requestLine({ audit: [request] }: Pick<Tracked, 'audit'>): string[] {
  return request?.reason ? [printable(`Asked for by ${request.caller}: ${request.reason}`)] : [];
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

export interface Screen {
  columns: number;
  rows: number;
}

/** The terminal's size. A pipe has room for everything. */
export function screenOf({ isTTY, columns, rows }: NodeJS.WriteStream = process.stdout): Screen {
  return isTTY ? { columns: columns || 80, rows: rows || 24 } : { columns: Infinity, rows: Infinity };
}

export { shortenIds };

export function nameOf({ nodeId, hostname }: { nodeId: string; hostname: string }): string {
  return clip(shortenIds(hostname || nodeId), 32);
}

/** Cuts a line to the screen's width. Colour codes take no room, and are all kept so that each is closed. */
export function fit(line: string, { columns }: Pick<Screen, 'columns'>): string {
  if (stripVTControlCharacters(line).length <= columns) return line;
  let room = columns;
  return line.replace(
    /(\p{Cc}\[\d+m)|./gu,
    (character, code) => code ?? (--room > 0 ? character : room === 0 ? '…' : ''),
  );
}

/** Breaks plain text between words. */
export function wrap(text: string, columns: number): string[] {
  if (text.length <= columns) return [text];
  const most = Math.max(1, columns);
  return (text.match(new RegExp(`\\S.{0,${most - 1}}(?= |$)|\\S{1,${most}}`, 'g')) ?? []).map((line) => line.trimEnd());
}

/** Full only when all is done, and empty only when nothing is. */
export function bar(done: number, total: number, paint: (text: string) => string, width = 20): string {
  const share = Math.max(Math.sign(done), Math.floor((width * done) / (total || 1)));
  const filled = Math.min(width, share);
  return paint('█'.repeat(filled)) + colors.dim('░'.repeat(width - filled));
}

export function durationOf(ms: number): string {
  return ms < 1000 ? '<1s' : prettyMs(ms, { secondsDecimalDigits: 0, unitCount: 2 });
}

export function amountOf(amount: number): string {
  return amount.toLocaleString('en');
}

/** Empty if nothing is known of it. */
export function describeEnd({ expectedEndTime, finishBy }: { expectedEndTime?: Date; finishBy?: Date }): string {
  const parts = [
    expectedEndTime && `expected to end at ${timeOf(expectedEndTime)}`,
    finishBy && `to finish by ${timeOf(finishBy)}`,
  ];
  return parts.filter(Boolean).join(', and ');
}
