import { clip } from '../../../core/text.js';

const COLUMNS = [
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
] as const;
/** Read only where the site file asks for them, as an older inventory may use these titles for something else. */
const BMC_COLUMNS = ['updater', 'login', 'bmc_sha256'] as const;
export type Column = (typeof COLUMNS | typeof BMC_COLUMNS)[number];

export interface TableOptions {
  /** Read the columns updater, login and bmc_sha256. */
  bmcColumns?: boolean;
}

/** "NVLink Domain", "nvlink-domain" and "nvlinkDomain" are one word. */
export function squash(word: string): string {
  return word
    .normalize('NFKC')
    .toLowerCase()
    .replace(/[^\p{L}\p{N}]/gu, '');
}

/** Each column's position. Other columns are ignored, unless one could be a column of ours under a wrong name. */
export function locateColumns(header: readonly string[], { bmcColumns }: TableOptions): Map<Column, number> {
  const columns = bmcColumns ? [...COLUMNS, ...BMC_COLUMNS] : COLUMNS;
  const positions = new Map<Column, number>();
  const others: string[] = [];
  for (const [position, title] of header.entries()) {
    const column = columns.find((name) => squash(name) === squash(title));
    if (column && positions.has(column)) throw new Error(`the header has two ${column} columns`);
    if (column) positions.set(column, position);
    else if (title !== '') others.push(title);
  }

  for (const column of columns.filter((name) => !positions.has(name))) {
    const lookalike = others.find((title) => oneSlipApart(squash(title), squash(column)));
    if (lookalike) {
      throw new Error(`the header has "${lookalike}" but no ${column} column; rename it, or add ${column} beside it`);
    }
    // Without these an impact would silently shrink. Groups could hide under any title that we do not know.
    if (column === 'rack' || column === 'nvlink_domain' || (column === 'groups' && others.length > 0)) {
      const unknown = others.length > 0 ? ` (not read: ${clip(others.join(', '), 100)})` : '';
      throw new Error(`the header has no ${column} column${unknown}; add it, even if it stays empty`);
    }
  }
  return positions;
}

/** One letter added, dropped or changed, or two swapped. */
function oneSlipApart(a: string, b: string): boolean {
  const at = [...b].findIndex((letter, index) => letter !== a[index]);
  if (at === -1) return a.length === b.length + 1;
  const [restA, restB] = [a.slice(at), b.slice(at)];
  const swapped = `${restA.charAt(1)}${restA.charAt(0)}${restA.slice(2)}`;
  return [restA.slice(1), swapped].includes(restB) || [restA, restA.slice(1)].includes(restB.slice(1));
}
