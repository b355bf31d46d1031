import { formatSeconds } from '../../core/mesh/timing.js';
import { printable } from '../../core/text.js';
import type { MeshStatus, RankStatus } from '../../mesh/protocol/status.js';

export function statusText({ mesh, graceMs, gateOpen, ranks }: MeshStatus): string {
  const rows = [
    ['RANK', 'ADDRESS', 'STATE', 'MODEL', 'GRACE LEFT', 'DETAIL'],
    ...ranks.map((rank) => [`${rank.rank}`, rank.address, rank.condition, rank.model, graceLeft(rank), detail(rank)]),
  ].map((row) => row.map(printable));
  const width = (column: number): number => Math.max(...rows.map((row) => row[column]?.length ?? 0));
  const lines = rows.map((row) => row.map((cell, column) => cell.padEnd(width(column))).join('  '));
  const summary = `Mesh ${mesh}, grace ${formatSeconds(graceMs)}: the gate is ${gateOpen ? 'open' : 'closed'}.`;
  return [summary, ...lines.map((line) => line.trimEnd())].join('\n');
}

function graceLeft({ latches }: RankStatus): string {
  return latches.map(({ latch, remainingMs }) => `${latch} ${formatSeconds(remainingMs)}`).join(', ') || '-';
}

function detail({ source, reason, detail, latches, heldBy }: RankStatus): string {
  if (heldBy.length > 0 && !reason) return `held for maintenance ${heldBy.join(', ')}`;
  const said = [reason, detail ?? latches[0]?.detail].filter(Boolean).join(': ');
  return source === 'workflow' ? `${said}; this row is from its workflow` : said;
}
