import { LRUCache } from 'lru-cache';
import { Refusal } from '../core/refusal.js';
import type { RolloutInput } from '../core/rollout/input.js';
import { targetsOf } from '../core/rollout/units.js';
import { impactOf } from '../core/site/impact.js';
import type { SiteNode } from '../core/site/node.js';
import { isRetired } from '../core/site/retired.js';
import type { Topology } from '../core/site/topology.js';
import { HOUR } from '../core/time.js';

const knownImpacts = new LRUCache<string, { topology: Topology; impacts: SiteNode[][] }>({
  max: 20,
  ttl: HOUR,
  ttlAutopurge: true,
});

/** A unit that has left the inventory impacts nothing, so its turn comes at once and says what is wrong. */
export function impactsOf({ id, units, work }: RolloutInput, topology: Topology): SiteNode[][] {
  const known = knownImpacts.get(id);
  if (known?.topology === topology) return known.impacts;
  const impacts = units.map((unit) => {
    try {
      return [...impactOf(topology, targetsOf(topology, unit, work)).values()].flatMap(({ node }) =>
        isRetired(topology, node) ? [] : node,
      );
    } catch (error) {
      if (error instanceof Refusal) return [];
      throw error;
    }
  });
  knownImpacts.set(id, { topology, impacts });
  return impacts;
}
