// A rollout's targets and its work, found in steps. A refusal is left to the rules of a single operation, which word it.
import { Refusal } from '../refusal.js';
import { fabricsOf, planWork, type WorkDefaults } from '../request/plan-work.js';
import type { ActivityRequest, Request, Scope } from '../request/request.js';
import { chooseTargets } from '../request/targets.js';
import type { Work } from '../request/work.js';
import { isWhere } from '../site/labels.js';
import type { NodeKind, SiteNode } from '../site/node.js';
import { isRetired } from '../site/retired.js';
import type { Topology } from '../site/topology.js';
import { forEach, type Steps } from './steps.js';

type Selection = Pick<Request, 'scope' | 'where' | 'exclude'>;

/** What `chooseTargets` would return, without the nodes of other `kinds`. */
export function* findTargets(topology: Topology, selection: Selection, kinds?: readonly NodeKind[]): Steps<SiteNode[]> {
  const { scope, where = {}, exclude = [] } = selection;
  const excluded = new Set(exclude);
  const targets: SiteNode[] = [];
  const consider = (node: SiteNode): void => {
    if (
      (kinds?.includes(node.kind) ?? true) &&
      !excluded.has(node.id) &&
      isWhere(node, where) &&
      !isRetired(topology, node)
    )
      targets.push(node);
  };
  let isFaulty = exclude.some((id) => !topology.nodes.has(id));

  const racks = new Set(scope.racks);
  for (const rack of racks) {
    isFaulty ||= !topology.racks.has(rack);
    topology.racks.get(rack)?.forEach(consider);
    yield;
  }
  for (const [kind, ids] of idsByKind(scope)) {
    yield* forEach(ids, (id) => {
      const node = topology.nodes.get(id);
      if (node?.kind !== kind) isFaulty = true;
      else if (!racks.has(node.rack ?? '')) consider(node);
    });
  }
  const isUnnamed = racks.size === 0 && idsByKind(scope).every(([, ids]) => ids.length === 0);
  if (isUnnamed && selection.where) yield* forEach(topology.nodes.values(), consider);

  if (isFaulty || targets.length === 0) chooseTargets(topology, selection);
  if (targets.length === 0 && kinds) throw new Refusal('INVALID_ARGUMENT', 'kinds: no node in scope is of these');
  return targets;
}

function idsByKind({ machineIds, switchIds, powerShelfIds }: Scope): [NodeKind, string[]][] {
  return [
    ['compute', machineIds],
    ['switch', switchIds],
    ['power_shelf', powerShelfIds],
  ];
}

/** What `planWork` would return. That depends only on which sorts of node there are, so it is shown one of each. */
export function* findWork(
  asked: readonly ActivityRequest[],
  targets: readonly SiteNode[],
  defaults: WorkDefaults,
  scope: Scope,
): Steps<Work> {
  const sorts = new Map<string, SiteNode>();
  const named = new Set(idsByKind(scope).flatMap(([, ids]) => ids));
  yield* forEach(targets, (node) => sorts.set(`${node.kind} ${node.type} ${node.updater} ${named.has(node.id)}`, node));
  try {
    const work = planWork(asked, [...sorts.values()], defaults, scope);
    // The reason for skipping firmware may name nodes, as a refusal does.
    if (!work.skipped.some(({ activity }) => activity === 'firmware')) return work;
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
  }
  return planWork(asked, targets, defaults, scope);
}

/** Refuses switches whose fabric is in doubt. */
export function* checkFabrics(topology: Topology, targets: readonly SiteNode[]): Steps<void> {
  yield* forEach(targets, (node) => node.kind === 'switch' && fabricsOf(topology, [node]));
}
