// Trays that are away for repair. The ledger keeps them, and all other work passes them over.
import { keyOf } from '../ledger/claim.js';
import type { Timings } from '../operation/input.js';
import { someOf } from '../text.js';
import { impactOf } from './impact.js';
import type { SiteNode } from './node.js';
import type { Topology } from './topology.js';

/** For how long a process may go by what it last heard of them. */
export function retiredKnownForMs({ guardPollMs }: Pick<Timings, 'guardPollMs'>): number {
  return Math.max(guardPollMs, 1000);
}

export function isRetired({ retired }: Pick<Topology, 'retired'>, { id }: Pick<SiteNode, 'id'>): boolean {
  return retired !== undefined && retired.has(keyOf(id));
}

export function describeRetired(nodes: readonly Pick<SiteNode, 'id'>[]): string {
  return `${someOf(nodes.map(({ id }) => id))}: retired; "mnme reinstate" brings a tray back`;
}

/** The switches and shelves whose work would disturb the tray. While it was away, such work went on without it. */
export function disturbersOf(topology: Topology, tray: SiteNode): SiteNode[] {
  const others = [...topology.nodes.values()].filter(({ kind }) => kind !== 'compute');
  const isNear = ({ rack, domain, feeds }: SiteNode): boolean =>
    rack === tray.rack || domain === tray.domain || Boolean(feeds?.length) || domain === undefined;
  return others.filter((node) => isNear(node) && impactOf(topology, [node]).has(tray.id));
}
