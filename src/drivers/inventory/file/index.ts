import { readFile, stat } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { indexTopology, type Topology } from '../../../core/site/topology.js';
import { count, messageOf, someOf } from '../../../core/text.js';
import { decodeText } from '../../decode-text.js';
import type { Inventory } from '../inventory.js';
import type { Column, TableOptions } from './columns.js';
import { checkConsistency } from './consistency.js';
import { refuseNumbersAsIds, translateRow } from './foreign.js';
import { labelReader } from './labels.js';
import { nodeOf } from './node-row.js';
import { parseTopology, placeInDomains, type Block } from './slurm-topology.js';
import { inRow, readTable } from './table.js';

export const FILE_BYTES_MAX = 64 * 1024 * 1024;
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
      const { stamp, writtenAt } = await inspectAll(path, options);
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

/** The table and the topology are one edition, so that an edit of either takes effect. */
async function inspectAll(path: string, { topology }: TableOptions): ReturnType<typeof inspect> {
  const table = await inspect(path);
  if (topology === undefined) return table;
  const other = await inspect(topology).catch((error: unknown) => Promise.reject(topologyError(topology, error)));
  return { stamp: `${table.stamp} ${other.stamp}`, writtenAt: Math.max(table.writtenAt, other.writtenAt) };
}

function topologyError(path: string, error: unknown): Error {
  return new Error(`topology ${path}: ${messageOf(error)}`, { cause: error });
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
  const topology = options.topology === undefined ? undefined : await readFile(options.topology);
  if ((await inspectAll(path, options)).stamp !== stamp) return undefined;
  try {
    return parseInventory(bytes, labels, options, topology);
  } catch (error) {
    return new Error(messageOf(error));
  }
}

function parseInventory(bytes: Buffer, labels: readonly string[], options: TableOptions, topology?: Buffer): Contents {
  const { header, columns, rows } = readTable(decodeText(bytes), options);
  if (rows.length === 0) throw new Error('it has a header but no nodes');
  const labelsOf = labelReader(header, labels);
  const leftOut = new Map<string, number>();
  const entries = rows.flatMap((written) => {
    const row = inRow(written.number, () => translateRow(written, options));
    if (typeof row !== 'string')
      return { row: row.number, node: inRow(row.number, () => ({ ...nodeOf(row), labels: labelsOf(row) })) };
    leftOut.set(row, (leftOut.get(row) ?? 0) + 1);
    return [];
  });
  if (entries.length === 0)
    throw new Error(`none of its roles is in inventory.kinds: ${someOf([...leftOut.keys()], 10)}`);
  refuseNumbersAsIds(entries, options);
  if (topology) placeInDomains(entries, blocksIn(topology, options.topology ?? ''));
  checkConsistency(entries);
  return { columns, topology: { ...indexTopology(entries.map(({ node }) => node)), leftOut } };
}

function blocksIn(bytes: Buffer, path: string): Block[] {
  try {
    return parseTopology(decodeText(bytes));
  } catch (error) {
    throw topologyError(path, error);
  }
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
