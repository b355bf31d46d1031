import type { BudgetGroup } from '../ledger/groups.js';
import { LIMITS } from '../limits.js';
import { Refusal } from '../refusal.js';
import { aliasesOf } from '../site/aliases.js';
import { budgetGroupsOf } from '../site/group-budgets.js';
import { describeUnknownReach, hasKnownReach, impactOf } from '../site/impact.js';
import type { NodeKind, SiteNode } from '../site/node.js';
import { isRetired, describeRetired } from '../site/retired.js';
import type { Topology } from '../site/topology.js';
import { someOf } from '../text.js';
import { storedBytes, type Scope } from './request.js';
import { withWholeDomains, togetherGroupOf } from './wholes.js';

/** What an operation remembers of a node: its links, and not its addresses, which are read when they are used. */
export interface ImpactedNode extends Pick<
  SiteNode,
  'id' | 'kind' | 'hostname' | 'gpus' | 'rack' | 'domain' | 'groups' | 'feeds'
> {
  why: string;
  target: boolean;
  /** Absent in stored format 1. */
  aliases?: string[];
  budgetGroups?: BudgetGroup[];
  /** A target whose id has gone to another machine since the work was accepted. */
  isReplaced?: true;
}

export interface Selection {
  scope: Scope;
  extraSafeguardNodes: Scope;
  /** The trays of a domain are targets together, and share their fate. */
  isTogether?: true;
  /** Retired trays are passed over without it. */
  withRetired?: true;
}

const LISTS: readonly [keyof Scope, string, NodeKind][] = [
  ['machineIds', 'machine_ids', 'compute'],
  ['switchIds', 'switch_ids', 'switch'],
  ['powerShelfIds', 'power_shelf_ids', 'power_shelf'],
];

/** gRPC carries an error in a header, so the list of names has an end. */
const NAMES_IN_AN_ERROR = 50;

/** Expands racks and finds every named node. One refusal names all that is wrong. */
export function resolveScopes(topology: Topology, scopes: Record<string, Scope>): SiteNode[][] {
  const unknown: string[] = [];
  const misfiled: string[] = [];
  const resolved = Object.entries(scopes).map(([field, scope]) => {
    const nodes = new Set(scope.racks.flatMap((rack) => topology.racks.get(rack) ?? []));
    unknown.push(...scope.racks.filter((rack) => !topology.racks.has(rack)).map((rack) => `${rack} (${field}.racks)`));
    for (const [list, name, kind] of LISTS) {
      for (const id of scope[list]) {
        const node = topology.nodes.get(id);
        if (!node) unknown.push(`${id} (${field}.${name})`);
        else if (node.kind !== kind) misfiled.push(`${id} is a ${node.kind} node, but is listed in ${field}.${name}`);
        else nodes.add(node);
      }
    }
    return [...nodes];
  });

  const problems = [
    ...(unknown.length > 0 ? [`not in the inventory: ${someOf(unknown, NAMES_IN_AN_ERROR)}`] : []),
    ...(misfiled.length > 0 ? [someOf(misfiled, NAMES_IN_AN_ERROR, '; ')] : []),
  ];
  if (problems.length > 0)
    throw new Refusal(unknown.length > 0 ? 'NOT_FOUND' : 'INVALID_ARGUMENT', problems.join('; '));
  return resolved;
}

/** The nodes that a request names, and all that they impact, in the order of their ids. */
export function impactedNodes(
  topology: Topology,
  { scope, extraSafeguardNodes, isTogether, withRetired }: Selection,
): ImpactedNode[] {
  const [named = [], extras = []] = resolveScopes(topology, { scope, extra_safeguard_nodes: extraSafeguardNodes });
  const targets = isTogether ? withWholeDomains(topology, named) : named;
  const adrift = targets.filter((node) => !hasKnownReach(topology, node)).map(({ id }) => id);
  if (adrift.length > 0)
    throw new Refusal('FAILED_PRECONDITION', describeUnknownReach(someOf(adrift, NAMES_IN_AN_ERROR)));

  const targeted = new Set(targets);
  const isHere = (node: SiteNode): boolean => withRetired ?? !isRetired(topology, node);
  if (named.length > 0 && !named.some(isHere)) throw new Refusal('FAILED_PRECONDITION', describeRetired(named));
  const nodes = [...impactOf(topology, targets, extras).values()]
    .filter(({ node }) => isHere(node))
    .map(({ node, why }) => ({
      ...toImpacted(node, why, targeted.has(node)),
      ...(isTogether && targeted.has(node) && { groups: [...node.groups, ...togetherGroupOf(node)] }),
      budgetGroups: budgetGroupsOf(node, topology.budgetsBy),
    }));
  if (nodes.length > LIMITS.nodes || storedBytes(nodes.map(({ aliases, ...names }) => names)) > LIMITS.impactBytes) {
    const limit = `${LIMITS.nodes} nodes or ${LIMITS.impactBytes} bytes of names`;
    throw new Refusal(
      'INVALID_ARGUMENT',
      `scope: impacts ${nodes.length} nodes, and the limit is ${limit}; use a rollout`,
    );
  }
  return nodes.sort((a, b) => (a.id < b.id ? -1 : 1));
}

export function toImpacted(node: SiteNode, why: string, target: boolean): ImpactedNode {
  const { id, kind, hostname, gpus, rack, domain, groups, feeds } = node;
  return { id, kind, hostname, gpus, rack, domain, groups, feeds, why, target, aliases: aliasesOf(node) };
}

/** The part of a scope that the inventory still has. */
export function stillListed({ nodes, racks }: Topology, scope: Scope): Scope {
  const listed = (ids: readonly string[]): string[] => ids.filter((id) => nodes.has(id));
  return {
    machineIds: listed(scope.machineIds),
    switchIds: listed(scope.switchIds),
    powerShelfIds: listed(scope.powerShelfIds),
    racks: scope.racks.filter((rack) => racks.has(rack)),
  };
}

export function scopeOf(nodes: readonly Pick<SiteNode, 'id' | 'kind'>[]): Scope {
  const ids = (kind: NodeKind): string[] => nodes.filter((node) => node.kind === kind).map(({ id }) => id);
  return { machineIds: ids('compute'), switchIds: ids('switch'), powerShelfIds: ids('power_shelf'), racks: [] };
}
