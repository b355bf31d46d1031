// Telling machines apart by their host names and the addresses of their controllers, since two sites may use the same ids.
import { shortHash } from '../hash.js';
import type { ImpactedNode } from '../request/scope.js';
import { addressAliasOf } from './aliases.js';
import type { SiteNode } from './node.js';

/** Hashes, which give no address away. What the inventory does not know is absent. */
export interface Machine {
  id: string;
  host?: string;
  bmc?: string;
}

/** Machines as Temporal stores them, so this form can never change. */
export type PackedMachines = string;

export type RememberedNode = Pick<ImpactedNode, 'id' | 'hostname' | 'aliases'>;

const LENGTH = 6;
const UNKNOWN = '.'.repeat(LENGTH);
export const PACKED_BYTES: number = 3 * LENGTH;

const hashOf = (name: string): string => shortHash(name).slice(-LENGTH);

export function machineOf(node: SiteNode): Machine {
  return named(node, node.bmcIp ? addressAliasOf(node) : undefined);
}

/** As an operation remembers it. For a node with no BMC in the inventory, that is with the host's own address. */
export function machineIn(node: RememberedNode): Machine {
  return named(node, node.aliases?.[node.hostname ? 1 : 0]);
}

function named({ id, hostname }: Pick<SiteNode, 'id' | 'hostname'>, addressAlias: string | undefined): Machine {
  return { id: hashOf(id), host: hostname && hashOf(hostname.toLowerCase()), bmc: addressAlias?.slice(-LENGTH) };
}

/** The machines that operations remember, less the addresses that this inventory shows not to be a BMC's. */
export function machinesOfWork(impact: readonly RememberedNode[], nodes: readonly SiteNode[]): Machine[] {
  const hostAddresses = new Set(nodes.map(({ hostIp }) => addressAliasOf({ hostIp })?.slice(-LENGTH)));
  return impact.map(machineIn).map((one) => (hostAddresses.has(one.bmc) ? { ...one, bmc: undefined } : one));
}

/** For each name that both sides know, whether they agree. With none, the id decides. */
function agreements(a: Machine, b: Machine): boolean[] {
  const known = (['host', 'bmc'] as const).filter((name) => a[name] && b[name]);
  return known.length > 0 ? known.map((name) => a[name] === b[name]) : [a.id === b.id];
}

function countAlike(wanted: readonly Machine[], found: readonly Machine[], how: 'every' | 'some'): number {
  const keysOf = ({ id, host, bmc }: Machine): string[] => [id, host, bmc].filter((key): key is string => Boolean(key));
  const byKey = new Map<string, Machine[]>();
  for (const one of wanted) for (const key of keysOf(one)) byKey.set(key, [...(byKey.get(key) ?? []), one]);
  const alike = new Set<Machine>();
  for (const one of found)
    for (const other of keysOf(one).flatMap((key) => byKey.get(key) ?? []))
      if (agreements(one, other)[how](Boolean)) alike.add(other);
  return alike.size;
}

/** How many of the wanted machines are there with nothing changed. Two sites often share host names, or addresses. */
export function countMatches(wanted: readonly Machine[], found: readonly Machine[]): number {
  return countAlike(wanted, found, 'every');
}

/**
 * Within one site, a machine that keeps either its host name or its BMC's address is still the same. Where none has a
 * host name, the ids stand for them.
 */
export function haveAnyInCommon(before: readonly Machine[], now: readonly Machine[]): boolean {
  const isNamed = (machines: readonly Machine[]): boolean => machines.some(({ host }) => host);
  const byId = (machines: readonly Machine[]): Machine[] => machines.map((one) => ({ ...one, host: one.id }));
  const [a, b] = isNamed(before) && isNamed(now) ? [before, now] : [byId(before), byId(now)];
  return countAlike(a, b, 'some') > 0;
}

/** Returns a test of whether a node's id now names another machine than it did. */
export function replacedSince(before: readonly Machine[]): (now: Machine) => boolean {
  const byId = new Map(before.map((one) => [one.id, one]));
  return (now) => {
    const then = byId.get(now.id);
    return Boolean(then?.host && now.host) && !agreements(then ?? now, now).some(Boolean);
  };
}

/** All, or so many as the hashes of their ids choose: a fair sample, which an edit changes only a little. */
export function packMachines(nodes: readonly SiteNode[], most: number): PackedMachines {
  return nodes
    .map((node) => ({ node, order: hashOf(node.id) }))
    .sort((a, b) => (a.order < b.order ? -1 : 1))
    .slice(0, most)
    .map(({ node }) => machineOf(node))
    .map(({ id, host, bmc }) => id + (host || UNKNOWN) + (bmc || UNKNOWN))
    .join('');
}

export function unpackMachines(packed: PackedMachines): Machine[] {
  const nameAt = (at: number): string | undefined =>
    packed.startsWith(UNKNOWN, at) ? undefined : packed.slice(at, at + LENGTH);
  return Array.from({ length: packed.length / PACKED_BYTES }, (_, place) => {
    const at = place * PACKED_BYTES;
    return { id: nameAt(at) ?? '', host: nameAt(at + LENGTH), bmc: nameAt(at + 2 * LENGTH) };
  });
}
