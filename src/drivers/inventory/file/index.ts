import { readFile, stat } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import type { SiteNode } from '../../../core/site/node.js';
import { indexTopology, type Topology } from '../../../core/site/topology.js';
import { count, messageOf, someOf } from '../../../core/text.js';
import { decodeText } from '../../decode-text.js';
import type { Inventory } from '../inventory.js';
import type { Column, TableOptions } from './columns.js';
import { checkConsistency } from './consistency.js';
import { doubtDomains } from './domains.js';
import { namesOfAbsent, refuseNumbersAsIds, refuseUnlistedNeighbours, translateRow, type LeftOut } from './foreign.js';
import { labelReader } from './labels.js';
import { isPlaceholder, nodeOf } from './node-row.js';
import { separateRacks, type Placed } from './racks.js';
import type { Domains } from './slurm/blocks.js';
import { parseTopology, topologyInForce } from './slurm/file.js';
import { placeInDomains } from './slurm/place.js';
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

interface Seen {
  stamp: string;
  writtenAt: number;
  /** The path of the topology file that is in force. */
  topology?: string;
}

/** One state of the file on disk. */
interface Edition extends Seen {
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
      const { stamp, writtenAt, topology } = await inspectAll(path, options);
      const wanted = labels();
      if (edition?.stamp !== stamp || edition.labels.join() !== wanted.join())
        edition = {
          stamp,
          writtenAt,
          labels: wanted,
          contents: readSettled(path, { stamp, writtenAt, topology }, wanted, options),
        };
      const read = edition;
      const contents = await read.contents.catch((error: unknown) => {
        // The disk's faults may pass without an edit, so they are not remembered.
        edition = undefined;
        throw error;
      });
      if (contents instanceof Error) throw contents;
      if (!contents || edition !== read) continue;
      if (accepted && accepted !== contents)
        checkLosses(accepted, contents, Date.now() - read.writtenAt, topology !== undefined);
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
async function inspectAll(path: string, options: TableOptions): Promise<Seen> {
  const table = await inspect(path);
  let { topology } = options;
  if (topology === undefined) return table;
  try {
    topology = await topologyInForce(topology);
    const other = await inspect(topology);
    return {
      stamp: `${table.stamp} ${topology} ${other.stamp}`,
      writtenAt: Math.max(table.writtenAt, other.writtenAt),
      topology,
    };
  } catch (error) {
    throw topologyError(topology, error);
  }
}

function topologyError(path: string, error: unknown): Error {
  return new Error(`topology ${path}: ${messageOf(error)}`, { cause: error });
}

async function inspect(path: string): Promise<Seen> {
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
  { stamp, writtenAt, topology }: Seen,
  labels: readonly string[],
  options: TableOptions,
): Edition['contents'] {
  await sleep(Math.max(0, writtenAt + SETTLE_MS - Date.now()));
  const bytes = await readFile(path);
  const topologyBytes = topology === undefined ? undefined : await readFile(topology);
  if ((await inspectAll(path, options)).stamp !== stamp) return undefined;
  try {
    return parseInventory(bytes, labels, options, topologyBytes && domainsIn(topology ?? '', topologyBytes));
  } catch (error) {
    return new Error(messageOf(error));
  }
}

function parseInventory(bytes: Buffer, labels: readonly string[], options: TableOptions, domains?: Domains): Contents {
  const { header, columns, rows } = readTable(decodeText(bytes), options);
  if (rows.length === 0) throw new Error('it has a header but no nodes');
  const labelsOf = labelReader(header, labels);
  const entries: Placed[] = [];
  const others: LeftOut[] = [];
  for (const written of rows) {
    inRow(written.number, () => {
      const row = translateRow(written, options);
      if ('why' in row) return others.push(row);
      const [site = '', location = ''] = [row.cell('site'), row.cell('location')].map((cell) =>
        isPlaceholder(cell) ? '' : cell,
      );
      return entries.push({
        row: row.number,
        node: { ...nodeOf(row), labels: labelsOf(row) },
        place: { site, location },
      });
    });
  }
  const leftOut = new Map<string, number>();
  for (const { label } of others) leftOut.set(label, (leftOut.get(label) ?? 0) + 1);
  if (entries.length === 0)
    throw new Error(`none of its roles is in inventory.kinds, or installed: ${someOf([...leftOut.keys()], 10)}`);

  const absent = namesOfAbsent(others);
  refuseNumbersAsIds(entries, options);
  refuseUnlistedNeighbours(others, entries);
  separateRacks(entries);
  if (domains) placeInDomains(entries, domains, absent);
  checkConsistency(entries, absent);
  doubtDomains(entries);
  return { columns, topology: { ...indexTopology(entries.map(({ node }) => node)), leftOut } };
}

function domainsIn(path: string, bytes: Buffer): Domains {
  try {
    return parseTopology(path, bytes);
  } catch (error) {
    throw topologyError(path, error);
  }
}

function checkLosses(before: Contents, after: Contents, ageMs: number, hasTopology: boolean): void {
  for (const column of ['groups', 'feeds'] as const) {
    if (after.columns.includes(column)) continue;
    if ([...before.topology.nodes.values()].some((node) => node[column]?.length)) {
      throw new Error(`the ${column} column has gone; put it back, empty if that is what you mean`);
    }
  }
  if (ageMs >= SETTLE_AFTER_LOSS_MS) return;
  const refuse = (what: string, lost: readonly SiteNode[]): void => {
    if (lost.length === 0) return;
    throw new Error(
      `it has just lost ${what}${count(lost.length, 'node')} (${someOf(lost.map(({ id }) => id))}) and may be half written; ` +
        `it counts once it has stood unchanged for ${SETTLE_AFTER_LOSS_MS / 1000} seconds`,
    );
  };
  const [earlier, { nodes }] = [[...before.topology.nodes.values()], after.topology];
  refuse(
    '',
    earlier.filter(({ id }) => !nodes.has(id)),
  );
  // A topology that is cut off between two blocks looks whole too.
  if (hasTopology)
    refuse(
      'the NVLink domain of ',
      earlier.filter(({ id, domain }) => domain && !nodes.get(id)?.domain),
    );
}
