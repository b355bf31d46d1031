import type { SiteNode } from './node.js';
import type { Topology } from './topology.js';

export interface Impacted {
  node: SiteNode;
  why: string;
  /** The target or extra node that it is impacted through. */
  source: string;
}

/** Every node that work on `targets` would disturb, by id, each with the first reason found. */
export function impactOf(
  topology: Topology,
  targets: readonly SiteNode[],
  extras: readonly SiteNode[] = [],
): Map<string, Impacted> {
  const impact = new Map<string, Impacted>();
  const expanded = new Set<string>();
  const add = (nodes: readonly SiteNode[], why: string, source?: string): void => {
    for (const node of nodes) if (!impact.has(node.id)) impact.set(node.id, { node, why, source: source ?? node.id });
  };
  const isNew = (set: string): boolean => !expanded.has(set) && Boolean(expanded.add(set));

  const disturbSwitch = ({ id, domain, rack }: SiteNode, source: string): void => {
    if (domain !== undefined) {
      if (isNew(`domain ${domain}`)) add(membersOf(topology, domain), `shares an NVLink domain with ${id}`, source);
    } else if (isNew(`rack ${rack}`)) {
      add(inRack(topology, rack), `shares a rack with ${id}, whose NVLink domain is unknown`, source);
      for (const found of domainsIn(topology, rack)) {
        add(membersOf(topology, found), `may share an NVLink domain with ${id}`, source);
      }
    }
  };

  add(targets, 'is a target');
  for (const target of targets) {
    if (target.kind === 'switch') disturbSwitch(target, target.id);
    if (target.kind !== 'power_shelf') continue;
    const fed = fedBy(topology, target);
    add(fed, `is fed by ${target.id}`, target.id);
    for (const node of fed) if (node.kind === 'switch') disturbSwitch(node, target.id);
  }
  add(extras, 'is named for extra safeguarding');

  // A map's iterator also visits what is added on the way, so this runs to a fixed point.
  for (const { node, source } of impact.values()) {
    for (const group of node.groups) {
      if (isNew(`group ${group}`))
        add(topology.groups.get(group) ?? [], `shares group ${group} with ${node.id}`, source);
    }
  }
  return impact;
}

/**
 * False for a switch or shelf whose place is so unknown that no widening could be trusted. That includes one whose rack
 * leads to no tray, as it then stands apart from those that it serves.
 */
export function hasKnownReach(topology: Topology, { kind, rack, domain, feeds }: SiteNode): boolean {
  if (kind === 'compute' || feeds?.length) return true;
  if (rack === undefined && domain === undefined) return false;
  const isTray = (node: SiteNode): boolean => node.kind === 'compute';
  const neighbours = inRack(topology, rack);
  if (domain !== undefined && (kind === 'switch' || rack === undefined)) {
    // A domain may be waiting for its trays, but not in a rack that has some.
    return (
      topology.domains.get(domain)?.some(isTray) || membersOf(topology, domain).some(isTray) || !neighbours.some(isTray)
    );
  }
  const leadsOn = (node: SiteNode): boolean => isTray(node) || (node.kind === 'switch' && node.domain !== undefined);
  return neighbours.some(leadsOn) || !hasTrays(topology);
}

export function describeUnknownReach(names: string): string {
  return `the inventory gives no rack or NVLink domain for ${names} that leads to a tray, so the impact is unknown`;
}

function hasTrays({ nodes }: Topology): boolean {
  for (const { kind } of nodes.values()) if (kind === 'compute') return true;
  return false;
}

/** Every switch of this switch's fabric, or nothing if the inventory leaves that in doubt. */
export function fabricOf(topology: Topology, node: SiteNode): SiteNode[] | undefined {
  const domains = node.domain === undefined ? domainsIn(topology, node.rack) : [node.domain];
  if (domains.length > 1) return undefined;
  const members = domains[0] === undefined ? inRack(topology, node.rack) : membersOf(topology, domains[0]);
  const switches = members.filter(({ kind }) => kind === 'switch');
  const doubtful = switches.some(({ domain, rack }) => domain === undefined && domainsIn(topology, rack).length > 1);
  return doubtful ? undefined : switches;
}

/** A domain's trays and switches. One that names no domain belongs to every domain of its rack. */
function membersOf(topology: Topology, domain: string): SiteNode[] {
  const named = topology.domains.get(domain) ?? [];
  const doubtful = racksOf(named).flatMap((rack) => inRack(topology, rack).filter((node) => node.domain === undefined));
  return [...named, ...doubtful].filter(({ kind }) => kind !== 'power_shelf');
}

function fedBy(topology: Topology, shelf: SiteNode): SiteNode[] {
  if (shelf.feeds?.length) {
    return shelf.feeds.flatMap((name) => [...inRack(topology, name), topology.nodes.get(name) ?? []].flat());
  }
  if (shelf.rack !== undefined) return [...inRack(topology, shelf.rack)];
  const domain = topology.domains.get(shelf.domain ?? '') ?? [];
  return [...domain, ...racksOf(domain).flatMap((rack) => inRack(topology, rack))];
}

function inRack(topology: Topology, rack: string | undefined): readonly SiteNode[] {
  return topology.racks.get(rack ?? '') ?? [];
}

function domainsIn(topology: Topology, rack: string | undefined): string[] {
  return [...new Set(inRack(topology, rack).flatMap(({ domain }) => domain ?? []))];
}

export function racksOf(nodes: readonly { rack?: string }[]): string[] {
  return [...new Set(nodes.flatMap(({ rack }) => rack ?? []))];
}
