// The site's own checks, which a node must pass before it returns (P11).
import type { Activity } from '../request/activities.js';
import type { Note } from '../site/guarding.js';
import type { NodeRef } from '../site/node.js';
import { countRoundAsFailed } from './apply.js';
import { clipDetail } from './change-outcome.js';
import { isForced, setStatus, type Operation } from './operation.js';
import type { NodeRecord, OperationRecord, Result } from './record.js';
import { holdFaultyNodes, nodesToRelease } from './release.js';

export interface CheckOutline {
  name: string;
  timeoutMs: number;
}

/** A node as a check is told of it. One that was only disturbed has no activities. */
export interface CheckedNode extends NodeRef {
  activities: ({ activity: Activity | 'take' } & Pick<Result, 'outcome' | 'before' | 'after'>)[];
}

/** Those that would be released, if anything was changed. A host that lends its nodes has had them checked. */
export function nodesToCheck(op: Operation): NodeRecord[] {
  return op.record.touched && !op.record.isLending && !isForced(op) ? nodesToRelease(op) : [];
}

export function checkedNodes({ nodes, take }: OperationRecord, ids: readonly string[]): CheckedNode[] {
  const wanted = new Set(ids);
  return nodes
    .filter(({ id }) => wanted.has(id))
    .map(({ id, kind, hostname, target, results }) => ({
      id,
      kind,
      hostname,
      activities:
        take && target
          ? [{ activity: 'take', outcome: 'succeeded' }]
          : results.map(({ activity, outcome, before, after }) => ({ activity, outcome, before, after })),
    }));
}

export function startCheck(op: Operation, { name, timeoutMs }: CheckOutline, nodes: NodeRecord[]): void {
  setStatus(op, { kind: 'check', name, nodes, until: op.now + timeoutMs });
}

export function notRun(ids: readonly string[], error: string): Note[] {
  return ids.map((id) => ({ id, note: clipDetail(`it could not be run to its end: ${error}`) }));
}

/** Holds each node that has failed, with those that depend on it, so that no later check gets them. */
export function recordCheck(op: Operation, name: string, nodes: readonly NodeRecord[], failed: readonly Note[]): void {
  const notes = new Map(failed.map(({ id, note }) => [id, note]));
  for (const { id, causes } of nodes)
    if (notes.has(id)) causes.push({ of: 'check', unknown: false, detail: `check ${name} failed: ${notes.get(id)}` });
  if (failed.length > 0) countRoundAsFailed(op);
  op.record.checks = [...new Set([...(op.record.checks ?? []), name])];
  holdFaultyNodes(op);
}
