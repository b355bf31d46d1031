// Tables that another program wrote, with its own titles and roles.
import type { NodeKind } from '../../../core/site/node.js';
import { clip } from '../../../core/text.js';
import { oneSlipApart, squash, type Column, type ForeignTable } from './columns.js';
import type { Entry } from './consistency.js';
import type { Row } from './table.js';

/**
 * Returns what a role stands for, or nothing if its rows are left out. Only the site file's roles count, as another
 * program's "Switch" is seldom an NVLink switch.
 */
function kindOfRole(role: string, kinds: NonNullable<ForeignTable['kinds']>): NodeKind | undefined {
  const known = Object.entries(kinds);
  const [, kind] = known.find(([name]) => squash(name) === squash(role)) ?? [];
  if (kind) return kind === 'ignore' ? undefined : kind;
  if (squash(role) === '') throw new Error('the kind is missing');
  // A slip of the hand must not take a node out of every impact.
  const [meant] = known.find(([name, kind]) => kind !== 'ignore' && oneSlipApart(squash(role), squash(name))) ?? [];
  if (meant)
    throw new Error(
      `the role "${clip(role, 60)}" is one letter from "${meant}"; correct it, or list it in inventory.kinds`,
    );
  return undefined;
}

/** The row in our words, or the role for which it is left out. */
export function translateRow(row: Row, { kinds, types }: ForeignTable): Row | string {
  const role = row.cell('kind');
  const kind = kinds ? kindOfRole(role, kinds) : role;
  if (kind === undefined) return role;
  const type = Object.entries(types ?? {}).find(([name]) => squash(name) === squash(kind))?.[1];
  const ours: Partial<Record<Column, string>> = { kind, type: row.cell('type') || type };
  return { ...row, cell: (column) => ours[column] ?? row.cell(column) };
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
