import { isDeepStrictEqual } from 'node:util';
import pMap from 'p-map';
import { clip } from '../../../core/text.js';
import type { CheckWanted, Guard } from '../guard.js';
import { certainNodes, possibleNodes, type ReadSite } from '../names.js';
import { reportOn } from '../reports.js';
import { connectCluster, type Cluster, type ClusterOptions } from './cluster.js';
import { createLookup, NODES_AT_ONCE } from './lookup.js';
import { markOn, patchFor, type Mark, type Refusal } from './mark.js';
import type { ClusterNode, Pod } from './objects.js';
import { fits } from './pod-filter.js';
import { blocks, concernsAbout, reportOf, type PodRules } from './report.js';

const PATCH_ATTEMPTS = 20;
const PODS_AT_ONCE = 4;
const REFUSALS_KEPT = 10;

export interface KubernetesGuardOptions extends ClusterOptions, PodRules {
  readSite?: ReadSite;
}

/** One call of the guard, for one operation. */
interface Call {
  cluster: Cluster;
  rules: PodRules;
  operationId: string;
  checkWanted?: CheckWanted;
}

/** Cordons trays, waits for their pods, and evicts through the Eviction API. */
export function createKubernetesGuard(
  options: KubernetesGuardOptions,
): Omit<Required<Guard>, 'book' | 'showsBookings'> {
  const cluster = connectCluster(options);
  const lookup = createLookup(cluster, options.readSite);
  const rules = { evictAtOnce: options.evictAtOnce, ignore: options.ignore };

  return {
    name: 'kubernetes',
    marksWithoutDraining: false,

    async guard(operationId, refs, checkWanted) {
      const call = { cluster, rules, operationId, checkWanted };
      await changeEach(certainNodes(await lookup.nodes(refs)), async (node) => {
        await updateMark(call, node, (mark, cordoned) => {
          if (cordoned && mark.operations.includes(operationId)) return undefined;
          const operations = [...new Set([...mark.operations, operationId])];
          return { ...mark, operations, cordoned: mark.cordoned || !cordoned };
        });
        const closed = rules.evictAtOnce && (await cluster.node(node.name));
        if (closed) await evictPods(call, closed, (pod) => fits(pod, rules.evictAtOnce));
      });
    },

    async status(operationId, refs) {
      // The nodes first: pods listed before the cordon was seen would prove nothing.
      const matches = await lookup.nodes(refs);
      const pods = await lookup.pods(certainNodes(matches));
      return matches.map((match) =>
        reportOn(match, (node) => reportOf(operationId, node, pods.get(node.name) ?? [], rules)),
      );
    },

    async evict(operationId, refs, checkWanted) {
      const call = { cluster, rules, operationId, checkWanted };
      await changeEach(certainNodes(await lookup.nodes(refs)), (node) => evictPods(call, node, () => true));
    },

    async release(operationId, refs, checkWanted) {
      const call = { cluster, rules, operationId, checkWanted };
      await changeEach(possibleNodes(await lookup.nodes(refs)), (node) =>
        updateMark(call, node, (mark) => {
          if (!mark.operations.includes(operationId)) return undefined;
          return { ...mark, operations: mark.operations.filter((id) => id !== operationId) };
        }),
      );
    },

    async concerns(refs) {
      const nodes = certainNodes(await lookup.nodes(refs));
      const pods = await lookup.pods(nodes);
      // So that a role which may not list nodes is found now, and not at the first name that differs.
      await cluster.nodeNames();
      return concernsAbout(
        nodes.flatMap(({ name }) => pods.get(name) ?? []),
        rules,
      );
    },
  };
}

/** One node that will not change does not strand the others. */
async function changeEach(nodes: readonly ClusterNode[], change: (node: ClusterNode) => Promise<void>): Promise<void> {
  const failures: unknown[] = [];
  await pMap(nodes, (node) => change(node).catch((error: unknown) => failures.push(error)), {
    concurrency: NODES_AT_ONCE,
  });
  if (failures.length > 0) throw failures[0];
}

/** Compare and swap, as other processes, people and the kubelet all write to a node. */
async function updateMark(
  { cluster, checkWanted }: Call,
  first: ClusterNode,
  next: (mark: Mark, cordoned: boolean) => Mark | undefined,
): Promise<void> {
  const { name } = first;
  let node: ClusterNode | undefined = first;
  for (let attempt = 1; node; attempt++) {
    const mark = next(markOn(node), node.cordoned);
    if (!mark) return;
    await checkWanted?.();
    if (await cluster.patchNode(node, patchFor(mark))) return;
    if (attempt === PATCH_ATTEMPTS) throw new Error(`Kubernetes node ${name} keeps changing as mnme tries to write it`);
    node = await cluster.node(name);
  }
}

async function evictPods(call: Call, node: ClusterNode, isChosen: (pod: Pod) => boolean): Promise<void> {
  const { cluster, rules, operationId, checkWanted } = call;
  // Evicted from an open node, a pod would only be replaced there.
  if (!node.cordoned || !markOn(node).operations.includes(operationId)) return;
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
    return isNews && mark.operations.includes(operationId) ? { ...mark, refusals } : undefined;
  });
}
