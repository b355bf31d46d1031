// Tables that another program wrote, with its own titles and roles.
import type { NodeKind } from '../../../core/site/node.js';
import { clip } from '../../../core/text.js';
import { oneSlipApart, squash, type Column, type ForeignTable, type Role } from './columns.js';
import type { Entry } from './consistency.js';
import { isPlaceholder } from './node-row.js';
import { RowError, type Row } from './table.js';

/** NetBox's words for a device that is not installed. One that is staged, offline or failed is still in its rack. */
const NOT_INSTALLED = ['planned', 'inventory'];

/** A row that is no node. */
export interface LeftOut {
  /** Under which it is counted. */
  label: string;
  row: Row;
  why: 'not-installed' | 'ignored' | 'unlisted';
}

export function roleOf(written: Role['kind'] | Role): Role {
  return typeof written === 'string' ? { kind: written } : written;
}

/** Only the site file's roles count, as another program's "Switch" is seldom an NVLink switch. */
function listedRole(role: string, kinds: NonNullable<ForeignTable['kinds']>): Role | undefined {
  const known = Object.entries(kinds).map(([name, written]) => [name, roleOf(written)] as const);
  const [, listed] = known.find(([name]) => squash(name) === squash(role)) ?? [];
  if (listed) return listed;
  if (squash(role) === '') throw new Error('the kind is missing');
  // A slip of the hand must not take a node out of every impact.
  const [meant] = known.find(([name, { kind }]) => kind !== 'ignore' && oneSlipApart(squash(role), squash(name))) ?? [];
  if (meant)
    throw new Error(
      `the role "${clip(role, 60)}" is one letter from "${meant}"; correct it, or list it in inventory.kinds`,
    );
  return undefined;
}

/** A plain "Switch" or "Server" could be anything, and is left to the user. */
export function guessKind(role: string): NodeKind | undefined {
  const word = squash(role);
  if (/nvlink|nvswitch|nvl\d*switch|^switchtray$/.test(word)) return 'switch';
  if (/powershel[fv]/.test(word)) return 'power_shelf';
  return /^(\d*x?gpu|compute|gpucompute|[hd]gx([a-z]{1,2}\d00)?(gpu)?)(tray|node|server|host|system)?s?$/.test(word)
    ? 'compute'
    : undefined;
}

export function isInstalled(status: string): boolean {
  return !NOT_INSTALLED.includes(squash(status));
}

/** The row in our words, or why it is left out. */
export function translateRow(row: Row, { kinds, types }: ForeignTable): Row | LeftOut {
  const written = row.cell('kind');
  if (!isInstalled(row.cell('status')))
    return { label: `${squash(row.cell('status'))} ${written}`, row, why: 'not-installed' };
  const role = kinds && listedRole(written, kinds);
  if (kinds && (!role || role.kind === 'ignore')) return { label: written, row, why: role ? 'ignored' : 'unlisted' };
  const kind = role?.kind ?? written;
  const filled = (column: Column): string => (isPlaceholder(row.cell(column)) ? '' : row.cell(column));
  const updater = filled('updater') || role?.updater;
  const [, type] = Object.entries(types ?? {}).find(([name]) => squash(name) === squash(kind)) ?? [];
  const ours: Partial<Record<Column, string>> = {
    kind,
    updater,
    gpus: filled('gpus') || role?.gpus?.toString(),
    type: row.cell('type') || (updater === 'redfish' ? undefined : type),
  };
  return { ...row, cell: (column) => ours[column] ?? row.cell(column) };
}

/** In lower case, what the topology or a shelf's `feeds` may already call the devices that are not installed. */
export function namesOfAbsent(leftOut: readonly LeftOut[]): Set<string> {
  const rows = leftOut.filter(({ why }) => why === 'not-installed').map(({ row }) => row);
  const names = rows.flatMap(({ cell }) => [cell('id'), cell('hostname'), cell('hostname').replace(/\..*/, '')]);
  return new Set(names.map((name) => name.toLowerCase()));
}

/** A role that is new in the table must not leave its servers at work under a switch or shelf that is being updated. */
export function refuseUnlistedNeighbours(leftOut: readonly LeftOut[], entries: readonly Entry[]): void {
  const racks = new Set(
    entries.flatMap(({ node }) => (node.kind === 'compute' ? [] : [node.rack, ...(node.feeds ?? [])])),
  );
  const stray = leftOut.find(
    ({ label, row, why }) => why === 'unlisted' && guessKind(label) === 'compute' && racks.has(row.cell('rack')),
  );
  if (stray)
    throw new RowError(
      stray.row.number,
      `the role "${clip(stray.label, 60)}" looks like a compute node, and work on its rack's switch or shelf would miss it; list it in inventory.kinds, as compute or ignore`,
    );
}

/** NetBox's ID is a database number, which no scheduler or person knows a node by. */
export function looksNumbered(ids: readonly string[]): boolean {
  return ids.length > 0 && ids.every((id) => /^\d[\d.,]*$/.test(id));
}

/** A table in mnme's own shape may always have had such ids, so only the doctor speaks of those. */
export function refuseNumbersAsIds(entries: readonly Entry[], { columns }: ForeignTable): void {
  if (!columns || Object.values(columns).flat().includes('id') || !looksNumbered(entries.map(({ node }) => node.id)))
    return;
  throw new Error(
    'its ids are database numbers; name the column to use in inventory.columns, as in "Name: [id, hostname]"',
  );
}
