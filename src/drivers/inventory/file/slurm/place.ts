// From the domains of Slurm's topology to the table's trays.
import type { SiteNode } from '../../../../core/site/node.js';
import { someOf } from '../../../../core/text.js';
import type { Entry } from '../consistency.js';
import { RowError } from '../table.js';
import type { Domains } from './blocks.js';

/**
 * Gives each tray its block's domain. A block keeps the table's name for it, if the table has one. Switches stay
 * without one unless the table has it, and so belong to every domain of their rack. `absent` names the devices that the
 * table says are not installed.
 */
export function placeInDomains(
  entries: readonly Entry[],
  { blocks, unplaced }: Domains,
  absent: ReadonlySet<string>,
): void {
  const trays = traysByName(entries);
  const blockOf = new Map<string, string>();
  for (const { name, line, hosts } of blocks) {
    const members = hosts.flatMap((host) => trays.get(host.toLowerCase()) ?? []);
    // Such as a leaf of login nodes.
    if (members.length === 0) continue;
    const where = `${name} (line ${line} of the topology)`;
    const strangers = hosts.filter((host) => !trays.has(host.toLowerCase()) && !absent.has(host.toLowerCase()));
    if (strangers.length > 0)
      throw new Error(
        `${where} has ${someOf(strangers)}, which the table lacks as compute trays, so work on its switch would miss them`,
      );

    const first = members.find(({ node }) => node.domain);
    const domain = first?.node.domain ?? name;
    const other = members.find(({ node }) => node.domain && node.domain !== domain);
    if (other)
      throw new RowError(
        other.row,
        `nvlink_domain is "${other.node.domain}" here and "${domain}" in row ${first?.row}, but both are in ${where}`,
      );
    if (blockOf.has(domain))
      throw new RowError(
        first?.row ?? members[0]?.row ?? 0,
        `nvlink_domain "${domain}" is split between ${blockOf.get(domain)} and ${where}`,
      );
    blockOf.set(domain, name);
    for (const { node } of members) node.domain = domain;
  }
  if (blockOf.size === 0 && !unplaced.some((host) => trays.has(host.toLowerCase())))
    throw new Error('the topology names none of its compute trays, by host name or id');
}

/** Slurm knows a node by its host name, perhaps without the domain, or else by its id. */
function traysByName(entries: readonly Entry[]): Map<string, Entry> {
  const trays = entries.filter(({ node }) => node.kind === 'compute');
  const under = (nameOf: (node: SiteNode) => string | undefined): [string, Entry][] => {
    const found = new Map<string, Entry | undefined>();
    for (const entry of trays) {
      const name = nameOf(entry.node)?.toLowerCase();
      if (name) found.set(name, found.has(name) ? undefined : entry);
    }
    return [...found].flatMap(([name, entry]) => (entry ? [[name, entry]] : []));
  };
  return new Map([
    ...under(({ id }) => id),
    ...under(({ hostname }) => hostname?.split('.')[0]),
    ...under(({ hostname }) => hostname),
  ]);
}
