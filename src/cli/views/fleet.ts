import colors from 'picocolors';
import { CELLS, CONDITIONS, type Condition } from '../../core/site/fleet.js';
import { clip, count, printable, splitAtCommands } from '../../core/text.js';
import { FleetMap, FleetOperation, RackMap } from '../../gen/mnme/v1/maintenance.js';
import {
  amountOf,
  bar,
  durationOf,
  fit,
  nameOf,
  paintState,
  shortenIds,
  timeOf,
  wrap,
  describeEnd,
  type Screen,
} from './style.js';

/** Up to this many racks, each has its row. Past it, quiet ones are folded and only the most urgent are drawn. */
const RACK_ROWS = 32;
const UNHEALTHY_ROWS = 5;
const KINDS = { trays: 'TRAYS', switches: 'SWITCHES', powerShelves: 'SHELVES' } as const;
/** A longer run of cells, as of a site without racks, goes on in the next row. */
const CELLS_ACROSS = 36;

const PAINT: Record<Condition, (text: string) => string> = {
  held: (text) => colors.bold(colors.red(text)),
  taken: (text) => colors.bold(colors.yellow(text)),
  updating: (text) => colors.bold(colors.cyan(text)),
  out: colors.blue,
  draining: colors.yellow,
  booked: colors.green,
  unhealthy: (text) => colors.bold(colors.magenta(text)),
  closed: colors.magenta,
  unknown: colors.dim,
  retired: colors.dim,
  serving: colors.green,
};

/** With `everything`, nothing that the map has is folded or left out. */
export function fleetView(map: FleetMap, screen: Screen, everything = false): string {
  const sections = [
    headOf(map, screen),
    map.racks.length > 0 ? [...rackRows(map.racks, everything), '', ...legendOf(map.racks, screen)] : [],
    unhealthyRows(map, everything),
    [...map.heldRollouts, ...map.rollouts, ...map.operations].flatMap(operationRows),
  ];
  return sections
    .filter((lines) => lines.length > 0)
    .map((lines) => lines.map((line) => fit(line, screen)).join('\n'))
    .join('\n\n');
}

function headOf({ site, queuedOperations, problems, warnings, healthTime }: FleetMap, { columns }: Screen): string[] {
  if (!site) return [];
  const { pause, traysOut, traysLimit, runningOperations, heldOperations } = site;
  const labelled = (label: string, text: string, paint: (text: string) => string): string[] =>
    wrap(printable(text), columns - 8).map((line, at) => paint(`${colors.bold((at ? '' : label).padEnd(8))}${line}`));
  const budget =
    traysLimit === undefined
      ? `none; ${count(traysOut, 'tray')} out of service`
      : `${bar(traysOut, traysLimit, traysOut < traysLimit ? colors.cyan : colors.yellow)} ${amountOf(traysOut)} of ${count(traysLimit, 'tray')} out of service`;
  const held = `${heldOperations} held`;
  const healthAge = Date.now() - Number(healthTime);
  return [
    ...(pause ? labelled('PAUSED', `by ${pause.by} at ${timeOf(pause.time)}: ${pause.reason}`, colors.red) : []),
    `${colors.bold('Budget')}  ${budget}`,
    `${colors.bold('Work')}    ${runningOperations} running, ${queuedOperations} queued, ${heldOperations > 0 ? colors.red(held) : held}`,
    ...(healthAge > 15_000 ? labelled('Health', `as of ${durationOf(healthAge)} ago`, String) : []),
    ...warnings.flatMap((warning) => labelled('Servers', warning, colors.yellow)),
    ...problems.flatMap((problem) => labelled('Unread', problem, colors.yellow)),
  ];
}

function cellsOf({ trays, switches, powerShelves }: RackMap): string {
  return trays + switches + powerShelves;
}

function countsOf(cells: string): [Condition, number][] {
  return CONDITIONS.map((condition) => [condition, cells.split(CELLS[condition]).length - 1]);
}

function urgencyOf(rack: RackMap): number {
  return CONDITIONS.findIndex((condition) => cellsOf(rack).includes(CELLS[condition]));
}

function rackRows(racks: readonly RackMap[], everything: boolean): string[] {
  const isFolded = !everything && racks.length > RACK_ROWS;
  const busy = racks.filter((rack) => /[^.?]/.test(cellsOf(rack)));
  const urgent = new Set(busy.toSorted((a, b) => urgencyOf(a) - urgencyOf(b)).slice(0, RACK_ROWS));
  const shown = isFolded ? racks.filter((rack) => urgent.has(rack)) : racks;

  const labelOf = ({ id }: RackMap): string => clip(printable(id || '(none)'), 40);
  const widest = (least: number, widthOf: (rack: RackMap) => number): number =>
    shown.reduce((most, rack) => Math.max(most, widthOf(rack)), least);
  const labelWidth = widest(4, (rack) => labelOf(rack).length);
  const columns = (Object.keys(KINDS) as (keyof typeof KINDS)[])
    .filter((kind) => shown.some((rack) => rack[kind]))
    .map((kind) => ({
      kind,
      width: Math.min(
        CELLS_ACROSS,
        widest(KINDS[kind].length, (rack) => rack[kind].length),
      ),
    }));

  const rowsOf = (rack: RackMap): string[] => {
    const height = Math.max(...columns.map(({ kind, width }) => Math.ceil(rack[kind].length / width)));
    return Array.from({ length: height }, (_, row) => {
      const cells = columns.map(({ kind, width }) =>
        paintCells(rack[kind].slice(row * width, (row + 1) * width).padEnd(width)),
      );
      const [label, note] = row === 0 ? [labelOf(rack), troubleIn(cellsOf(rack))] : ['', ''];
      return [label.padEnd(labelWidth), ...cells, note].join('  ').trimEnd();
    });
  };
  const head = ['RACK'.padEnd(labelWidth), ...columns.map(({ kind, width }) => KINDS[kind].padEnd(width))];
  const folded = [
    ...(busy.length > urgent.size ? [`${amountOf(busy.length - urgent.size)} more with work or alerts`] : []),
    ...(racks.length > busy.length ? [`${amountOf(racks.length - busy.length)} quiet`] : []),
  ];
  return [
    ...(shown.length > 0 ? [colors.dim(head.join('  ').trimEnd()), ...shown.flatMap(rowsOf)] : []),
    ...(isFolded ? [colors.dim(`Racks not drawn: ${folded.join(', ')}. See --all and --rack.`)] : []),
  ];
}

function paintCells(cells: string): string {
  return cells.replace(/(\S)\1*/g, (run, cell) =>
    PAINT[CONDITIONS.find((known) => CELLS[known] === cell) ?? 'unknown'](run),
  );
}

function troubleIn(cells: string): string {
  return countsOf(cells)
    .filter(([condition, amount]) => condition !== 'serving' && amount > 0)
    .map(([condition, amount]) => `${amount} ${condition}`)
    .join(', ');
}

/** The key to the cells, which is also the count of each. */
function legendOf(racks: readonly RackMap[], { columns }: Screen): string[] {
  const entries = countsOf(racks.map(cellsOf).join(''))
    .filter(
      ([condition, amount]) => !['unknown', 'closed', 'taken', 'booked', 'retired'].includes(condition) || amount > 0,
    )
    .reverse()
    .map(([condition, amount]) => `${CELLS[condition]}_${amountOf(amount)}_${condition}`);
  return wrap(entries.join('   '), columns).map((line) =>
    line.replace(/(\S)_(\S+)_/g, (_, cell: string, amount: string) => `${paintCells(cell)} ${amount} `),
  );
}

function unhealthyRows({ unhealthyNodes, racks }: FleetMap, everything: boolean): string[] {
  const rows = unhealthyNodes.slice(0, everything ? undefined : UNHEALTHY_ROWS).flatMap(({ node, alerts }) => {
    if (!node) return [];
    const name = everything ? node.hostname || node.id : nameOf({ ...node, nodeId: node.id });
    return [`${paintCells(CELLS.unhealthy)} ${printable(`${node.rack}  ${name}  ${alerts.join('; ')}`.trim())}`];
  });
  const more = racks.map(cellsOf).join('').split(CELLS.unhealthy).length - 1 - rows.length;
  return more > 0 ? [...rows, colors.dim(`  and ${amountOf(more)} more; --rack names those of a rack`)] : rows;
}

function operationRows({ id, state, summary, reason, ...times }: FleetOperation): string[] {
  const end = describeEnd(times);
  return [
    `${paintState(state, state.padEnd(11))}  ${id?.value}  ${shortenIds(printable(summary))}`,
    colors.dim(`${' '.repeat(11)}  ${splitAtCommands(shortenIds(printable(reason)))[0]}`),
    ...(end ? [colors.dim(`${' '.repeat(11)}  ${end}`)] : []),
  ];
}
