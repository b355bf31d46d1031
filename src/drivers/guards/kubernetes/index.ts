import { isDeepStrictEqual } from 'node:util';
import pMap from 'p-map';
import { hasOwner, withOwner, withoutOwner } from '../../../core/site/owners.js';
import { clip } from '../../../core/text.js';
import type { CheckWanted, Guard } from '../guard.js';
import { certainNodes, objectIfBlind, possibleNodes, traysAmong, type ReadSite } from '../names.js';
import { reportOn } from '../reports.js';
import { changeEach, updateNode } from './change.js';
import { connectCluster, type Cluster, type ClusterOptions } from './cluster.js';
import { createLookup } from './lookup.js';
import { markOn, patchFor, type Mark, type Refusal } from './mark.js';
import { upgradeOn, concernsAboutNeighbours } from './neighbours.js';
import type { ClusterNode, Pod } from './objects.js';
import { blocks, concernsAbout, leavesAtOnce, reportOf, type PodRules } from './report.js';
import { patchToSteer, tryTaint, concernsAboutPods } from './steer.js';

const PODS_AT_ONCE = 4;
const REFUSALS_KEPT = 10;

export interface KubernetesGuardOptions extends ClusterOptions, PodRules {
  readSite?: ReadSite;
}

/** One call of the guard, for one operation. */
interface Call {
  cluster: Cluster;
  rules: PodRules;
  owner: string;
  checkWanted?: CheckWanted;
}

/** Cordons trays, waits for their pods, and evicts through the Eviction API. */
export function createKubernetesGuard(
  options: KubernetesGuardOptions,
): Omit<Required<Guard>, 'book' | 'showsBookings' | 'steers' | 'runJob' | 'adoptDrain'> {
  const cluster = connectCluster(options);
  const lookup = createLookup(cluster, options.readSite);
  const rules = { evictAtOnce: options.evictAtOnce, ignore: options.ignore, conditions: options.conditions };

  return {
    name: 'kubernetes',
    marksWithoutDraining: false,

    async guard(owner, refs, checkWanted) {
      const call = { cluster, rules, owner, checkWanted };
      await changeEach(certainNodes(await lookup.nodes(refs)), async (node) => {
        await updateMark(call, node, (mark, { cordoned }) => {
          if (cordoned && hasOwner(mark.operations, owner)) return undefined;
          return { ...mark, operations: withOwner(mark.operations, owner), cordoned: mark.cordoned || !cordoned };
        });
        const closed = rules.evictAtOnce && (await cluster.node(node.name));
        if (closed) await evictPods(call, closed, (pod) => leavesAtOnce(pod, rules));
      });
    },

    async sign(owner, refs, checkWanted) {
      await changeEach(certainNodes(await lookup.nodes(refs)), (node) =>
        updateMark({ cluster, rules, owner, checkWanted }, node, (mark) =>
          hasOwner(mark.operations, owner) ? undefined : { ...mark, operations: [...mark.operations, owner] },
        ),
      );
    },

    async status(owner, refs) {
      // The nodes first: pods listed before the cordon was seen would prove nothing.
      const matches = await lookup.nodes(refs);
      const pods = await lookup.pods(certainNodes(matches));
      return matches.map((match) => reportOn(match, (node) => reportOf(owner, node, pods.get(node.name) ?? [], rules)));
    },

    async evict(owner, refs, checkWanted) {
      const call = { cluster, rules, owner, checkWanted };
      await changeEach(certainNodes(await lookup.nodes(refs)), (node) => evictPods(call, node, () => true));
    },

    async release(owner, refs, checkWanted) {
      const call = { cluster, rules, owner, checkWanted };
      await changeEach(possibleNodes(await lookup.nodes(refs)), (node) =>
        updateMark(call, node, (mark, now) => {
          if (!hasOwner(mark.operations, owner)) return undefined;
          // The operator leaves closed a node that it found so, and the cordon must still be ours when it is done.
          if (mark.cordoned && mark.operations.length === 1 && upgradeOn(now)) return undefined;
          return { ...mark, operations: withoutOwner(mark.operations, owner) };
        }),
      );
    },

    async steer(owner, trays, others, checkWanted) {
      const wanted = certainNodes(await lookup.nodes(trays));
      const names = new Set(wanted.map(({ name }) => name));
      // A tray may have left the inventory since it was steered.
      await changeEach(others.length > 0 ? await cluster.nodes() : wanted, (first) =>
        updateNode({ cluster, checkWanted }, first, (node) => patchToSteer(node, owner, names.has(node.name))),
      );
    },

    async steeringConcerns(refs) {
      const nodes = certainNodes(await lookup.nodes(refs));
      const pods = [...(await lookup.pods(nodes)).values()].flat();
      return [...(nodes[0] ? await tryTaint(cluster, nodes[0]) : []), ...concernsAboutPods(pods)];
    },

    async objections(refs) {
      if (traysAmong(refs).length === 0 || (await lookup.nodes(refs)).length > 0) return [];
      const nodes = (await cluster.nodeNames()).map((name) => ({ name }));
      return objectIfBlind(nodes, options.readSite);
    },

    async concerns(refs) {
      const nodes = certainNodes(await lookup.nodes(refs));
      const pods = await lookup.pods(nodes);
      // So that a role which may not list nodes is found now, and not at the first name that differs.
      await cluster.nodeNames();
      const all = [...pods.values()].flat();
      return [...concernsAbout(all, rules), ...concernsAboutNeighbours(nodes, all)];
    },
  };
}

function updateMark(
  call: Call,
  first: ClusterNode,
  next: (mark: Mark, node: ClusterNode) => Mark | undefined,
): Promise<void> {
  return updateNode(call, first, (node) => {
    const mark = next(markOn(node), node);
    return mark && patchFor(node, mark);
  });
}

async function evictPods(call: Call, node: ClusterNode, isChosen: (pod: Pod) => boolean): Promise<void> {
  const { cluster, rules, owner, checkWanted } = call;
  // Evicted from an open node, a pod would only be replaced there.
  if (!node.cordoned || !hasOwner(markOn(node).operations, owner)) return;
  const pods = (await cluster.pods(node.name)).filter((pod) => blocks(pod, rules) && !pod.terminating);

  const refusalOf = async (pod: Pod): Promise<Refusal[]> => {
    if (!isChosen(pod)) return markOn(node).refusals.filter(({ podUid }) => podUid === pod.uid);
    await checkWanted?.();
    const reason = await cluster.evict(pod);
    return reason ? [{ podUid: pod.uid, reason: clip(reason, 200) }] : [];
  };
  const refusals = (await pMap(pods, refusalOf, { concurrency: PODS_AT_ONCE })).flat().slice(0, REFUSALS_KEPT);
  await updateMark(call, node, (mark) => {
    const isNews = !isDeepStrictEqual(mark.refusals, refusals);
    return isNews && hasOwner(mark.operations, owner) ? { ...mark, refusals } : undefined;
  });
}
