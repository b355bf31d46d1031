// What the titles, roles and models of another program's table most likely mean. `init` prints every guess.
import type { NodeKind } from '../../core/site/node.js';
import { squash, type Column, type ForeignTable, type Role } from '../../drivers/inventory/file/columns.js';

/** The likeliest first. NetBox writes the first of each in a table's export, and the later ones in a bulk export. */
const TITLES: Partial<Record<Column, string[]>> = {
  kind: ['Role', 'Device Role'],
  rack: ['Rack Name'],
  bmc_ip: ['OOB IP', 'OOB IP Address', 'BMC Address', 'IPMI IP'],
  bmc_mac: ['OOB MAC', 'IPMI MAC'],
  host_ip: ['IP Address', 'Primary IP', 'IPv4 Address', 'Primary IPv4', 'Primary IP4'],
};
export const NAME_TITLES = ['Name', 'Device Name', 'Hostname', 'ID'];
export const ROLE_TITLES = ['kind', 'Role', 'Device Role'];
export const MODEL_TITLES = ['Manufacturer', 'Type', 'Device Type', 'Model'];

export function titleAmong(header: readonly string[], wanted: readonly string[]): string | undefined {
  return wanted.flatMap((name) => header.find((title) => squash(title) === squash(name)) ?? [])[0];
}

export function guessColumns(
  header: readonly string[],
  idsAreNumbers: boolean,
  typesAreOurs: boolean,
): NonNullable<ForeignTable['columns']> {
  const columns: Record<string, Column[]> = {};
  const has = (column: string): boolean => titleAmong(header, [column]) !== undefined;
  const name = titleAmong(header, NAME_TITLES) ?? '';
  const roles: Column[] = [
    ...(!has('id') || idsAreNumbers ? ['id' as const] : []),
    ...(has('hostname') || squash(name) === 'id' ? [] : ['hostname' as const]),
  ];
  if (roles.length > 0) columns[name] = squash(name) === 'hostname' ? ['id', 'hostname'] : roles;
  for (const [column, titles] of Object.entries(TITLES) as [Column, string[]][]) {
    const title = titleAmong(header, titles);
    if (title && !has(column)) columns[title] = [column];
  }
  const type = titleAmong(header, ['type']);
  if (type && !typesAreOurs) columns[type] = [];
  return columns;
}

const FAMILIES = ['GB200', 'GB300', 'VRNVL72'];
const VENDORS: Record<NodeKind, string[]> = {
  compute: ['LENOVO', 'NVIDIA'],
  switch: ['NVIDIA'],
  power_shelf: ['LITEON', 'DELTA'],
};

/** RMS's name for a kind's hardware, if every model names the same family and vendor. A shelf's model seldom has a family. */
export function guessType(kind: NodeKind, models: readonly string[], allModels: readonly string[]): string | undefined {
  const named = (words: readonly string[], texts: readonly string[]): (string | undefined)[] => [
    ...new Set(texts.map((text) => words.find((word) => squash(text).includes(squash(word))))),
  ];
  const families = kind === 'compute' ? named(FAMILIES, models) : named(FAMILIES, allModels).filter(Boolean);
  const vendors = kind === 'switch' ? ['NVIDIA'] : named(VENDORS[kind], models);
  const [[family], [vendor]] = [families, vendors];
  if (!family || !vendor || families.length > 1 || vendors.length > 1) return undefined;
  return `${squash(kind).toUpperCase()}_${family}_${vendor}`;
}

/** RMS knows no HGX or DGX server but a rack-scale one. Its number of GPUs is taken only where every model states it. */
export function guessServer(role: string, models: readonly string[]): Omit<Role, 'kind'> {
  const texts = models.map((model) => `${role} ${model}`);
  const isServer = (text: string): boolean =>
    /[hd]gx/i.test(text) && !FAMILIES.some((name) => squash(text).includes(squash(name)));
  const [gpus, ...others] = new Set(texts.map((text) => /\b(\d{1,2})[ -]?x?[ -]?GPU/i.exec(text)?.[1]));
  return {
    ...(texts.length > 0 && texts.every(isServer) && { updater: 'redfish' }),
    ...(gpus && others.length === 0 && { gpus: Number(gpus) }),
  };
}
