// NVSentinel and the GPU Operator restart and uncordon nodes by themselves.
import type { Concern } from '../guard.js';
import type { ClusterNode, Pod } from './objects.js';

/** The labels that keep them off a node. */
const KEEP_OFF: Record<string, string> = {
  'nvsentinel.dgxc.nvidia.com/managed': 'false',
  'nvidia.com/gpu-driver-upgrade.skip': 'true',
};
const UPGRADE_STATE = 'nvidia.com/gpu-driver-upgrade-state';
const NOT_UPGRADING = ['', 'upgrade-done', 'upgrade-required'];

/** For each label that mnme has set, what it was before. */
export type LabelsFound = Record<string, string | null>;

export function labelsOfNeighbours(labels: Record<string, string> = {}): Record<string, string> {
  return Object.fromEntries(Object.entries(labels).filter(([name]) => name in KEEP_OFF || name === UPGRADE_STATE));
}

/** One that has the right value already is someone else's. */
export function labelsToSet({ labels }: ClusterNode): LabelsFound {
  const unset = Object.entries(KEEP_OFF).filter(([name, value]) => labels[name] !== value);
  return Object.fromEntries(unset.map(([name]) => [name, labels[name] ?? null]));
}

/** A label that someone has changed since is theirs, and stays. */
export function patchOfLabels({ labels }: ClusterNode, found: LabelsFound, isNeeded: boolean): LabelsFound {
  const ours = Object.entries(found).filter(([name]) => isNeeded || labels[name] === KEEP_OFF[name]);
  return Object.fromEntries(ours.map(([name, before]) => [name, isNeeded ? (KEEP_OFF[name] ?? null) : before]));
}

/** What the operator is doing to the node, if it has taken it. */
export function upgradeOn({ labels }: ClusterNode): string | undefined {
  const state = labels[UPGRADE_STATE] ?? '';
  return NOT_UPGRADING.includes(state) ? undefined : `the GPU Operator's driver upgrade (${state})`;
}

export function concernsAboutNeighbours(nodes: readonly ClusterNode[], pods: readonly Pod[]): Concern[] {
  const isThere = (pattern: RegExp): boolean =>
    pods.some(({ namespace, name }) => pattern.test(`${namespace}/${name}`));
  const concerns: Concern[] = [];
  if (isThere(/nvsentinel/) || nodes.some(({ hasSentinel }) => hasSentinel))
    concerns.push({
      detail: 'NVSentinel runs here. mnme keeps it off the nodes that it has, but it may restart any other',
      fix: 'let only one of the two mend faults; see "NVSentinel and the GPU Operator" in docs/guards/kubernetes.md',
    });
  if (isThere(/gpu-operator|nvidia-driver-daemonset/) || nodes.some(({ labels }) => UPGRADE_STATE in labels))
    concerns.push({
      detail:
        'the GPU Operator runs here. mnme keeps its upgrades off the nodes that it has, and waits for one that has begun',
      fix: 'if the operator installs the driver, give mnme no installer for it',
    });
  return concerns;
}
