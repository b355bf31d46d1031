// As much of a node and of a pod as the guard needs. A whole cluster's must fit in memory.
import type { V1Taint, V1Node, V1Pod } from '@kubernetes/client-node';
import { clip } from '../../../core/text.js';
import { labelsOfNeighbours } from './neighbours.js';

/** The name under which the API server records the fields that we set. */
export const FIELD_MANAGER = 'mnme';
export const ANNOTATION = 'mnme/guard';

export interface ClusterNode {
  name: string;
  resourceVersion?: string;
  /** The text of our annotation. */
  annotation?: string;
  cordoned: boolean;
  /** The API server records who last set each field. That shows a person's uncordon and cordon between two reads. */
  cordonedByAnother: boolean;
  /** Unknown if it has no Ready condition. */
  ready?: boolean;
  conditions: { type: string; status: string; message: string; since?: number }[];
  bootId?: string;
  taints: V1Taint[];
  /** Only those of NVSentinel and the GPU Operator. */
  labels: Record<string, string>;
  hasSentinel: boolean;
  gpus?: number;
}

export interface Pod {
  uid: string;
  namespace: string;
  name: string;
  labels: Record<string, string>;
  nodeName: string;
  /** It belongs to the node itself, as a DaemonSet's or a mirror pod, or it has finished. */
  isNoUser: boolean;
  /** It is a Slurm node, so the jobs inside it are the tray's real users. Slinky's pods say how that node stands. */
  slurm?: 'busy' | 'open' | 'drained' | 'untold';
  hasController: boolean;
  /** The kubelet starts it again whenever it exits. */
  restartsAlways: boolean;
  terminating: boolean;
  startedAt?: number;
  endsAt?: number;
  gpus?: number;
  /** No taint keeps it off a node. */
  toleratesAll: boolean;
  scheduler?: string;
}

export function nodeOf({ metadata = {}, spec, status }: V1Node): ClusterNode {
  const ready = status?.conditions?.find(({ type }) => type === 'Ready');
  if (!metadata.name) throw new Error('the answer is not a node');
  return {
    name: metadata.name,
    resourceVersion: metadata.resourceVersion,
    annotation: metadata.annotations?.[ANNOTATION],
    cordoned: spec?.unschedulable === true,
    cordonedByAnother: (metadata.managedFields ?? []).some(
      ({ manager, fieldsV1 }) => manager !== FIELD_MANAGER && fieldsV1?.['f:spec']?.['f:unschedulable'] !== undefined,
    ),
    ready: ready && ready.status === 'True',
    conditions: (status?.conditions ?? []).map(({ type, status, reason, message, lastTransitionTime }) => ({
      ...{ type, status, message: clip([message, reason].filter(Boolean).join(' '), 2000) },
      since: lastTransitionTime && new Date(lastTransitionTime).getTime(),
    })),
    bootId: status?.nodeInfo?.bootID,
    taints: spec?.taints ?? [],
    labels: labelsOfNeighbours(metadata.labels),
    hasSentinel: Object.keys(metadata.labels ?? {}).some((name) =>
      /^dgxc.nvidia.com\/nvsentinel|^nvsentinel.*\/(?!managed$)/.test(name),
    ),
    gpus: gpusOf(metadata.labels, status?.capacity),
  };
}

/** The capacity also counts slices of a GPU, and is zero while the device plugin restarts. The label has neither fault. */
function gpusOf(labels: Record<string, string> = {}, capacity: Record<string, string> = {}): number | undefined {
  return Number(labels['nvidia.com/gpu.count']) || Number(capacity['nvidia.com/gpu']) || undefined;
}

export function podOf(pod: V1Pod): Pod {
  const { metadata = {}, spec, status } = pod;
  const controller = metadata.ownerReferences?.find((owner) => owner.controller);
  const finished = status?.phase === 'Succeeded' || status?.phase === 'Failed';
  const mirror = metadata.annotations?.['kubernetes.io/config.mirror'] !== undefined;
  const startedAt = (status?.startTime ?? metadata.creationTimestamp)?.getTime();
  const deadline = startedAt && spec?.activeDeadlineSeconds && startedAt + spec.activeDeadlineSeconds * 1000;
  const gpus = spec?.containers.reduce(
    (sum, { resources }) => sum + Number(resources?.limits?.['nvidia.com/gpu'] ?? 0),
    0,
  );
  return {
    uid: metadata.uid ?? '',
    namespace: metadata.namespace ?? '',
    name: metadata.name ?? '',
    labels: metadata.labels ?? {},
    nodeName: spec?.nodeName ?? '',
    isNoUser: finished || mirror || controller?.kind === 'DaemonSet',
    slurm: slurmIn(pod),
    hasController: controller !== undefined,
    restartsAlways: spec?.restartPolicy === 'Always',
    terminating: metadata.deletionTimestamp !== undefined,
    startedAt,
    // The deletion's timestamp is the end of its grace period.
    endsAt: metadata.deletionTimestamp?.getTime() ?? deadline,
    // A pod that asks for none may have some all the same, through a resource claim.
    gpus: gpus || undefined,
    toleratesAll: (spec?.tolerations ?? []).some(
      ({ key, effect }) => !key && (!effect || effect === 'PreferNoSchedule'),
    ),
    scheduler: spec?.schedulerName,
  };
}

function slurmIn({ metadata, spec, status }: V1Pod): Pod['slurm'] {
  const isSlinky = metadata?.ownerReferences?.some(
    ({ apiVersion, kind }) => kind === 'NodeSet' && apiVersion.startsWith('slinky.slurm.net/'),
  );
  if (!isSlinky) {
    const names = [metadata?.labels?.['app.kubernetes.io/name'], ...(spec?.containers ?? []).map(({ name }) => name)];
    return names.includes('slurmd') ? 'untold' : undefined;
  }
  const is = (state: string): boolean =>
    status?.conditions?.some(({ type, status }) => type === `SlurmNodeState${state}` && status === 'True') ?? false;
  if (['Allocated', 'Mixed', 'Completing'].some(is)) return 'busy';
  return is('Drain') && !is('Undrain') ? 'drained' : 'open';
}
