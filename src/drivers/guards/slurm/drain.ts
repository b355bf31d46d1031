import type { SlurmNode } from './slurm.js';

// Slurm has one reason for each node, and mnme keeps all it knows there: "mnme v1: OPERATION,OPERATION".

/** What mnme has on a node. */
export interface Drain {
  operations: string[];
  /** The reason of a node that was down before mnme drained it, to be put back. */
  wasDown?: string;
}

/** Slurm adds these to the reason of a drained node that reboots. They are no person's change. */
const SLURMS_ADDITIONS = /(?: : (?:Not responding|Node unexpectedly rebooted))+$/;

export function ourDrain({ reason }: SlurmNode): Drain | undefined {
  const [, ids, wasDown] =
    /^mnme v1: ([\w,.-]+)(?:; was down: (.*))?$/.exec(reason.replace(SLURMS_ADDITIONS, '')) ?? [];
  return ids === undefined ? undefined : { operations: ids.split(','), wasDown };
}

/** DOWN alone does not close a node: with ReturnToService, a reboot opens it. */
export function isClosed({ states }: SlurmNode): boolean {
  return states.has('DRAIN') || states.has('FAIL');
}

/** The settings of the next `scontrol update` on the way to a drained node, or nothing if it is there. */
export function stepToGuard(node: SlurmNode, operationId: string): string[] | undefined {
  if (!/^[\w.-]+$/.test(operationId)) throw new Error(`"${operationId}" cannot stand in a Slurm drain reason`);
  const drain = ourDrain(node);
  if (drain) {
    if (isClosed(node) && drain.operations.includes(operationId)) return undefined;
    return draining({ ...drain, operations: [...new Set([...drain.operations, operationId])] });
  }
  // Someone else's drain closes the node as well as ours, and their reason must survive.
  if (isClosed(node)) return undefined;
  return draining({ operations: [operationId], wasDown: node.states.has('DOWN') ? node.reason || 'down' : undefined });
}

/** Likewise, on the way to a node that holds nothing of this operation. */
export function stepToRelease(node: SlurmNode, operationId: string): string[] | undefined {
  const drain = ourDrain(node);
  if (!drain?.operations.includes(operationId)) return undefined;
  const operations = drain.operations.filter((id) => id !== operationId);
  if (operations.length > 0) return draining({ ...drain, operations });
  // Unlike undrain, resume also brings back a node that went down while it rebooted.
  if (drain.wasDown === undefined || !node.states.has('DOWN')) return ['state=resume'];
  // The reason goes last, so that a release cut short still finds its mark.
  return node.states.has('DRAIN') ? ['state=undrain'] : ['state=down', reasonSetting(drain.wasDown)];
}

function draining({ operations, wasDown }: Drain): string[] {
  const before = wasDown === undefined ? '' : `; was down: ${wasDown}`;
  return ['state=drain', reasonSetting(`mnme v1: ${operations.join()}${before}`)];
}

/** scontrol drops one pair of quotes, which would otherwise be the reason's own. */
function reasonSetting(reason: string): string {
  return `reason="${reason}"`;
}
