// A namespace belongs to one site (P13).
import { count, someOf } from '../text.js';
import { countMatches, machineOf, machinesOfWork, packMachines, unpackMachines } from './machines.js';
import type { Machine, PackedMachines, RememberedNode } from './machines.js';
import type { SiteNode } from './node.js';

/** A larger site is known by a sample, which takes 90 kB and puts a share within about 2 points of the truth. */
const MACHINES_KEPT = 5000;

/** What a namespace remembers of its site. */
export interface Binding {
  version: 1;
  /** For people. */
  site: string;
  machines: PackedMachines;
  /** Work that was accepted before `at` goes without that check. */
  droppedChecks: { name: string; at: number }[];
}

/** A site as one process sees it. `source` says where its nodes were read. */
export interface SiteSeen {
  source: string;
  nodes: readonly SiteNode[];
}

export function describeSite({ source, nodes }: SiteSeen): string {
  const names = nodes.slice(0, 2).map(({ id, hostname, bmcIp }) => `${hostname ?? id}${bmcIp ? ` at ${bmcIp}` : ''}`);
  return `${source} (${count(nodes.length, 'machine')}${names.length > 0 ? `, such as ${names.join(' and ')}` : ''})`;
}

export function bindTo(seen: SiteSeen, before?: Binding): Binding {
  const machines = packMachines(seen.nodes, MACHINES_KEPT);
  return { version: 1, site: describeSite(seen), machines, droppedChecks: before?.droppedChecks ?? [] };
}

/** How many of the wanted machines the site has, if that is fewer than half. */
function shortfall(wanted: readonly Machine[], { nodes }: SiteSeen): number | undefined {
  const found = countMatches(wanted, nodes.map(machineOf));
  return 2 * found < wanted.length ? found : undefined;
}

/** Why this is not the namespace's site, if it is not. */
export function objectionToSite(namespace: string, binding: Binding, seen: SiteSeen): string | undefined {
  const remembered = unpackMachines(binding.machines);
  const found = shortfall(remembered, seen);
  if (found === undefined) return undefined;
  return (
    `namespace ${namespace} belongs to the site of ${binding.site}, and this process has that of ${describeSite(seen)}. ` +
    `It matches ${found} of the ${count(remembered.length, 'machine')} that the namespace remembers, and needs half`
  );
}

const OWN_NAMESPACE = 'give this site a --namespace of its own, or under "mnme dev" a --data folder';
export const WAYS_PAST_BINDING: string =
  `Correct --site, or ${OWN_NAMESPACE}. ` +
  'If the namespace is to serve this site from now on, start once with --adopt-site';

/** An open operation or rollout, with the nodes that it is known to be for. */
export interface OpenWork {
  id: string;
  nodes: RememberedNode[];
}

/** Why a namespace that has no site yet cannot have this one, if it cannot. */
export function objectionToFirstSite(namespace: string, work: readonly OpenWork[], seen: SiteSeen): string | undefined {
  const nodes = new Map(work.flatMap((one) => one.nodes).map((node) => [`${node.id} ${node.aliases}`, node]));
  const found = shortfall(machinesOfWork([...nodes.values()], seen.nodes), seen);
  if (found === undefined) return undefined;
  const names = someOf([...nodes.values()].map(({ id, hostname }) => hostname ?? id));
  return (
    `namespace ${namespace} has open work (${someOf(work.map(({ id }) => id))}) for the site of ${names}, ` +
    `and this process has that of ${describeSite(seen)}. It matches ${found} of that work's ${count(nodes.size, 'machine')}, and needs half. ` +
    `Start with the inventory that the work was accepted for, or ${OWN_NAMESPACE}. --adopt-site is refused while work is open`
  );
}

export function objectionToAdopting(objection: string, open: readonly string[]): string | undefined {
  if (open.length === 0) return undefined;
  return (
    `--adopt-site is refused while work is open (${someOf(open)}): ${objection}. ` +
    `Start with the namespace's own inventory and end that work, or ${OWN_NAMESPACE}`
  );
}
