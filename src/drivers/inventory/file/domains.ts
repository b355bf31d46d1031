// Domains that cannot be what they seem: a slip of the hand, or a generator's catch-all under a name of its own.
import { racksOf } from '../../../core/site/impact.js';
import type { SiteNode } from '../../../core/site/node.js';
import { indexTopology } from '../../../core/site/topology.js';
import type { Entry } from './consistency.js';
import { RowError } from './table.js';

/**
 * Dissolves a domain that is scattered over racks and that no switch could serve, so that its trays belong to every
 * domain of their rack. Refuses what no such widening would mend.
 */
export function doubtDomains(entries: readonly Entry[]): void {
  const { racks, domains } = indexTopology(entries.map(({ node }) => node));
  const around = ({ rack }: SiteNode, kind: SiteNode['kind']): SiteNode[] =>
    (racks.get(rack ?? '') ?? []).filter((node) => node.kind === kind);
  const refuse = (node: SiteNode, problem: string): never => {
    throw new RowError(entries.find((entry) => entry.node === node)?.row ?? 0, problem);
  };

  const unserved = new Map<string, readonly SiteNode[]>();
  for (const [domain, members] of domains) {
    const has = (kind: SiteNode['kind']): boolean => members.some((node) => node.kind === kind);
    if (!has('compute')) {
      const stray = members.find(
        (node) => node.kind === 'switch' && around(node, 'compute').some((tray) => tray.domain),
      );
      if (stray) refuse(stray, `nvlink_domain "${domain}" has no tray; use its trays' name for it, or leave it empty`);
    } else if (!has('switch')) {
      const onePerRack = [...new Map(members.map((node) => [node.rack, node])).values()];
      const mayServe = (node: SiteNode): boolean => around(node, 'switch').some((other) => !other.domain);
      const astray = onePerRack.find((node) => around(node, 'switch').length > 0 && !mayServe(node));
      if (!onePerRack.some(mayServe)) unserved.set(domain, members);
      else if (astray)
        refuse(
          astray,
          `${astray.id} is in the domain "${domain}", which no switch names, and all the switches of its rack name others; give every switch its nvlink_domain`,
        );
    }
  }

  // Where no switch reaches the rack, as in a table of trays alone, the name does no harm.
  const reached = new Set([...domains].flatMap(([domain, members]) => (unserved.has(domain) ? [] : racksOf(members))));
  for (const members of unserved.values()) {
    // Within one rack it may be the half whose switches the table does not list.
    const spanned = racksOf(members);
    if (spanned.length < 2 || !spanned.some((rack) => reached.has(rack))) continue;
    for (const node of members) if (node.kind === 'compute' && node.rack) node.domain = undefined;
  }
}
