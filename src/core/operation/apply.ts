// A round of work on the hardware: the last check of the impact, the ledger's permission, and the breaker's count.
import type { Answer } from '../ledger/messages.js';
import type { Activity } from '../request/activities.js';
import type { ImpactedNode } from '../request/scope.js';
import { isMending } from '../request/work.js';
import type { Assessment } from './admit.js';
import { dependentsOf, obstacles, recordResult } from './causes.js';
import { leaveAlone } from './change.js';
import { callOff } from './mending.js';
import { requestStop, setPhase, setStatus, type Operation } from './operation.js';
import { describeConflict } from './reasons.js';
import { inPhase, resultOf, type NodeRecord } from './record.js';

/** The ledger's permission to begin is used within this of its coming, and within the longer time of the last check. */
const PERMISSION_MS = { sinceAnswer: 2000, sinceCheck: 30_000 };

/** `accountsForLost`: a target that has left the scope is reported as not updated. */
export function confirmImpact(op: Operation, found: Assessment, accountsForLost: boolean): void {
  if (found.kind === 'refused')
    return found.callsOff ? callOff(op, found.reason) : requestStop(op, 'failed', found.reason);
  if (found.kind === 'unready') return stopBeforeFirstChange(op, found.problem ?? 'the site could not be read');
  if (found.kind === 'changed') {
    if (hasGrown(op.record.nodes, found.impact)) return stopBeforeFirstChange(op, 'its impact has grown');
    relink(op, found.impact, accountsForLost);
    const working = op.record.nodes.filter(({ results }) => results.some(({ outcome }) => outcome === 'pending'));
    const needed = dependentsOf(op.record, working);
    if (inPhase(op.record, 'waiting').some(({ id }) => needed.has(id)))
      return stopBeforeFirstChange(op, 'its impact has grown');
  }
  op.fabrics = found.fabrics;
  op.checkedAt = op.now;
}

/** Whether `impact` asks for anything that these nodes do not cover. A new name or address may be another machine's. */
function hasGrown(nodes: readonly ImpactedNode[], impact: readonly ImpactedNode[]): boolean {
  const known = new Map(nodes.map((node) => [node.id, node]));
  return impact.some(({ id, hostname, target, aliases }) => {
    const node = known.get(id);
    const isOtherMachine = node?.hostname !== hostname || (node?.aliases && node.aliases.join() !== aliases?.join());
    return !node || isOtherMachine || (target && !node.target);
  });
}

/** The impact is no larger, so the nodes stay as they are. One that has left it is only guarded from now on. */
function relink(op: Operation, impact: readonly ImpactedNode[], accountsForLost: boolean): void {
  const fresh = new Map(impact.map((node) => [node.id, node]));
  for (const node of op.record.nodes) {
    const { target, rack, domain, groups, feeds } = fresh.get(node.id) ?? { ...node, target: false };
    if (!target) leaveAlone(op, node, 'it has left the inventory, or the racks that were asked for');
    Object.assign(node, {
      target,
      rack,
      domain,
      groups,
      feeds,
      results: target || accountsForLost ? node.results : [],
    });
  }
}

/** Nodes that a retry or a repair has in hand are faulty, so they are held again and not given back. */
export function stopBeforeFirstChange(op: Operation, why: string): void {
  requestStop(op, op.record.touched ? 'failed' : 'requeue', why);
}

export function recordPermission(op: Operation, { hasRiders }: Answer & { kind: 'go' }, isToBegin: boolean): void {
  op.hasRiders = hasRiders;
  if (isToBegin)
    op.mayBeginUntil = Math.min(op.now + PERMISSION_MS.sinceAnswer, op.checkedAt + PERMISSION_MS.sinceCheck);
}

/** The ledger has not allowed the work. It has been asked since `askedAt`. */
export function recordRefusal(
  op: Operation,
  activity: Activity | 'take' | 'remedy',
  answer: Answer | undefined,
  askedAt: number,
): void {
  if (!answer) return requestStop(op, 'failed', 'the admission ledger did not answer');
  if (answer.kind === 'recalled') return;
  if (answer.kind !== 'busy')
    return stopBeforeFirstChange(
      op,
      answer.kind === 'lent'
        ? `repair ${answer.to} is about to take its nodes`
        : 'the site was paused before its first change',
    );
  const until = askedAt + op.input.timings.jobTimeoutMs;
  if (op.now >= until) requestStop(op, 'failed', `it gave up waiting for ${describeConflict(answer.on)}`);
  setStatus(op, { kind: 'conflict', activity, operation: answer.on, until });
}

/** Returns the nodes on which the activity may run, and records why it does not on the rest. */
export function skipObstructed(op: Operation, activity: Activity, staged: readonly NodeRecord[]): NodeRecord[] {
  // An install's restart may have stood for this one.
  const nodes = staged.filter((node) => resultOf(node, activity)?.outcome !== 'succeeded');
  const found = obstacles(op.record, activity, nodes);
  for (const node of nodes) {
    const detail = found.get(node.id);
    if (detail) recordResult(node, op.input.work, { activity, outcome: 'not-run', detail });
  }
  return nodes.filter(({ id }) => !found.has(id));
}

/** Returns whether the round failed. The breaker hears of a failure at once, and of a success with the next message. */
export function endRound(op: Operation, worked: readonly NodeRecord[] | undefined): boolean {
  setPhase(op, 'guarded', inPhase(op.record, 'updating'));
  // What a person does says nothing of an image, and nor does a node that was faulty before.
  if (!worked || !op.record.touched || op.input.work.take || isMending(op.input.work)) return false;
  const failed = worked.some(({ results }) =>
    results.some(({ outcome }) => outcome === 'failed' || outcome === 'unknown'),
  );
  op.round = { number: (op.round?.number ?? 0) + 1, failed };
  return failed;
}

/** A node that was changed and did not come back healthy is a failure too. The ledger has not heard of the round yet. */
export function countRoundAsFailed(op: Operation): void {
  op.round &&= { ...op.round, failed: true };
}
