// Slurm has one reason for each node, and mnme keeps all it knows there: "mnme v1: OWNER,OWNER".
import { hasOwner, isOwner, withOwner, withoutOwner } from '../../../core/site/owners.js';
import { notesOn, noteSettings, type NodeNote } from './notes.js';
import type { Settings, SlurmNode } from './parse.js';

/** What mnme has on a node. */
export interface Drain {
  owners: string[];
  /** The reason of a node that was down before mnme drained it, to be put back. */
  wasDown?: string;
  /** A fault that Slurm has found since. The node stays drained for it. */
  fault?: string;
}

/** Slurm adds to a reason after " : ". It adds these to a node that restarts or sleeps, as ours are meant to. */
const ROUTINE_ADDITION =
  / : (?:Not responding|Node unexpectedly rebooted|Reboot ASAP|reboot (?:requested|issued|complete|timed out)|ResumeTimeout reached)(?= : |$)/gi;

/** What Slurm says of a registration that falls short of slurm.conf. Release 24.11 writes it over any reason. */
const SHORTFALLS = [
  /\S+ count (?:reported lower than configured|too low|changed and jobs are using them) \(\d+ (?:<|!=) \d+\)/,
  /\S+ type (?:\(\S+\) reported but not configured|changed and jobs are using them)/,
  /Low (?:socket\*core\*thread count|CPUs|TmpDisk|RealMemory(?: \(reported:[^()]*\))?)/,
  /CoreSpec differ|Could not unpack gres data/,
  /Reported active features \(\S*\) are not a superset of currently active changeable features \(\S*\)/,
  /RestrictedCoresPerGPU=\d+ but (?:no gpus|the gpus given don't have any topology) on node [^\s,]+/,
];
const INVALID_REGISTRATION = new RegExp(`^(?:(?:${SHORTFALLS.map(({ source }) => source).join('|')})(?:, |$))+$`);

/** For a Slurm that keeps a reason after a resume. It cannot be cleared, and this is how sinfo prints the lack of one. */
const NO_REASON = 'reason=none';

const SCRIPT_FAULT = 'Epilog error, or another fault that Slurm found while its last jobs ran';

export function ourDrain(node: SlurmNode): Drain | undefined {
  // With no accounting, 24.11 keeps the reason of a node that has been resumed.
  if (!isClosed(node) && !node.states.has('DOWN')) return undefined;
  const drain = drainInReason(node) ?? drainInNotes(node);
  const isDrainedBySlurm = node.states.has('FAIL') && node.states.has('DRAIN');
  return drain && isDrainedBySlurm ? { ...drain, fault: drain.fault ?? SCRIPT_FAULT } : drain;
}

function drainInReason({ reason }: SlurmNode): Drain | undefined {
  const [, owners, wasDown, fault] =
    /^mnme v1: ([\w,@.-]+)(?:; was down: (.*)| : (.+))?$/.exec(reason.replace(ROUTINE_ADDITION, '')) ?? [];
  return owners === undefined ? undefined : { owners: owners.split(','), wasDown, fault };
}

function drainInNotes(node: SlurmNode): Drain | undefined {
  const owners = notesOn(node).flatMap(({ owner, hasDrained }) => (hasDrained ? owner : []));
  const isReplaced = owners.length > 0 && INVALID_REGISTRATION.test(node.reason.replace(ROUTINE_ADDITION, ''));
  return isReplaced ? { owners } : undefined;
}

/** Every operation that has drained the node, or that works on it without a drain of its own. */
export function ownersOf(node: SlurmNode): string[] {
  return [...new Set([...notesOn(node).map(({ owner }) => owner), ...(ourDrain(node)?.owners ?? [])])];
}

/** Those of them that rely on its being closed. */
export function closersOf(node: SlurmNode): string[] {
  return isClosed(node) ? (ourDrain(node)?.owners ?? ownersOf(node)) : [];
}

/** DOWN alone does not close a node: with ReturnToService, a reboot opens it. */
export function isClosed({ states }: SlurmNode): boolean {
  return states.has('DRAIN') || states.has('FAIL');
}

/** PrivateData can hide a job from squeue, but not from the node's state. */
export function busyStateOf({ states }: SlurmNode): string | undefined {
  return ['ALLOCATED', 'MIXED', 'COMPLETING'].find((state) => states.has(state));
}

function isWakingForJob({ states }: SlurmNode): boolean {
  return (states.has('ALLOCATED') || states.has('MIXED')) && (states.has('POWERED_DOWN') || states.has('POWERING_UP'));
}

/**
 * Slurm drains a node on which one of these fails, and keeps no sign of that if it is draining already. The state FAIL
 * keeps new jobs off as a drain does, and lets Slurm's drain show. So a node is in that state until its jobs are gone.
 */
export function hasJobScripts({ Prolog, Epilog }: Settings): boolean {
  return Boolean(Prolog ?? Epilog);
}

/** The settings of the next `scontrol update` on the way to a drained node, or nothing if it is there. */
export function stepToGuard(node: SlurmNode, owner: string, scriptsMayRun = false): string[] | undefined {
  // Slurm answers a drain by throwing off the job for which it is waking the node. The next try finds it awake.
  if (isWakingForJob(node)) return undefined;
  const found = ourDrain(node);
  // Someone else's drain closes the node as well as ours, and their reason must survive.
  if (!found && isClosed(node)) return stepToSign(node, owner);

  const wasDown = node.states.has('DOWN') ? node.reason || 'down' : undefined;
  const drain = found ? { ...found, owners: withOwner(found.owners, owner) } : { owners: [owner], wasDown };
  const wanted = scriptsMayRun && drain.fault === undefined ? 'FAIL' : 'DRAIN';
  const hasState = node.states.has(wanted);
  // Slurm's word on a registration is left for people to read for as long as it holds.
  const hasReason =
    found && hasOwner(found.owners, owner) && (drainInReason(node) !== undefined || node.states.has('INVALID_REG'));
  return stepOf([
    ...(hasState ? [] : [`state=${wanted.toLowerCase()}`]),
    ...(hasState && hasReason ? [] : [reasonSetting(reasonOf(drain))]),
    ...noteSettings(node, notesFor(withOwner(ownersOf(node), owner), drain)),
  ]);
}

/** The words with which someone else has drained the node or set it down, without what Slurm adds at a restart. */
export function othersReasonOn(node: SlurmNode): string | undefined {
  const drain = ourDrain(node);
  if (drain) return drain.fault ?? drain.wasDown;
  return isClosed(node) || node.states.has('DOWN') ? node.reason.replace(ROUTINE_ADDITION, '') || undefined : undefined;
}

/** Likewise, on the way to a drain of ours in place of someone else's. It carries their reason until the fault is mended. */
export function stepToAdopt(
  node: SlurmNode,
  owner: string,
  { reason, isMended }: { reason: string; isMended: boolean },
): string[] | undefined {
  const drain = ourDrain(node);
  if (!isClosed(node) || othersReasonOn(node) !== reason || (drain && !isMended)) return undefined;
  const owners = withOwner(drain?.owners ?? ownersOf(node), owner);
  return ['state=drain', reasonSetting(reasonOf({ owners, fault: isMended ? undefined : reason }))];
}

/** Likewise, back to the drain that the node had `before` it was opened for a check's job. */
export function stepToDrainAgain(node: SlurmNode, before: Drain | undefined): string[] | undefined {
  return before && !isClosed(node) ? ['state=drain', reasonSetting(reasonOf(before))] : undefined;
}

/** Likewise, on the way to a node that names this operation, closed or not. */
export function stepToSign(node: SlurmNode, owner: string): string[] | undefined {
  return stepOf(noteSettings(node, notesFor(withOwner(ownersOf(node), owner), ourDrain(node))));
}

/** Likewise, on the way to a node that holds nothing of this operation. */
export function stepToRelease(node: SlurmNode, owner: string): string[] | undefined {
  const drain = ourDrain(node);
  // The note goes last, since Slurm takes a comment also where it refuses the resume beside it.
  const unsign = noteSettings(
    node,
    notesOn(node).filter((note) => !isOwner(note.owner, owner)),
  );
  if (!drain || !hasOwner(drain.owners, owner)) {
    const isLeftOver = hasOwner(drainInReason(node)?.owners ?? [], owner);
    return stepOf([...(isLeftOver ? [NO_REASON] : []), ...unsign]);
  }
  const owners = withoutOwner(drain.owners, owner);
  if (owners.length > 0) return [reasonSetting(reasonOf({ ...drain, owners })), ...unsign];
  if (drain.fault !== undefined) return ['state=drain', reasonSetting(drain.fault), ...unsign];
  // Unlike undrain, resume also brings back a node that went down while it rebooted.
  // Slurm refuses it while a registration is invalid, and the reason must then stay.
  if (drain.wasDown === undefined || !node.states.has('DOWN'))
    return node.states.has('INVALID_REG') ? ['state=resume'] : ['state=resume', NO_REASON];
  // The reason goes last, so that a release cut short still finds its mark.
  return node.states.has('DRAIN') ? ['state=undrain'] : ['state=down', reasonSetting(drain.wasDown)];
}

function notesFor(owners: readonly string[], drain: Drain | undefined): NodeNote[] {
  const drainers = drain && drain.wasDown === undefined && drain.fault === undefined ? drain.owners : [];
  return owners.map((owner) => ({ owner, hasDrained: drainers.includes(owner) }));
}

function stepOf(settings: string[]): string[] | undefined {
  return settings.length > 0 ? settings : undefined;
}

function reasonOf({ owners, wasDown, fault }: Drain): string {
  const before = wasDown === undefined ? '' : `; was down: ${wasDown}`;
  const after = fault === undefined ? '' : ` : ${fault}`;
  return `mnme v1: ${owners.join()}${before}${after}`;
}

/** scontrol drops one pair of quotes, which would otherwise be the reason's own. */
function reasonSetting(reason: string): string {
  return `reason="${reason}"`;
}
