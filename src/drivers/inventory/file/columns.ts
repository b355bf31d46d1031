import type { NodeKind } from '../../../core/site/node.js';
import { clip } from '../../../core/text.js';

export const COLUMNS = [
  'id',
  'kind',
  'rack',
  'nvlink_domain',
  'type',
  'hostname',
  'bmc_ip',
  'bmc_mac',
  'bmc_port',
  'host_ip',
  'host_mac',
  'groups',
  'feeds',
  'gpus',
] as const;
/** Read only where the site file asks for them, as an older inventory may use these titles for something else. */
export const BMC_COLUMNS = ['updater', 'login', 'bmc_sha256'] as const;
/** Read only beside `kinds`, or where `columns` asks for them. In a table of one's own they could mean anything. */
export const NETBOX_COLUMNS = ['status', 'site', 'location'] as const;
export type Column = (typeof COLUMNS | typeof BMC_COLUMNS | typeof NETBOX_COLUMNS)[number];

/** What the rows of one role are. A row's own cell goes before `updater` and `gpus`. */
export interface Role {
  kind: NodeKind | 'ignore';
  updater?: 'rms' | 'redfish';
  gpus?: number;
}

/** How to read a table that another program wrote. */
export interface ForeignTable {
  /** Each title with the columns that it is read as, which may be none. */
  columns?: Record<string, Column[]>;
  /** Rows of any other role are left out. */
  kinds?: Record<string, Role['kind'] | Role>;
  /** For rows that give none. */
  types?: Partial<Record<NodeKind, string>>;
}

export interface TableOptions extends ForeignTable {
  /** Read the columns updater, login and bmc_sha256. */
  bmcColumns?: boolean;
  /** The path of Slurm's topology.conf or topology.yaml. */
  topology?: string;
  /** For `mnme init`, which reports that lack among the others. */
  needsNoDomains?: boolean;
}

/** "NVLink Domain", "nvlink-domain" and "nvlinkDomain" are one word. */
export function squash(word: string): string {
  return word
    .normalize('NFKC')
    .toLowerCase()
    .replace(/[^\p{L}\p{N}]/gu, '');
}

/** Each column's position. Other columns are ignored, unless one could be a column of ours under a wrong name. */
export function locateColumns(header: readonly string[], options: TableOptions): Map<Column, number> {
  const columns = options.bmcColumns ? [...COLUMNS, ...BMC_COLUMNS] : COLUMNS;
  const asked = Object.values(options.columns ?? {}).flat();
  const netbox = NETBOX_COLUMNS.filter((name) => options.kinds ?? asked.includes(name));
  const positions = new Map<Column, number>();
  const others: string[] = [];
  const titles = namesOfTitles(header, options.columns).flatMap((names, at) =>
    names.map((name) => [at, name] as const),
  );
  for (const [position, title] of titles) {
    const column = [...columns, ...netbox].find((name) => squash(name) === squash(title));
    if (column && positions.has(column)) throw new Error(`the header has two ${column} columns`);
    if (column) positions.set(column, position);
    else if (title !== '') others.push(title);
  }

  // A column "GPU" holds the model, and without gpus only the costs are less exact.
  for (const column of columns.filter((name) => !positions.has(name) && name !== 'gpus')) {
    const lookalike = others.find((title) => oneSlipApart(squash(title), squash(column)));
    if (lookalike) {
      throw new Error(`the header has "${lookalike}" but no ${column} column; rename it, or add ${column} beside it`);
    }
    // Without these an impact would silently shrink. Groups could hide under any title that we do not know.
    const hasDomains = options.topology !== undefined || options.needsNoDomains;
    const mayHideGroups = others.length > 0 && !options.columns;
    if (column === 'rack' || (column === 'nvlink_domain' && !hasDomains) || (column === 'groups' && mayHideGroups)) {
      const unknown = others.length > 0 ? ` (not read: ${clip(others.join(', '), 100)})` : '';
      throw new Error(`the header has no ${column} column${unknown}; add it, even if it stays empty`);
    }
  }
  return positions;
}

/** Each title under the names that it is read as. One that the site file gives to another column is not read. */
export function namesOfTitles(header: readonly string[], columns: ForeignTable['columns'] = {}): (readonly string[])[] {
  const mapped = new Map(Object.entries(columns).map(([title, names]) => [squash(title), names]));
  const taken = new Set([...mapped.values()].flat().map(squash));
  return header.map((title) => mapped.get(squash(title)) ?? (taken.has(squash(title)) ? [] : [title]));
}

/** One letter added, dropped or changed, or two swapped. */
export function oneSlipApart(a: string, b: string): boolean {
  const at = [...b].findIndex((letter, index) => letter !== a[index]);
  if (at === -1) return a.length === b.length + 1;
  const [restA, restB] = [a.slice(at), b.slice(at)];
  const swapped = `${restA.charAt(1)}${restA.charAt(0)}${restA.slice(2)}`;
  return [restA.slice(1), swapped].includes(restB) || [restA, restA.slice(1)].includes(restB.slice(1));
}

export function requireTitles(header: readonly string[], columns: ForeignTable['columns'] = {}): void {
  const absent = Object.keys(columns).filter(
    (wanted) => columns[wanted]?.length && !header.some((title) => squash(title) === squash(wanted)),
  );
  if (absent.length > 0) throw new Error(`the header lacks "${absent.join('", "')}", which inventory.columns names`);
}
