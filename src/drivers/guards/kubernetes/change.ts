import pMap from 'p-map';
import type { CheckWanted } from '../guard.js';
import type { Cluster, NodePatch } from './cluster.js';
import { NODES_AT_ONCE } from './lookup.js';
import type { ClusterNode } from './objects.js';

const PATCH_ATTEMPTS = 20;

/** One node that will not change does not strand the others. */
export async function changeEach(
  nodes: readonly ClusterNode[],
  change: (node: ClusterNode) => Promise<void>,
): Promise<void> {
  const failures: unknown[] = [];
  await pMap(nodes, (node) => change(node).catch((error: unknown) => failures.push(error)), {
    concurrency: NODES_AT_ONCE,
  });
  if (failures.length > 0) throw failures[0];
}

/** Compare and swap, as other processes, people and the kubelet all write to a node. */
export async function updateNode(
  { cluster, checkWanted }: { cluster: Cluster; checkWanted?: CheckWanted },
  first: ClusterNode,
  patchOf: (node: ClusterNode) => NodePatch | undefined,
): Promise<void> {
  const { name } = first;
  let node: ClusterNode | undefined = first;
  for (let attempt = 1; node; attempt++) {
    const patch = patchOf(node);
    if (!patch) return;
    await checkWanted?.();
    if (await cluster.patchNode(node, patch)) return;
    if (attempt === PATCH_ATTEMPTS) throw new Error(`Kubernetes node ${name} keeps changing as mnme tries to write it`);
    node = await cluster.node(name);
  }
}
