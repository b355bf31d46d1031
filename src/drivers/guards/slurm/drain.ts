import type { SlurmNode } from './parse.js';

// Slurm has one reason for each node, and mnme keeps all it knows there: "mnme v1: OPERATION,OPERATION".

/** What mnme has on a node. */
export interface Drain {
  operations: string[];
  /** The reason of a node that was down before mnme drained it, to be put back. */
  wasDown?: string;
  /** A fault that was added to our reason. The node stays drained for it. */
  fault?: string;
}

/** Slurm adds to a reason after " : ". It adds these to a node that restarts or sleeps, as ours are meant to. */
const ROUTINE_ADDITION =
  / : (?:Not responding|Node unexpectedly rebooted|Reboot ASAP|reboot (?:requested|issued|complete|timed out)|ResumeTimeout reached)(?= : |$)/gi;

export function ourDrain({ reason }: SlurmNode): Drain | undefined {
  const [, ids, wasDown, fault] =
    /^mnme v1: ([\w,.-]+)(?:; was down: (.*)| : (.+))?$/.exec(reason.replace(ROUTINE_ADDITION, '')) ?? [];
  return ids === undefined ? undefined : { operations: ids.split(','), wasDown, fault };
}

/** DOWN alone does not close a node: with ReturnToService, a reboot opens it. */
export function isClosed({ states }: SlurmNode): boolean {
  return states.has('DRAIN') || states.has('FAIL');
}

function isWakingForJob({ states }: SlurmNode): boolean {
  return (states.has('ALLOCATED') || states.has('MIXED')) && (states.has('POWERED_DOWN') || states.has('POWERING_UP'));
}

/** The settings of the next `scontrol update` on the way to a drained node, or nothing if it is there. */
export function stepToGuard(node: SlurmNode, operationId: string): string[] | undefined {
  // Slurm answers a drain by throwing off the job for which it is waking the node. The next try finds it awake.
  if (isWakingForJob(node)) return undefined;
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
  if (drain.fault !== undefined) return ['state=drain', reasonSetting(drain.fault)];
  // Unlike undrain, resume also brings back a node that went down while it rebooted.
  if (drain.wasDown === undefined || !node.states.has('DOWN')) return ['state=resume'];
  // The reason goes last, so that a release cut short still finds its mark.
  return node.states.has('DRAIN') ? ['state=undrain'] : ['state=down', reasonSetting(drain.wasDown)];
}

function draining({ operations, wasDown, fault }: Drain): string[] {
  const before = wasDown === undefined ? '' : `; was down: ${wasDown}`;
  const after = fault === undefined ? '' : ` : ${fault}`;
  return ['state=drain', reasonSetting(`mnme v1: ${operations.join()}${before}${after}`)];
}

/** scontrol drops one pair of quotes, which would otherwise be the reason's own. */
function reasonSetting(reason: string): string {
  return `reason="${reason}"`;
}
