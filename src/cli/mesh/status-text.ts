import { formatSeconds } from '../../core/mesh/timing.js';
import { printable } from '../../core/text.js';
import type { MeshStatus, RankStatus } from '../../mesh/protocol/status.js';
import type { Finding } from '../doctor/finding.js';

export function statusText({ mesh, graceMs, gateOpen, objections, problems, ranks }: MeshStatus): string {
  const rows = [
    ['RANK', 'ADDRESS', 'STATE', 'MODEL', 'GRACE LEFT', 'DETAIL'],
    ...ranks.map((rank) => [`${rank.rank}`, rank.address, rank.condition, rank.model, graceLeft(rank), detail(rank)]),
  ];
  const summary = `Mesh ${mesh}, grace ${formatSeconds(graceMs)}: the gate is ${gateOpen ? 'open' : 'closed'}.`;
  // The rows already say why a rank that is not armed closes the gate.
  const unexplained = ranks.every(({ condition }) => condition === 'armed') ? objections : [];
  const notes = [
    ...unexplained.map((objection) => `The gate is closed: ${objection}.`),
    ...problems
      .filter((problem) => !objections.includes(problem))
      .map((problem) => `${problem.charAt(0).toUpperCase()}${problem.slice(1)}`),
    ...plannedOutageIn(ranks),
  ];
  return [summary, ...alignColumns(rows), ...notes.map(printable)].join('\n');
}

export function findingsText(findings: readonly Finding[]): string {
  const rows = findings.flatMap(({ status, check, detail, fix }) => [
    [status, check, detail],
    ...(fix ? [['', '', `fix: ${fix}`]] : []),
  ]);
  return alignColumns(rows).join('\n');
}

function alignColumns(cells: readonly string[][]): string[] {
  const rows = cells.map((row) => row.map(printable));
  const width = (column: number): number => Math.max(...rows.map((row) => row[column]?.length ?? 0));
  return rows.map((row) =>
    row
      .map((cell, column) => cell.padEnd(width(column)))
      .join('  ')
      .trimEnd(),
  );
}

function plannedOutageIn(ranks: readonly RankStatus[]): string[] {
  const planned = ranks.find(({ plannedOutage }) => plannedOutage)?.plannedOutage;
  return planned ? [`An outage is planned for another ${formatSeconds(planned.remainingMs)}: ${planned.reason}`] : [];
}

/** The command for a person to run, if one has to. */
export function nextStepAfter({ ranks, needsPerson }: MeshStatus): string | undefined {
  const failed = ranks.filter(({ phase }) => phase === 'failed');
  if (failed.some(({ condition }) => needsPerson || condition !== 'recovering')) {
    return 'Once the cause is mended, run: mnme mesh recover';
  }
  return needsPerson && 'Once the cause is mended, run: mnme mesh start';
}

function graceLeft({ latches }: RankStatus): string {
  return latches.map(({ latch, remainingMs }) => `${latch} ${formatSeconds(remainingMs)}`).join(', ') || '-';
}

function detail({ source, reason, detail, latches, heldBy }: RankStatus): string {
  if (heldBy.length > 0 && !reason) return `held for maintenance ${heldBy.join(', ')}`;
  const said = [reason, detail ?? latches[0]?.detail].filter(Boolean).join(': ');
  return source === 'workflow' ? `${said}; this row is from its workflow` : said;
}
