// An operation belongs to the machines for which it was accepted (P13).
import { Refusal } from '../refusal.js';
import type { ImpactedNode } from '../request/scope.js';
import { isWithoutUpdater } from '../request/work.js';
import { haveAnyInCommon, machineIn, replacedSince } from '../site/machines.js';
import { someOf } from '../text.js';
import type { OperationInput } from './input.js';

export const REPLACED = 'its host name and its BMC have changed since the work was accepted, so it is another machine';
export const SEND_AGAIN = 'if the inventory is right, send the request again';

/** The impact as of now, with a flag on each target whose id has gone to another machine. */
export function flagReplaced(accepted: readonly ImpactedNode[], impact: readonly ImpactedNode[]): ImpactedNode[] {
  const isReplaced = replacedSince(accepted.map(machineIn));
  return impact.map((node) => (node.target && isReplaced(machineIn(node)) ? { ...node, isReplaced: true } : node));
}

/** Refuses work that has nothing of its own left to do, or that would drain a replaced node although it leaves it alone. */
export function refuseOtherMachines(
  { impact: accepted, request, work }: OperationInput,
  impact: readonly ImpactedNode[],
): void {
  const namesOf = (nodes: readonly ImpactedNode[]): string => someOf(nodes.map(({ id, hostname }) => hostname ?? id));
  if (!haveAnyInCommon(accepted.map(machineIn), impact.map(machineIn))) {
    const found = `it was accepted for ${namesOf(accepted)}, and would now reach ${namesOf(impact)}`;
    throw new Refusal('FAILED_PRECONDITION', `${found}, which has no machine in common with that; ${SEND_AGAIN}`);
  }
  const [replaced] = impact.filter(({ isReplaced }) => isReplaced);
  const drainsAll = isWithoutUpdater(work) || request.repairs.length > 0 || request.dangerSkipConflictExclusion;
  if (replaced && (drainsAll || impact.every(({ target, isReplaced }) => !target || isReplaced)))
    throw new Refusal('FAILED_PRECONDITION', `${replaced.id}: ${REPLACED}; ${SEND_AGAIN}`);
}
