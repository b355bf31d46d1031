// Idle GPUs over time, drawn with block characters.
import colors from 'picocolors';
import type { Played } from '../../rehearsal/rehearse.js';
import { amountOf } from '../views/style.js';

const HEIGHT = 5;
const EIGHTHS = ' ▁▂▃▄▅▆▇█';
const PAINT = { now: colors.yellow, patient: colors.green, 'by-hand': colors.cyan };

/** One panel for each way to drain, all on the same scales. */
export function idleChart(played: readonly Played[], columns: number): string[] {
  const hours = Math.max(...played.map(({ idleGpusByHour }) => idleGpusByHour.length));
  const width = Math.max(20, Math.min(columns, 80) - 10);
  const panels = played.map(({ name, idleGpusByHour }) => ({ name, bars: barsOf(idleGpusByHour, hours, width) }));
  const top = Math.max(1, Math.ceil(Math.max(...panels.flatMap(({ bars }) => bars))));
  const margin = amountOf(top).length;
  const axis = (label: string, mark: string): string => colors.dim(`${label.padStart(margin)} ${mark}`);
  const end = hours < 48 ? `hour ${hours}` : `day ${Math.round(hours / 24)}`;

  return [
    ...panels.flatMap(({ name, bars }) => [
      name === 'by-hand' ? 'Idle GPUs by hand' : `Idle GPUs with --drain ${name}`,
      ...Array.from({ length: HEIGHT }, (_, row) => {
        const blocks = bars.map((gpus) => blockAt(HEIGHT - 1 - row, gpus / top)).join('');
        return (row === 0 ? axis(amountOf(top), '┤') : axis('', '│')) + PAINT[name](blocks.trimEnd());
      }),
      axis('0', `└${'─'.repeat(bars.length)}`),
    ]),
    axis('', ` ${'start'.padEnd(width - end.length)}${end}`),
  ];
}

/** The mean of the hours that each bar covers. The bars end where the rollout does. */
function barsOf(byHour: readonly number[], hours: number, width: number): number[] {
  return Array.from({ length: Math.ceil((byHour.length * width) / hours) }, (_, at) => {
    const first = Math.floor((at * hours) / width);
    const covered = byHour.slice(first, Math.max(first + 1, Math.floor(((at + 1) * hours) / width)));
    return covered.reduce((sum, gpus) => sum + gpus, 0) / covered.length;
  });
}

/** `row` counts from the bottom. */
function blockAt(row: number, shareOfTop: number): string {
  return EIGHTHS.charAt(Math.max(0, Math.min(8, Math.round((shareOfTop * HEIGHT - row) * 8))));
}
