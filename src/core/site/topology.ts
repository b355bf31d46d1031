import type { SiteNode } from './node.js';

type Index = ReadonlyMap<string, readonly SiteNode[]>;

/** The inventory, indexed so that a question about one rack costs the same on a site of any size. */
export interface Topology {
  nodes: ReadonlyMap<string, SiteNode>;
  racks: Index;
  domains: Index;
  groups: Index;
  /** Keyed in lower case. */
  hostnames: Index;
  /** The columns by which the site has budgets per group. */
  budgetsBy?: readonly string[];
  /** The ledger's keys of the trays that are away for repair. */
  retired?: ReadonlySet<string>;
  /** How many rows of each role a foreign table has that are not nodes. */
  leftOut?: ReadonlyMap<string, number>;
}

export function indexTopology(nodes: readonly SiteNode[]): Topology {
  const by = (keysOf: (node: SiteNode) => (string | undefined)[]): Index => {
    const index = new Map<string, SiteNode[]>();
    for (const node of nodes) {
      for (const key of keysOf(node)) {
        if (key === undefined) continue;
        const members = index.get(key);
        if (members) members.push(node);
        else index.set(key, [node]);
      }
    }
    return index;
  };
  return {
    nodes: new Map(nodes.map((node) => [node.id, node])),
    racks: by((node) => [node.rack]),
    domains: by((node) => [node.domain]),
    groups: by((node) => node.groups),
    hostnames: by((node) => [node.hostname?.toLowerCase()]),
  };
}
