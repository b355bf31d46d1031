// A steer is a taint with the effect PreferNoSchedule. Its value names the namespace that placed it.
import type { V1Taint } from '@kubernetes/client-node';
import { parseOwner, STEERING_ID } from '../../../core/site/owners.js';
import { messageOf, someOf } from '../../../core/text.js';
import type { Concern } from '../guard.js';
import type { NodePatch, Cluster } from './cluster.js';
import type { ClusterNode, Pod } from './objects.js';

const KEY = 'mnme/steer';
const EFFECT = 'PreferNoSchedule';

/** A node takes one taint of a key and an effect, and another namespace's steers as well as ours would. */
export function patchToSteer({ taints }: ClusterNode, owner: string, isWanted: boolean): NodePatch | undefined {
  // A value must begin with a letter or a digit.
  const value = (parseOwner(owner).namespace ?? 'mnme').replace(/^[_.-]+/, '');
  const steer = taints.find(({ key, effect }) => key === KEY && effect === EFFECT);
  const patch = (next: V1Taint[]): NodePatch => ({ metadata: {}, spec: { taints: next } });
  if (isWanted) return steer ? undefined : patch([...taints, { key: KEY, value, effect: EFFECT }]);
  return steer?.value === value ? patch(taints.filter((taint) => taint !== steer)) : undefined;
}

/** The role may allow the patch, and an admission policy still refuse a taint. */
export async function tryTaint(cluster: Cluster, node: ClusterNode): Promise<Concern[]> {
  const patch = patchToSteer(node, STEERING_ID, true);
  try {
    if (patch) await cluster.patchNode(node, patch, 'All');
    return [];
  } catch (error) {
    const fix =
      'apply deploy/kubernetes/rbac.yaml and let your policies allow the taint, or give the guard steers: false';
    return [{ detail: `a dry run of the taint ${KEY} was refused: ${messageOf(error)}`, fix }];
  }
}

export function concernsAboutPods(pods: readonly Pod[]): Concern[] {
  const users = pods.filter(({ isNoUser, gpus }) => !isNoUser && gpus);
  const tolerant = users
    .filter(({ toleratesAll }) => toleratesAll)
    .map(({ namespace, name }) => `${namespace}/${name}`);
  const schedulers = new Set(users.flatMap(({ scheduler = 'default-scheduler' }) => scheduler));
  schedulers.delete('default-scheduler');
  const concerns: Concern[] = [];
  if (tolerant.length > 0)
    concerns.push({
      detail: `pods with GPUs that tolerate every taint are not steered: ${someOf(tolerant)}`,
      fix: 'give their tolerations a key or the effect NoSchedule',
    });
  if (schedulers.size > 0)
    concerns.push({
      detail: `pods with GPUs are placed by ${someOf([...schedulers])}, which may pay no heed to a ${EFFECT} taint`,
      fix: 'check that it scores nodes by their taints, or give the guard steers: false',
    });
  return concerns;
}
