import { readFile, stat } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { indexTopology, type Topology } from '../../../core/site/topology.js';
import { count, messageOf, someOf } from '../../../core/text.js';
import { decodeText } from '../../decode-text.js';
import type { Inventory } from '../inventory.js';
import type { Column, TableOptions } from './columns.js';
import { checkConsistency } from './consistency.js';
import { labelReader } from './labels.js';
import { nodeOf } from './node-row.js';
import { inRow, readTable } from './table.js';

const FILE_BYTES_MAX = 64 * 1024 * 1024;
/** A file cut off between two rows looks whole. Only time tells it from one that is still being written. */
const SETTLE_MS = 200;
const SETTLE_AFTER_LOSS_MS = 10_000;
const READ_ATTEMPTS = 5;

interface Contents {
  columns: Column[];
  topology: Topology;
}

/** One state of the file on disk. */
interface Edition {
  stamp: string;
  writtenAt: number;
  /** The site file may come to name more. */
  labels: readonly string[];
  /** Undefined if the file changed again before it had been read. */
  contents: Promise<Contents | Error | undefined>;
}

/** A table of nodes that may be edited while mnme runs. It reports no health. */
export function createFileInventory(
  path: string,
  { labels = () => [], ...options }: TableOptions & { labels?: () => readonly string[] } = {},
): Inventory {
  let edition: Edition | undefined;
  let accepted: Contents | undefined;

  async function current(): Promise<Topology> {
    for (let attempt = 0; attempt < READ_ATTEMPTS; attempt++) {
      const { stamp, writtenAt } = await inspect(path);
      const wanted = labels();
      if (edition?.stamp !== stamp || edition.labels.join() !== wanted.join())
        edition = { stamp, writtenAt, labels: wanted, contents: readSettled(path, stamp, writtenAt, wanted, options) };
      const read = edition;
      const contents = await read.contents.catch((error: unknown) => {
        // The disk's faults may pass without an edit, so they are not remembered.
        edition = undefined;
        throw error;
      });
      if (contents instanceof Error) throw contents;
      if (!contents || edition !== read) continue;
      if (accepted && accepted !== contents) checkLosses(accepted, contents, Date.now() - read.writtenAt);
      accepted = contents;
      return contents.topology;
    }
    throw new Error('it is still being written');
  }

  return {
    topology: () =>
      current().catch((error: unknown) => {
        throw new Error(`inventory ${path}: ${messageOf(error)}`, { cause: error });
      }),
    health: async () => new Map(),
  };
}

async function inspect(path: string): Promise<{ stamp: string; writtenAt: number }> {
  const stats = await stat(path);
  if (!stats.isFile()) throw new Error('it is not a file');
  if (stats.size > FILE_BYTES_MAX) throw new Error(`it is larger than ${FILE_BYTES_MAX / 1024 / 1024} MiB`);
  return {
    stamp: [stats.ino, stats.size, stats.mtimeMs, stats.ctimeMs].join(),
    // A file server's clock may be ahead of ours.
    writtenAt: Math.min(stats.mtimeMs, Date.now()),
  };
}

async function readSettled(
  path: string,
  stamp: string,
  writtenAt: number,
  labels: readonly string[],
  options: TableOptions,
): Edition['contents'] {
  await sleep(Math.max(0, writtenAt + SETTLE_MS - Date.now()));
  const bytes = await readFile(path);
  if ((await inspect(path)).stamp !== stamp) return undefined;
  try {
    return parseInventory(bytes, labels, options);
  } catch (error) {
    return new Error(messageOf(error));
  }
}

function parseInventory(bytes: Buffer, labels: readonly string[], options: TableOptions): Contents {
  const { header, columns, rows } = readTable(decodeText(bytes), options);
  if (rows.length === 0) throw new Error('it has a header but no nodes');
  const labelsOf = labelReader(header, labels);
  const entries = rows.map((row) => ({
    row: row.number,
    node: inRow(row.number, () => ({ ...nodeOf(row), labels: labelsOf(row) })),
  }));
  checkConsistency(entries);
  return { columns, topology: indexTopology(entries.map(({ node }) => node)) };
}

function checkLosses(before: Contents, after: Contents, ageMs: number): void {
  for (const column of ['groups', 'feeds'] as const) {
    if (after.columns.includes(column)) continue;
    if ([...before.topology.nodes.values()].some((node) => node[column]?.length)) {
      throw new Error(`the ${column} column has gone; put it back, empty if that is what you mean`);
    }
  }
  const lost = [...before.topology.nodes.keys()].filter((id) => !after.topology.nodes.has(id));
  if (lost.length > 0 && ageMs < SETTLE_AFTER_LOSS_MS) {
    throw new Error(
      `it has just lost ${count(lost.length, 'node')} (${someOf(lost)}) and may be half written; ` +
        `it counts once it has stood unchanged for ${SETTLE_AFTER_LOSS_MS / 1000} seconds`,
    );
  }
}
