import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { dirname, relative, resolve } from 'node:path';
import { Document, isSeq, visit } from 'yaml';
import { NODE_KINDS, type NodeKind, type SiteNode } from '../../core/site/node.js';
import { count, messageOf, printable, someOf } from '../../core/text.js';
import { decodeText } from '../../drivers/decode-text.js';
import { squash, type ForeignTable } from '../../drivers/inventory/file/columns.js';
import { looksNumbered } from '../../drivers/inventory/file/foreign.js';
import { createFileInventory, FILE_BYTES_MAX } from '../../drivers/inventory/file/index.js';
import { surveyTable } from '../../drivers/inventory/file/table.js';
import { refused } from '../exit.js';
import { tally } from '../views/style.js';
import { guessColumns, guessKind, guessType, MODEL_TITLES, NAME_TITLES, ROLE_TITLES, titleAmong } from './guess.js';
import { missingFromNodes } from './missing.js';

export interface InitOptions {
  inventory: string;
  topology?: string;
  kind?: ForeignTable['kinds'];
  rms?: string;
  guard?: string;
  output: string;
}

/** Writes the site file, and returns what to tell the user. It reaches nothing but these files. */
export async function init(options: InitOptions): Promise<string> {
  const { output, topology, rms, guard = topology && 'slurm' } = options;
  const { table, leftOut, hasDomains } = guessTable(options);
  const missing: string[] = [];
  let nodes: SiteNode[];
  try {
    // What the nodes lack is worth knowing even while their domains are unknown.
    const inventory = createFileInventory(options.inventory, { ...table, topology, needsNoDomains: true });
    nodes = [...(await inventory.topology()).nodes.values()];
  } catch (error) {
    throw refused(messageOf(error));
  }
  const hasSwitches = nodes.some(({ kind }) => kind === 'switch');
  if (!topology && !hasDomains)
    missing.push(
      "The NVLink domains: Slurm's topology.conf in inventory.topology, or an nvlink_domain column in the table.",
    );
  missing.push(...missingFromNodes(nodes, Boolean(topology) || hasDomains));
  missing.push(
    rms ? 'rms.tls: the three PEM files, or insecure: true in its place.' : "rms: RMS's address, and its TLS files.",
  );
  for (const name of ['BMC_PASSWORD', ...(hasSwitches ? ['NVOS_PASSWORD'] : [])])
    if (!process.env[name]) missing.push(`The environment variable ${name}, for the user admin.`);
  if (!guard) missing.push('guards: what places work on the trays. Without one, no tray can be drained.');

  const from = (path: string): string => relative(dirname(resolve(output)), resolve(path));
  const site = {
    inventory: { file: from(options.inventory), topology: topology && from(topology), ...writtenForm(table) },
    rms: { address: rms ?? 'rms.invalid:8801', tls: { ca: 'tls/ca.pem', cert: 'tls/mnme.pem', key: 'tls/mnme.key' } },
    credentials: {
      bmc: { username: 'admin', passwordEnv: 'BMC_PASSWORD' },
      nvos: hasSwitches ? { username: 'admin', passwordEnv: 'NVOS_PASSWORD' } : undefined,
    },
    guards: guard ? [{ kind: guard }] : [],
  };
  write(output, site);

  const domains = new Set(nodes.flatMap(({ domain }) => domain ?? [])).size;
  const pairs = (map: object = {}): string =>
    Object.entries(map)
      .map(([name, value]) => `${name} as ${[value].flat().join(' and ') || 'nothing'}`)
      .join(', ');
  const lines = [
    `Wrote ${output}: ${tally(nodes.map(({ kind }) => kind))}, in ${count(domains, 'NVLink domain')}.`,
    table.columns && `Columns: ${pairs(table.columns)}.`,
    table.kinds && `Roles: ${pairs(table.kinds)}.`,
    leftOut.length > 0 &&
      `Left out: ${someOf(tally(leftOut).split(', '), 30)}. If one of these is a tray, an NVLink switch or a shelf, add it to inventory.kinds.`,
    table.types && `Hardware: ${pairs(table.types)}.`,
    topology && 'Each block or leaf switch of the topology is taken for one NVLink domain. Check that it is.',
    '',
    'Still missing:',
    ...missing.map((what) => `  - ${what}`),
    '',
    `Then run: mnme doctor --site ${output}`,
  ];
  return lines.flatMap((line) => (typeof line === 'string' ? printable(line) : [])).join('\n');
}

function guessTable({ inventory, kind: told = {} }: InitOptions): {
  table: ForeignTable;
  leftOut: string[];
  hasDomains: boolean;
} {
  const { header, rows } = survey(inventory);
  if (rows.length === 0) throw refused(`--inventory ${inventory}: it has a header but no rows`);
  const cell = (row: readonly string[], titles: readonly string[]): string =>
    row[header.indexOf(titleAmong(header, titles) ?? '\n')] ?? '';
  const roles = rows.map((row) => cell(row, ROLE_TITLES));
  const isOurs = (role: string): NodeKind | undefined => NODE_KINDS.find((kind) => squash(kind) === squash(role));
  const hasOurKinds = titleAmong(header, ['kind']) && roles.every(isOurs) && Object.keys(told).length === 0;
  const kindOf = (role: string): NodeKind | 'ignore' | undefined =>
    Object.entries(told).find(([name]) => squash(name) === squash(role))?.[1] ??
    (titleAmong(header, ['kind']) ? isOurs(role) : undefined) ??
    guessKind(role);
  const distinct = [...new Map(roles.toReversed().map((role) => [squash(role), role])).values()].filter(Boolean).sort();
  const kinds = Object.fromEntries(distinct.flatMap((role) => (kindOf(role) ? [[role, kindOf(role)]] : [])));
  const unknown = Object.keys(told).filter((name) => !distinct.some((role) => squash(role) === squash(name)));
  if (unknown.length > 0)
    throw refused(`--kind: no row has the role ${someOf(unknown)}; the table has ${someOf(distinct, 30)}`);
  if (!Object.values(kinds).includes('compute'))
    throw refused(
      `cannot tell which role is a compute tray; say so with --kind "ROLE=compute". The table has ${someOf(distinct, 30)}`,
    );

  const isKept = (role: string): boolean => (kindOf(role) ?? 'ignore') !== 'ignore';
  const kept = rows.filter((row) => isKept(cell(row, ROLE_TITLES)));
  const typesAreOurs = kept.every((row) => /^((compute|switch|power_?shelf)_\w+_\w+)?$/i.test(cell(row, ['type'])));
  const columns = guessColumns(header, looksNumbered(kept.map((row) => cell(row, ['id']))), typesAreOurs);
  const modelOf = (row: readonly string[]): string => MODEL_TITLES.map((title) => cell(row, [title])).join(' ');
  const types = NODE_KINDS.flatMap((kind) => {
    const models = kept.filter((row) => kindOf(cell(row, ROLE_TITLES)) === kind).map(modelOf);
    const isStated = typesAreOurs && titleAmong(header, ['type']);
    const type = models.length > 0 && !isStated && guessType(kind, models, kept.map(modelOf));
    return type ? [[kind, type]] : [];
  });
  return {
    table: {
      columns: Object.keys(columns).length > 0 ? columns : undefined,
      kinds: hasOurKinds ? undefined : (kinds as ForeignTable['kinds']),
      types: types.length > 0 ? Object.fromEntries(types) : undefined,
    },
    leftOut: roles.filter((role) => !isKept(role)),
    hasDomains: titleAmong(header, ['nvlink_domain']) !== undefined,
  };
}

function survey(path: string): ReturnType<typeof surveyTable> {
  try {
    const stats = statSync(path);
    if (!stats.isFile() || stats.size > FILE_BYTES_MAX)
      throw new Error(`it is not a file of at most ${FILE_BYTES_MAX / 2 ** 20} MiB`);
    const isHeader = (titles: readonly string[]): boolean =>
      Boolean(titleAmong(titles, NAME_TITLES) && titleAmong(titles, ROLE_TITLES));
    return surveyTable(decodeText(readFileSync(path)), isHeader, 'Name and Role, or id and kind');
  } catch (error) {
    throw refused(`--inventory ${path}: ${messageOf(error)}`);
  }
}

function writtenForm({ columns, ...rest }: ForeignTable): object {
  const short = Object.entries(columns ?? {}).map(([title, names]) => [
    title,
    names.length > 1 ? names : (names[0] ?? 'ignore'),
  ]);
  return { columns: columns && Object.fromEntries(short), ...rest };
}

function write(path: string, site: object): void {
  const document = new Document(site);
  document.commentBefore =
    ' Written by "mnme init". docs/site-file.md has every key, and paths are relative to this file.';
  visit(document, {
    Pair: (_, { key, value }) => void (isSeq(value) && String(key) !== 'guards' && (value.flow = true)),
  });
  try {
    writeFileSync(path, document.toString(), { flag: 'wx' });
  } catch (error) {
    const isThere = (error as NodeJS.ErrnoException).code === 'EEXIST';
    throw refused(
      isThere ? `${path} is there already; remove it, or choose another --output` : `--output: ${messageOf(error)}`,
    );
  }
}
