// The site's own checks, which a node must pass before it returns (P11).
import type { Activity } from '../request/activities.js';
import type { Request } from '../request/request.js';
import type { Work } from '../request/work.js';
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
  /** Without it, any work calls for it. */
  after?: (Activity | 'take')[];
}

/** A node as a check is told of it. One that was only disturbed has no activities. */
export interface CheckedNode extends NodeRef {
  domain?: string;
  /** Of the drain that the operation has taken over, which may be lifted for a job. */
  drainReason?: string;
  activities: ({ activity: Activity | 'take' } & Pick<Result, 'outcome' | 'before' | 'after'>)[];
}

/** Those that would be released, if anything was changed. A host that lends its nodes has had them checked. */
export function nodesToCheck(op: Operation): NodeRecord[] {
  return op.record.touched && !op.record.isLending && !isForced(op) ? nodesToRelease(op) : [];
}

/** A repair also answers for the work that failed before it, and a remedy for a fault, whatever those were. */
export function isCalledFor({ after }: CheckOutline, work: Work, { repairs }: Pick<Request, 'repairs'>): boolean {
  return (
    !after || repairs.length > 0 || work.remedy !== undefined || after.some((activity) => work[activity] !== undefined)
  );
}

export function outlineOf({ name, timeoutMs, after }: CheckOutline): CheckOutline {
  return { name, timeoutMs, ...(after && { after }) };
}

export function checkedNodes({ nodes, take, adoptedDrain }: OperationRecord, ids: readonly string[]): CheckedNode[] {
  const wanted = new Set(ids);
  return nodes
    .filter(({ id }) => wanted.has(id))
    .map(({ id, kind, hostname, domain, target, results }) => ({
      id,
      kind,
      hostname,
      domain,
      drainReason: target ? adoptedDrain : undefined,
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
