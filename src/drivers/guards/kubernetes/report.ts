import type { GuardReport, NodeUser } from '../../../core/site/guard-report.js';
import { UNKNOWN_HEALTH, type Alert } from '../../../core/site/health.js';
import { hasOwner } from '../../../core/site/owners.js';
import { count, messageOf, someOf } from '../../../core/text.js';
import type { Concern } from '../guard.js';
import { lastToLeaveFirst, toMinute, usageOf, withRemarks } from '../reports.js';
import { markOn, type Mark } from './mark.js';
import { upgradeOn } from './neighbours.js';
import type { ClusterNode, Pod } from './objects.js';
import { fits, type PodFilter } from './pod-filter.js';

export interface PodRules {
  /** Evicted with the cordon, as they would never leave and are at home on any node. */
  evictAtOnce?: PodFilter;
  /** Neither waited for nor evicted. */
  ignore?: PodFilter;
  /** Node conditions that mean a fault when they are True, or when they are False if they begin with "!". */
  conditions?: string[];
}

/** A pod that is being deleted still counts: it may be writing its checkpoint. */
export function blocks(pod: Pod, { ignore }: PodRules): boolean {
  if (pod.isNoUser) return false;
  // To ignore such a pod would be to ignore every Slurm job.
  return isSlinky(pod) ? pod.slurm !== 'drained' : !fits(pod, ignore);
}

export function leavesAtOnce(pod: Pod, { evictAtOnce }: PodRules): boolean {
  return !isSlinky(pod) && fits(pod, evictAtOnce);
}

/** Slinky drains the pod's Slurm node when its Kubernetes node is cordoned. */
function isSlinky({ slurm }: Pod): boolean {
  return slurm !== undefined && slurm !== 'untold';
}

export function reportOf(
  owner: string,
  node: ClusterNode,
  pods: readonly Pod[],
  rules: PodRules,
): Omit<GuardReport, 'id'> {
  let mark: Mark;
  try {
    mark = markOn(node);
  } catch (error) {
    const unanswered = messageOf(error);
    return { state: 'serving', marked: false, blocker: unanswered, unanswered, alerts: [UNKNOWN_HEALTH] };
  }
  const blockers = pods.filter((pod) => blocks(pod, rules));
  const marked = hasOwner(mark.operations, owner);
  const closedState = blockers.length > 0 || upgradeOn(node) ? 'draining' : 'guarded';
  return {
    state: node.cordoned ? closedState : 'serving',
    marked,
    operations: mark.operations,
    blocker: describePods(blockers, mark, rules) || upgradeOn(node),
    ...usageOf(blockers.filter((pod) => !leavesAtOnce(pod, rules)).map(userOf)),
    guardAgain: (marked && blockers.some((pod) => leavesAtOnce(pod, rules) && !pod.terminating)) || undefined,
    otherMark: node.cordoned && !mark.cordoned ? 'cordoned by someone else' : undefined,
    alerts: [...alertsOf(node), ...faultsOf(node, rules)],
    boot: node.bootId,
    gpus: node.gpus,
  };
}

export function concernsAbout(pods: readonly Pod[], rules: PodRules): Concern[] {
  const lasting = pods
    .filter((pod) => blocks(pod, rules) && !leavesAtOnce(pod, rules))
    .filter(({ restartsAlways, endsAt }) => restartsAlways && endsAt === undefined);
  const concern = (slurm: Pod['slurm'], what: string, fix: string): Concern[] => {
    const names = lasting.filter((pod) => pod.slurm === slurm).map(({ namespace, name }) => `${namespace}/${name}`);
    return names.length > 0
      ? [{ detail: `${count(names.length, 'pod')} ${what}: ${someOf(names.sort(), 10)}`, fix }]
      : [];
  };
  return [
    ...concern(
      undefined,
      'will never leave unless evicted',
      "name those that may move or stay under the guard's evictAtOnce or ignore, but none that runs people's jobs",
    ),
    ...concern(
      'untold',
      'will never leave, and may have Slurm jobs inside',
      'only a slurm guard that knows these trays can see the jobs; see "Slurm in pods" in docs/guards/kubernetes.md',
    ),
  ];
}

function userOf({ namespace, name, startedAt, endsAt, gpus, hasController }: Pod): NodeUser {
  const onEviction = hasController ? 'restarted' : 'lost';
  return { id: `pod ${namespace}/${name}`, name, owner: namespace, startedAt, endsAt, gpus, onEviction };
}

/** Only the first few are named, so those that need a person come first. */
function describePods(pods: readonly Pod[], { refusals }: Mark, rules: PodRules): string {
  const refusalOf = (pod: Pod): string | undefined => refusals.find(({ podUid }) => podUid === pod.uid)?.reason;
  const urgency = (pod: Pod): number => (pod.terminating ? 0 : refusalOf(pod) ? 3 : pod.hasController ? 1 : 2);
  const describe = (pod: Pod): string => {
    const { id } = userOf(pod);
    if (pod.terminating) return `${id} (terminating)`;
    return withRemarks(id, [
      refusalOf(pod) ? `eviction refused: ${refusalOf(pod)}` : leavesAtOnce(pod, rules) && 'to be evicted at once',
      pod.slurm === 'busy' && 'runs Slurm jobs',
      pod.slurm === 'open' && 'a Slurm node that is not drained',
      pod.endsAt !== undefined && `until ${toMinute(pod.endsAt)}`,
      !pod.hasController && 'no controller, so lost if evicted',
    ]);
  };
  return someOf(
    pods.toSorted((a, b) => urgency(b) - urgency(a) || lastToLeaveFirst(userOf(a), userOf(b))).map(describe),
  );
}

function alertsOf({ ready }: ClusterNode): Alert[] {
  if (ready === undefined) return [UNKNOWN_HEALTH];
  return ready ? [] : [{ id: 'NotReady', classifications: ['NotReady'] }];
}

function faultsOf(node: ClusterNode, { conditions = [] }: PodRules): Alert[] {
  return node.conditions.flatMap(({ type, status, message, since }) =>
    conditions.includes(`${{ True: '', False: '!' }[status]}${type}`)
      ? { id: type, classifications: [type], message, since }
      : [],
  );
}
