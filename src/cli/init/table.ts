// How to read the user's table: its guesses, and what the flags say of its roles.
import { readFileSync, statSync } from 'node:fs';
import { NODE_KINDS, type NodeKind } from '../../core/site/node.js';
import { messageOf, someOf } from '../../core/text.js';
import { decodeText } from '../../drivers/decode-text.js';
import { squash, type ForeignTable, type Role } from '../../drivers/inventory/file/columns.js';
import { guessKind, isInstalled, looksNumbered } from '../../drivers/inventory/file/foreign.js';
import { FILE_BYTES_MAX } from '../../drivers/inventory/file/index.js';
import { surveyTable } from '../../drivers/inventory/file/table.js';
import { refused } from '../exit.js';
import { guessColumns, guessServer, guessType, MODEL_TITLES, NAME_TITLES, ROLE_TITLES, titleAmong } from './guess.js';

/** Each is by role. */
export type RoleFlags = { [Key in keyof Role]?: Record<string, NonNullable<Role[Key]>> };

export function guessTable(
  path: string,
  flags: RoleFlags,
): { table: ForeignTable; hasDomains: boolean; hasUpdaters: boolean } {
  const { header, rows } = survey(path);
  if (rows.length === 0) throw refused(`--inventory ${path}: it has a header but no rows`);
  const has = (title: string): boolean => titleAmong(header, [title]) !== undefined;
  const cell = (row: readonly string[], titles: readonly string[]): string =>
    row[header.indexOf(titleAmong(header, titles) ?? '\n')] ?? '';
  const modelOf = (row: readonly string[]): string => MODEL_TITLES.map((title) => cell(row, [title])).join(' ');
  const names = rows.map((row) => cell(row, ROLE_TITLES));
  const distinct = [...new Map(names.toReversed().map((name) => [squash(name), name])).values()].filter(Boolean).sort();
  const ours = (name: string): NodeKind | undefined =>
    has('kind') ? NODE_KINDS.find((kind) => squash(kind) === squash(name)) : undefined;
  const isOwnTable = names.every(ours) && [flags.kind, flags.updater, flags.gpus].every((told) => !told);
  const live = rows.filter((row) => isOwnTable || isInstalled(cell(row, ['status'])));
  const rowsOf = (name: string): string[][] => live.filter((row) => squash(cell(row, ROLE_TITLES)) === squash(name));

  refuseUnknownRoles(flags, distinct);
  const roles = distinct.flatMap((name): [string, Role][] => {
    const [updater, gpus] = [toldOf(flags.updater, name), toldOf(flags.gpus, name)];
    const told = { ...(updater && { updater }), ...(gpus !== undefined && { gpus }) };
    const isServer = Object.keys(told).length > 0;
    const kind = toldOf(flags.kind, name) ?? ours(name) ?? guessKind(name) ?? (isServer ? 'compute' : undefined);
    if (isServer && kind !== 'compute')
      throw refused(`--updater and --gpus are for compute nodes, and ${name} is ${kind}`);
    const guessed = kind === 'compute' && !isOwnTable ? guessServer(name, rowsOf(name).map(modelOf)) : {};
    return kind ? [[name, { kind, ...guessed, ...told }]] : [];
  });
  if (!roles.some(([, { kind }]) => kind === 'compute'))
    throw refused(
      `cannot tell which role is a compute tray; say so with --kind "ROLE=compute". The table has ${someOf(distinct, 30)}`,
    );

  const rowsWhere = (test: (role: Role) => boolean): string[][] =>
    roles.flatMap(([name, role]) => (test(role) ? rowsOf(name) : []));
  const kept = rowsWhere(({ kind }) => kind !== 'ignore');
  const typesAreOurs = kept.every((row) => /^((compute|switch|power_?shelf)_\w+_\w+)?$/i.test(cell(row, ['type'])));
  const columns = guessColumns(header, looksNumbered(kept.map((row) => cell(row, ['id']))), typesAreOurs);
  const types = NODE_KINDS.flatMap((kind) => {
    const models = rowsWhere((role) => role.kind === kind && role.updater !== 'redfish').map(modelOf);
    const type = models.length > 0 && !(typesAreOurs && has('type')) && guessType(kind, models, kept.map(modelOf));
    return type ? [[kind, type]] : [];
  });
  const kinds = roles.map(([name, role]) => [name, Object.keys(role).length > 1 ? role : role.kind]);
  return {
    table: {
      columns: Object.keys(columns).length > 0 ? columns : undefined,
      kinds: isOwnTable ? undefined : Object.fromEntries(kinds),
      types: types.length > 0 ? Object.fromEntries(types) : undefined,
    },
    hasDomains: has('nvlink_domain'),
    hasUpdaters:
      roles.some(([, { updater }]) => updater === 'redfish') ||
      kept.some((row) => squash(cell(row, ['updater'])) === 'redfish'),
  };
}

function toldOf<T>(told: Record<string, T> | undefined, role: string): T | undefined {
  return Object.entries(told ?? {}).find(([name]) => squash(name) === squash(role))?.[1];
}

function refuseUnknownRoles(flags: RoleFlags, roles: readonly string[]): void {
  for (const flag of ['kind', 'updater', 'gpus'] as const) {
    const unknown = Object.keys(flags[flag] ?? {}).filter(
      (name) => !roles.some((role) => squash(role) === squash(name)),
    );
    if (unknown.length > 0)
      throw refused(`--${flag}: no row has the role ${someOf(unknown)}; the table has ${someOf(roles, 30)}`);
  }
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
