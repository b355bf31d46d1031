import type { V1Node, V1Pod } from '@kubernetes/client-node';
import pMap from 'p-map';
import { UNKNOWN_HEALTH, type Alert } from '../../../core/site/health.js';
import type { NodeRef } from '../../../core/site/node.js';
import { clip, someOf } from '../../../core/text.js';
import type { Guard, GuardReport } from '../guard.js';
import { connectCluster, type Cluster, type ClusterOptions } from './cluster.js';
import { isCordoned, markOn, patchFor, type Mark } from './mark.js';

const NODES_AT_ONCE = 8;
const PATCH_ATTEMPTS = 20;

/** Cordons trays, waits for their pods, and evicts through the Eviction API. */
export function createKubernetesGuard(options: ClusterOptions): Guard {
  const cluster = connectCluster(options);

  return {
    name: 'kubernetes',
    marksWithoutDraining: false,

    guard: (operationId, nodes) =>
      changeEach(cluster, nodes, (node) =>
        updateMark(cluster, node, (mark, cordoned) => {
          if (cordoned && mark.operations.includes(operationId)) return undefined;
          const operations = [...new Set([...mark.operations, operationId])];
          return { ...mark, operations, cordoned: mark.cordoned || !cordoned };
        }),
      ),

    async status(operationId, nodes) {
      const read = async (tray: NodeRef): Promise<GuardReport[]> => {
        // The node first: pods listed before the cordon was seen would prove nothing.
        const node = await findNode(cluster, tray);
        return node ? [reportOf(tray.id, operationId, node, await usersOf(cluster, node))] : [];
      };
      return (await pMap(nodes, read, { concurrency: NODES_AT_ONCE })).flat();
    },

    evict: (operationId, nodes) => changeEach(cluster, nodes, (node) => evictUsers(cluster, operationId, node)),

    release: (operationId, nodes) =>
      changeEach(cluster, nodes, (node) =>
        updateMark(cluster, node, (mark) => {
          if (!mark.operations.includes(operationId)) return undefined;
          return { ...mark, operations: mark.operations.filter((id) => id !== operationId) };
        }),
      ),
  };
}

async function findNode(cluster: Cluster, { id, kind, hostname = id }: NodeRef): Promise<V1Node | undefined> {
  if (kind !== 'compute') return undefined;
  for (const name of new Set([hostname.toLowerCase(), id.toLowerCase()])) {
    const node = /^[a-z\d][a-z\d.-]*$/.test(name) ? await cluster.node(name) : undefined;
    if (node) return node;
  }
  return undefined;
}

/** One node that will not change does not strand the others. A cluster that cannot be read fails at once. */
async function changeEach(
  cluster: Cluster,
  trays: readonly NodeRef[],
  change: (node: V1Node) => Promise<void>,
): Promise<void> {
  const failures: unknown[] = [];
  const changeOne = async (tray: NodeRef): Promise<void> => {
    const node = await findNode(cluster, tray);
    if (node) await change(node).catch((error: unknown) => failures.push(error));
  };
  await pMap(trays, changeOne, { concurrency: NODES_AT_ONCE });
  if (failures.length > 0) throw failures[0];
}

/** Compare and swap, as other processes, people and the kubelet all write to a node. */
async function updateMark(
  cluster: Cluster,
  first: V1Node,
  next: (mark: Mark, cordoned: boolean) => Mark | undefined,
): Promise<void> {
  const name = first.metadata?.name ?? '';
  let node: V1Node | undefined = first;
  for (let attempt = 1; node; attempt++) {
    const mark = next(markOn(node), isCordoned(node));
    if (!mark || (await cluster.patchNode(node, patchFor(mark)))) return;
    if (attempt === PATCH_ATTEMPTS) throw new Error(`Kubernetes node ${name} keeps changing as mnme tries to write it`);
    node = await cluster.node(name);
  }
}

async function evictUsers(cluster: Cluster, operationId: string, node: V1Node): Promise<void> {
  // Evicted from an open node, a pod would only be replaced there.
  if (!isCordoned(node) || !markOn(node).operations.includes(operationId)) return;
  let refusal: Mark['refusal'];
  for (const pod of await usersOf(cluster, node)) {
    const reason = pod.metadata?.deletionTimestamp ? undefined : await cluster.evict(pod);
    if (reason) refusal ??= { podUid: pod.metadata?.uid ?? '', reason: clip(reason, 200) };
  }
  await updateMark(cluster, node, (mark) => {
    const isNews = JSON.stringify(mark.refusal) !== JSON.stringify(refusal);
    return isNews && mark.operations.includes(operationId) ? { ...mark, refusal } : undefined;
  });
}

/** A pod that is being deleted still counts: it may be writing its checkpoint. */
async function usersOf(cluster: Cluster, node: V1Node): Promise<V1Pod[]> {
  return (await cluster.podsOn(node)).filter(({ metadata, status }) => {
    const finished = status?.phase === 'Succeeded' || status?.phase === 'Failed';
    const mirror = metadata?.annotations?.['kubernetes.io/config.mirror'] !== undefined;
    const daemon = metadata?.ownerReferences?.some(({ controller, kind }) => controller && kind === 'DaemonSet');
    return !finished && !mirror && !daemon;
  });
}

function reportOf(id: string, operationId: string, node: V1Node, users: readonly V1Pod[]): GuardReport {
  const mark = markOn(node);
  const closedState = users.length > 0 ? 'draining' : 'guarded';
  return {
    id,
    state: isCordoned(node) ? closedState : 'serving',
    marked: mark.operations.includes(operationId),
    blocker: users.length > 0 ? describeUsers(users, mark) : undefined,
    otherMark: isCordoned(node) && !mark.cordoned ? 'cordoned by someone else' : undefined,
    alerts: alertsOf(node),
    boot: node.status?.nodeInfo?.bootID,
  };
}

function describeUsers(users: readonly V1Pod[], { refusal }: Mark): string {
  const isRefused = (pod: V1Pod): boolean => refusal !== undefined && pod.metadata?.uid === refusal.podUid;
  const describe = (pod: V1Pod): string => {
    const name = `pod ${pod.metadata?.namespace}/${pod.metadata?.name}`;
    if (pod.metadata?.deletionTimestamp) return `${name} (terminating)`;
    return isRefused(pod) ? `${name} (eviction refused: ${refusal?.reason})` : name;
  };
  return someOf(users.toSorted((a, b) => Number(isRefused(b)) - Number(isRefused(a))).map(describe));
}

function alertsOf(node: V1Node): Alert[] {
  const ready = node.status?.conditions?.find(({ type }) => type === 'Ready');
  if (!ready) return [UNKNOWN_HEALTH];
  return ready.status === 'True' ? [] : [{ id: 'NotReady', classifications: ['NotReady'] }];
}
