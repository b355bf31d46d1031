// Reads a job history: the output of `sacct`, or a CSV.
import { readFileSync, statSync } from 'node:fs';
import { messageOf } from '../../core/text.js';
import { decodeText } from '../../drivers/decode-text.js';
import type { Job } from '../job.js';
import { CSV_TITLES, csvReader, SACCT_TITLES, sacctReader } from './formats.js';
import { findTable, type Table } from './rows.js';

const FILE_MIB_MAX = 256;
const JOBS_MAX = 2_000_000;
const DURATION_DAYS_MAX = 366;
export const SACCT_COMMAND = 'sacct -a -X -P -S now-60days -o JobID,Submit,Elapsed,Timelimit,AllocTRES';

export interface History {
  /** In the order of their submission. */
  jobs: Job[];
  /** How many jobs never ran, or ran without a GPU. */
  leftOut: number;
}

export function readHistory(path: string): History {
  try {
    const stats = statSync(path);
    if (!stats.isFile()) throw new Error('it is not a file');
    if (stats.size > FILE_MIB_MAX * 1024 * 1024) throw new Error(`it is larger than ${FILE_MIB_MAX} MiB`);
    return parseHistory(decodeText(readFileSync(path)));
  } catch (error) {
    throw new Error(`job history ${path}: ${messageOf(error)}`, { cause: error });
  }
}

export function parseHistory(text: string): History {
  const table = findTable(text, (titles) => hasTwoOf(CSV_TITLES, titles) || hasTwoOf(SACCT_TITLES, titles));
  if (table && hasTwoOf(CSV_TITLES, table.titles)) return jobsIn(table, csvReader);
  try {
    if (!table) throw new Error("found no header: expected sacct's, or the columns submit_s, duration_s and gpus");
    return jobsIn(table, sacctReader);
  } catch (error) {
    throw new Error(`${messageOf(error)}. This command gives a history that mnme reads: ${SACCT_COMMAND}`, {
      cause: error,
    });
  }
}

function hasTwoOf(known: readonly string[], titles: readonly string[]): boolean {
  return known.filter((title) => titles.includes(title)).length >= 2;
}

function jobsIn(table: Table, readerOf: typeof csvReader): History {
  const readJob = readerOf(table);
  const history: History = { jobs: [], leftOut: 0 };
  table.forEachRow((cells) => {
    const job = readJob(cells);
    if (!job) return;
    if (job.durationS > DURATION_DAYS_MAX * 86_400) throw new Error(`the job ran for over ${DURATION_DAYS_MAX} days`);
    if (history.jobs.length === JOBS_MAX) throw new Error(`a history may have at most ${JOBS_MAX} jobs`);
    if (job.durationS > 0 && job.gpus > 0) history.jobs.push(job);
    else history.leftOut++;
  });
  if (history.jobs.length === 0) {
    const hint = readerOf === sacctReader ? ' (Slurm records GPUs only if AccountingStorageTRES has gres/gpu)' : '';
    throw new Error(history.leftOut > 0 ? `none of its jobs ran on a GPU${hint}` : 'it has no jobs');
  }
  history.jobs.sort((a, b) => a.submitS - b.submitS);
  return history;
}
