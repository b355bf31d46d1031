// When sick or held trays have spent the budget, only work on those very trays can be granted. So they go first.
import { impactOf } from '../site/impact.js';
import type { SiteNode } from '../site/node.js';
import type { Topology } from '../site/topology.js';
import type { Unit } from './input.js';
import { forEach, type Steps } from './steps.js';

/** The targets whose work takes out no tray that is not `out` already, and the rest. */
export function* splitByCost(
  topology: Topology,
  targets: readonly SiteNode[],
  out: ReadonlySet<string>,
): Steps<{ free: SiteNode[]; rest: SiteNode[] }> {
  if (out.size === 0) return { free: [], rest: [...targets] };
  const [free, rest]: [SiteNode[], SiteNode[]] = [[], []];
  yield* forEach(targets, (target) => {
    const impact = target.kind === 'compute' && !out.has(target.id) ? [] : [...impactOf(topology, [target]).values()];
    const trays = impact.filter(({ node }) => node.kind === 'compute');
    (trays.length > 0 && trays.every(({ node }) => out.has(node.id)) ? free : rest).push(target);
  });
  return { free, rest };
}

export function asOutAlready(unit: Unit): Unit {
  return { ...unit, label: `${unit.label} (out of service)`, isOutAlready: true };
}
