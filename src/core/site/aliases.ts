// An inventory may give a machine another id at any time. Its host name and the address of its controller still tell
// that it is the same one.
import { shortHash } from '../hash.js';
import type { SiteNode } from './node.js';
import type { Topology } from './topology.js';

const ALIAS_PREFIX = '@';

/** In the form of the ledger's keys, which no id's key can equal. They give no address away. */
export function aliasesOf(node: SiteNode): string[] {
  return [node.hostname && aliasOf(`host ${node.hostname}`), addressAliasOf(node)].flatMap((alias) => alias || []);
}

export function addressAliasOf({ bmcIp, bmcPort = 443, hostIp }: Partial<SiteNode>): string | undefined {
  return bmcIp ? aliasOf(`bmc ${bmcIp} ${bmcPort}`) : hostIp && aliasOf(`ip ${hostIp}`);
}

function aliasOf(name: string): string {
  return ALIAS_PREFIX + shortHash(name.toLowerCase()).slice(1);
}

export function isAlias(key: string): boolean {
  return key.startsWith(ALIAS_PREFIX);
}

/**
 * The machines that an operation took out, as the inventory has them now and under the ids that they had then. An id
 * that has gone, or that now names another machine, is left out unless its machine is found under another.
 */
export function findMachines(
  { nodes }: Topology,
  ids: readonly string[],
  known: Readonly<Record<string, string[]>> = {},
): Map<string, SiteNode> {
  let byAlias: Map<string, SiteNode> | undefined;
  const find = (id: string): SiteNode | undefined => {
    const node = nodes.get(id);
    const aliases = Object.hasOwn(known, id) ? (known[id] ?? []) : [];
    if (aliases.length === 0 || (node && aliasesOf(node).some((alias) => aliases.includes(alias)))) return node;
    byAlias ??= new Map([...nodes.values()].flatMap((one) => aliasesOf(one).map((alias) => [alias, one] as const)));
    const [renamed, ...others] = new Set(aliases.flatMap((alias) => byAlias?.get(alias) ?? []));
    return renamed && others.length === 0 ? { ...renamed, id } : undefined;
  };
  return new Map(
    ids.flatMap((id) => {
      const node = find(id);
      return node ? [[id, node] as const] : [];
    }),
  );
}
