// Narrowing a request's scope by `where` and `exclude`.
import { Refusal } from '../refusal.js';
import { BUILT_IN_COLUMNS, describeWhere, isWhere, type Where } from '../site/labels.js';
import type { SiteNode } from '../site/node.js';
import { isRetired, describeRetired } from '../site/retired.js';
import type { Topology } from '../site/topology.js';
import { someOf } from '../text.js';
import { namesIn, type Request } from './request.js';
import { resolveScopes } from './scope.js';

/** With a `where` and no scope, it chooses among all the site's nodes. */
export function chooseTargets(
  topology: Topology,
  { scope, where, exclude = [] }: Pick<Request, 'scope' | 'where' | 'exclude'>,
): SiteNode[] {
  const [named = []] =
    where && namesIn(scope).length === 0 ? [[...topology.nodes.values()]] : resolveScopes(topology, { scope });
  const unknown = exclude.filter((id) => !topology.nodes.has(id));
  if (unknown.length > 0) throw new Refusal('NOT_FOUND', `exclude: not in the inventory: ${someOf(unknown, 50)}`);
  const excluded = new Set(exclude);
  const targets = (where ? nodesWhere(named, where) : named).filter(({ id }) => !excluded.has(id));
  if (targets.length === 0 && excluded.size > 0) throw new Refusal('INVALID_ARGUMENT', 'exclude: it leaves no node');
  const here = targets.filter((node) => !isRetired(topology, node));
  if (here.length === 0 && targets.length > 0) throw new Refusal('FAILED_PRECONDITION', describeRetired(targets));
  return here;
}

export function nodesWhere(nodes: readonly SiteNode[], where: Where): SiteNode[] {
  const chosen = nodes.filter((node) => isWhere(node, where));
  if (chosen.length > 0) return chosen;
  const columns = [...new Set([...BUILT_IN_COLUMNS, ...nodes.flatMap(({ labels = {} }) => Object.keys(labels))])];
  const isKnown = Object.keys(where).every((column) => columns.includes(column));
  const hint = isKnown
    ? ''
    : `; the columns are ${columns.join(', ')}, and inventory.labels in the site file adds more`;
  throw new Refusal('NOT_FOUND', `where: no node has ${describeWhere(where)}${hint}`);
}
