// What is particular to an operation that mends a node, retires it or reinstates it.
import type { Remedy } from '../remediation/ladder.js';
import { isUnfinished } from './causes.js';
import { clipDetail } from './change-outcome.js';
import { setPhase, setStatus, isForced, requestStop, type Operation } from './operation.js';
import { inPhase, type NodeRecord } from './record.js';
import { expectedHealthy } from './release.js';

/** Its node is to stay out: for a person, or while it is away. */
export function keepOut(op: Operation, detail: string): void {
  op.record.touched = op.hasBegun = true;
  op.record.isRetirement = op.input.work.retires;
  for (const node of op.record.nodes.filter(({ target }) => target)) {
    node.causes.push({ of: 'health', unknown: false, detail });
    // Whatever comes back from repair must be well, and not merely no worse.
    if (op.record.isRetirement) node.knownAlerts = undefined;
  }
}

export function startProgram(op: Operation, { name, timeoutMs = 0 }: Remedy): void {
  op.record.touched = op.hasBegun = true;
  setPhase(
    op,
    'updating',
    op.record.nodes.filter(({ target }) => target),
  );
  setStatus(op, { kind: 'mending', words: `the remedy is to ${name}`, until: op.now + timeoutMs });
}

export function endProgram(op: Operation, failure: string | undefined): void {
  setPhase(op, 'guarded', inPhase(op.record, 'updating'));
  if (failure) recordUnmended(op, `the program failed: ${failure}`);
}

export function recordUnmended({ record }: Operation, detail: string): void {
  const node = record.nodes.find(({ id }) => id === record.remedy?.node);
  node?.causes.push({ of: 'health', unknown: false, detail: clipDetail(detail) });
}

/** The node that a remedy or a reinstatement is for, if nothing has been found against it so far. */
export function patientOf(op: Operation): NodeRecord | undefined {
  const isDone = ({ target, results }: NodeRecord): boolean => target && !results.some(isUnfinished);
  return op.record.touched && !isForced(op) ? expectedHealthy(op).find(isDone) : undefined;
}

/** There is no fault to mend any more. */
export function callOff(op: Operation, why: string): void {
  if (op.stop && op.stop.kind !== 'requeue') return;
  op.record.isCalledOff = true;
  requestStop(op, 'cancelled', `called off, as ${why}`);
}

/** The remedy, for as long as it may be called off. One that follows another has its node out already. */
export function unbegunRemedy({ input: { work, request }, record }: Operation): Remedy | undefined {
  return record.touched || request.repairs.length > 0 ? undefined : work.remedy;
}
