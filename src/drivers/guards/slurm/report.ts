import type { GuardReport, NodeUser } from '../../../core/site/guard-report.js';
import { UNKNOWN_HEALTH, type Alert } from '../../../core/site/health.js';
import { hasOwner, isOwner } from '../../../core/site/owners.js';
import { clip, someOf } from '../../../core/text.js';
import { lastToLeaveFirst, toMinute, usageOf, withRemarks } from '../reports.js';
import { bookerOf } from './booking.js';
import { busyStateOf, closersOf, isClosed, ourDrain, ownersOf, stepToGuard, othersReasonOn } from './drain.js';
import type { Reservation, SlurmJob, SlurmNode } from './parse.js';
import { warnedAt } from './warning.js';

/** Slurm is about to switch such a node off or on, which could be just when a flash begins. */
const POWER_CHANGES: Record<string, string> = {
  REBOOT: 'a reboot that Slurm has pending',
  POWER_DOWN: 'Slurm is about to put it to sleep',
  POWERING_DOWN: 'Slurm is putting it to sleep',
  POWER_UP: 'Slurm is about to wake it',
  POWERING_UP: 'Slurm is waking it',
};

const KNOWN_STATES = ['IDLE', 'MIXED', 'ALLOCATED', 'DOWN'];

/** What slurm.conf means for a node that mnme has closed. */
export interface Hazards {
  hasJobScripts?: boolean;
  /** mnme could exempt it from power saving, and Slurm has no such exemption. */
  maySleep?: boolean;
}

export function reportOf(
  owner: string,
  node: SlurmNode,
  jobs: readonly SlurmJob[],
  reservations: readonly Reservation[],
  { hasJobScripts, maySleep }: Hazards = {},
): Omit<GuardReport, 'id'> {
  const drain = ourDrain(node);
  const hidden = jobs.length === 0 && busyStateOf(node);
  const users = hidden ? `a job (the node is ${hidden})` : describeJobs(jobs, owner);
  const blocker =
    users ||
    powerChangeOf(node) ||
    (drain && node.states.has('FAIL') && !node.states.has('DRAIN')
      ? 'its last job has ended, and it is yet to be drained'
      : undefined) ||
    (maySleep ? 'with SuspendTime, Slurm may switch it off until it is in SuspendExcNodes' : undefined);
  const closedState = blocker ? 'draining' : 'guarded';
  const scriptsMayRun = hasJobScripts && users !== '';
  return {
    state: isClosed(node) ? closedState : 'serving',
    marked: hasOwner(drain?.owners ?? ownersOf(node), owner),
    booked: reservations.find((reservation) => isOwner(bookerOf(reservation), owner))?.start,
    operations: [
      ...new Set([...ownersOf(node), ...reservations.flatMap((reservation) => bookerOf(reservation) ?? [])]),
    ],
    blocker,
    guardAgain: maySleep || closersOf(node).some((closer) => stepToGuard(node, closer, scriptsMayRun)) || undefined,
    ...(hidden ? {} : usageOf(jobs.map(userOf))),
    otherMark: otherMarkOn(node),
    drainReason: othersReasonOn(node),
    alerts: alertsOf(node),
    gpus: node.gpus,
    ...(isAsleep(node) ? { isAsleep: true } : { boot: node.bootTime }),
  };
}

function userOf({ id, name, user, startedAt, endsAt, gpusPerNode, requeueable }: SlurmJob): NodeUser {
  return {
    id: `job ${id}`,
    name: clip(name, 40),
    owner: user,
    startedAt,
    endsAt,
    gpus: gpusPerNode,
    onEviction: requeueable ? 'restarted' : 'spared',
  };
}

function describeJobs(jobs: readonly SlurmJob[], owner: string): string {
  const describe = (job: SlurmJob): string => {
    const subject = `job ${job.id} of ${job.user}`;
    if (job.state === 'COMPLETING') return `${subject} (completing)`;
    const warned = warnedAt(job, owner);
    const openEnd = job.state === 'SUSPENDED' ? 'suspended' : 'no time limit';
    return withRemarks(subject, [
      JSON.stringify(clip(job.name, 40)),
      job.endsAt === undefined ? openEnd : `until ${toMinute(job.endsAt)}`,
      !job.requeueable && 'cannot be requeued',
      warned !== undefined && `warned at ${toMinute(warned)}`,
    ]);
  };
  return someOf(jobs.toSorted(lastToLeaveFirst).map(describe));
}

function powerChangeOf({ states }: SlurmNode): string | undefined {
  return Object.entries(POWER_CHANGES).find(([flag]) => [...states].some((state) => state.startsWith(flag)))?.[1];
}

function isAsleep({ states }: SlurmNode): boolean {
  return states.has('POWERED_DOWN') || states.has('POWERING_DOWN');
}

function otherMarkOn(node: SlurmNode): string | undefined {
  const drain = ourDrain(node);
  const theirReason = drain ? drain.fault : node.reason;
  if (isClosed(node) && theirReason !== undefined) return `drained by someone else: ${clip(theirReason, 200)}`;
  return isDownForOthers(node) ? `down: ${clip(drain?.wasDown ?? node.reason, 200)}` : undefined;
}

/** A drained node that reboots is down until it is resumed. Were that an alert, it would never be released. */
function isDownForOthers(node: SlurmNode): boolean {
  const drain = ourDrain(node);
  return node.states.has('DOWN') && (drain ? drain.wasDown !== undefined : !isClosed(node));
}

function alertsOf(node: SlurmNode): Alert[] {
  if (!KNOWN_STATES.some((state) => node.states.has(state))) return [UNKNOWN_HEALTH];
  const present = {
    Down: isDownForOthers(node),
    // A sleeping node that is resumed shows this until it is next woken.
    NotResponding: node.states.has('NOT_RESPONDING') && !isAsleep(node) && !node.states.has('POWERING_UP'),
    InvalidRegistration: node.states.has('INVALID_REG'),
    Failing: node.states.has('FAIL') && !ourDrain(node),
  };
  const alerts = Object.entries(present).flatMap(([id, holds]) => (holds ? [{ id, classifications: [id] }] : []));
  // Slurm forgets a node's boot time when it restarts it, and has heard nothing of it until it has a new one.
  const isUnheard = !node.bootTime && !isAsleep(node) && !node.states.has('POWERING_UP');
  return alerts.length === 0 && isUnheard ? [UNKNOWN_HEALTH] : alerts;
}
