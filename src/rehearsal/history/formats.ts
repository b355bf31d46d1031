// The two kinds of job history, and how a row of each becomes a job.
import { clip, messageOf } from '../../core/text.js';
import { squash } from '../../drivers/inventory/file/columns.js';
import type { Job } from '../job.js';
import type { Table } from './rows.js';
import { readGpus, readLimit, readNumber, readSpan, readTime } from './values.js';

/** Gives nothing for a row that is not a job of its own. */
export type ReadJob = (cells: readonly string[]) => Job | undefined;
type ReadCell<T> = (cells: readonly string[]) => T;

export const CSV_TITLES = ['submit_s', 'duration_s', 'gpus'].map(squash);
export const SACCT_TITLES = [
  'jobid',
  'jobidraw',
  'jobname',
  'state',
  'submit',
  'start',
  'elapsed',
  'elapsedraw',
  'timelimit',
  'alloctres',
];

export function csvReader(table: Table): ReadJob {
  const number = (cell: string): number => readNumber(cell, table.separator);
  const wholeNumber = (cell: string): number => {
    if (!Number.isInteger(number(cell))) throw new Error('is not a whole number');
    return number(cell);
  };
  const submitS = column(table, 'submit_s', number) ?? missing('submit_s');
  const durationS = column(table, 'duration_s', number) ?? missing('duration_s');
  const gpus = column(table, 'gpus', wholeNumber) ?? missing('gpus');
  const limitS = column(table, 'limit_s', (cell) => readLimit(cell, number));
  const lookalike = table.titles.find((title) => title.includes('limit'));
  if (!limitS && lookalike) throw new Error(`the column "${clip(lookalike, 40)}" must be in seconds and named limit_s`);
  return (cells) => ({
    submitS: submitS(cells),
    durationS: durationS(cells),
    gpus: gpus(cells),
    limitS: limitS?.(cells),
  });
}

export function sacctReader(table: Table): ReadJob {
  const has = <T>(title: string, read: (cell: string) => T): ReadCell<T> | undefined => column(table, title, read);
  const number = (cell: string): number => readNumber(cell, table.separator);
  const minutes = (cell: string): number | undefined => readLimit(cell, (text) => 60 * number(text));
  const submitS = has('Submit', readTime) ?? has('Start', readTime) ?? missing('Submit');
  const durationS = has('ElapsedRaw', number) ?? has('Elapsed', readSpan) ?? startToEnd(table) ?? missing('Elapsed');
  const gpus =
    has('AllocTRES', readGpus) ?? has('AllocGRES', readGpus) ?? has('ReqTRES', readGpus) ?? missing('AllocTRES');
  // Aligned output cuts the title TimelimitRaw short.
  const limitS =
    has('Timelimit', (cell) => readLimit(cell, readSpan)) ?? has('TimelimitRaw', minutes) ?? has('TimelimitR', minutes);
  const isStep = stepTest(table);
  const width = table.titles.findLastIndex((title) => title !== '') + 1;

  return (cells) => {
    if (isStep(cells)) return undefined;
    if (cells.length < width) throw new Error(`it has ${cells.length} cells and the header ${width}`);
    const ranS = durationS(cells);
    if (ranS === 0) return { submitS: 0, durationS: 0, gpus: 0 };
    return { submitS: submitS(cells), durationS: ranS, gpus: gpus(cells), limitS: limitS?.(cells) };
  };
}

/** A step has a dot in its id. If the id is missing or cut short, it shows by having no limit of its own. */
function stepTest(table: Table): ReadCell<boolean> {
  const id = column(table, 'JobID', String) ?? column(table, 'JobIDRaw', String);
  const lacksLimit = column(table, 'Timelimit', (cell) => cell === '');
  if (!id) return lacksLimit ?? missing('JobID');
  return (cells) => id(cells).includes('.') || (id(cells).endsWith('+') && Boolean(lacksLimit?.(cells)));
}

/** A job that has not both started and ended counts as one that never ran. */
function startToEnd(table: Table): ReadCell<number> | undefined {
  const time = (cell: string): number => (/^(unknown|none)$/i.test(cell) ? NaN : readTime(cell));
  const [start, end] = [column(table, 'Start', time), column(table, 'End', time)];
  return start && end && ((cells) => Math.max(0, end(cells) - start(cells) || 0));
}

function column<T>({ titles }: Table, title: string, read: (cell: string) => T): ReadCell<T> | undefined {
  const at = titles.indexOf(squash(title));
  if (at === -1) return undefined;
  return (cells) => {
    const cell = cells[at] ?? '';
    try {
      return read(cell);
    } catch (error) {
      throw new Error(`${title} "${clip(cell, 40)}" ${messageOf(error)}`, { cause: error });
    }
  };
}

function missing(title: string): never {
  throw new Error(`it has no ${title} column`);
}
