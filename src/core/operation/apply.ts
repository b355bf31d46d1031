// A round of work on the hardware: the last check of the impact, the ledger's permission, and the breaker's count.
import type { Answer } from '../ledger/messages.js';
import type { Activity } from '../request/request.js';
import type { ImpactedNode } from '../request/scope.js';
import type { Assessment } from './admit.js';
import { obstacles, recordResult } from './causes.js';
import { halt, move, report, type Operation } from './operation.js';
import { describeConflict } from './reasons.js';
import { inPhase, type NodeRecord } from './record.js';

export function confirmImpact(op: Operation, found: Assessment): void {
  if (found.kind === 'refused') return halt(op, 'failed', found.reason);
  if (found.kind === 'unready') return halt(op, 'requeue', found.problem ?? 'the site could not be read');
  if (found.kind === 'changed') {
    if (hasGrown(op.record.nodes, found.impact)) return halt(op, 'requeue', 'its impact has grown');
    relink(op, found.impact);
  }
  op.fabrics = found.fabrics;
}

/** Whether `impact` asks for anything that these nodes do not cover. A renamed host is another host to a scheduler. */
function hasGrown(nodes: readonly ImpactedNode[], impact: readonly ImpactedNode[]): boolean {
  const known = new Map(nodes.map((node) => [node.id, node]));
  return impact.some(({ id, hostname, target }) => {
    const node = known.get(id);
    return !node || node.hostname !== hostname || (target && !node.target);
  });
}

/** The impact is no larger, so the nodes stay as they are. One that has left it is only guarded from now on. */
function relink(op: Operation, impact: readonly ImpactedNode[]): void {
  const fresh = new Map(impact.map((node) => [node.id, node]));
  for (const node of op.record.nodes) {
    const { target, rack, domain, groups, feeds } = fresh.get(node.id) ?? { ...node, target: false };
    Object.assign(node, { target, rack, domain, groups, feeds, results: target ? node.results : [] });
  }
}

/** The ledger has not allowed the work. It has been asked since `askedAt`. */
export function takeRefusal(op: Operation, activity: Activity, answer: Answer, askedAt: number): void {
  if (answer.kind !== 'busy') return halt(op, 'requeue', 'the site was paused before its first change');
  const until = askedAt + op.input.timings.jobTimeoutMs;
  if (op.now >= until) halt(op, 'failed', `it gave up waiting for ${describeConflict(answer.on)}`);
  report(op, { kind: 'conflict', activity, operation: answer.on, until });
}

/** Returns the nodes on which the activity may run, and records why it does not on the rest. */
export function skipObstructed(op: Operation, activity: Activity, nodes: readonly NodeRecord[]): NodeRecord[] {
  const found = obstacles(op.record, activity, nodes);
  for (const node of nodes) {
    const detail = found.get(node.id);
    if (detail) recordResult(node, op.input.work, { activity, outcome: 'not-run', detail });
  }
  return nodes.filter(({ id }) => !found.has(id));
}

/** Returns whether the round failed. The breaker hears of a failure at once, and of a success with the next message. */
export function endRound(op: Operation, worked: readonly NodeRecord[] | undefined): boolean {
  move(op, 'guarded', inPhase(op.record, 'updating'));
  if (!worked || !op.record.touched) return false;
  const failed = worked.some(({ results }) =>
    results.some(({ outcome }) => outcome === 'failed' || outcome === 'unknown'),
  );
  op.round = { number: (op.round?.number ?? 0) + 1, failed };
  return failed;
}
