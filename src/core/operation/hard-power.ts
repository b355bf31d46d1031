// `--power --hard`: a host that does not shut down has its power cut, once.
import type { ChangeTask } from './change.js';
import type { Operation } from './operation.js';
import type { NodeRecord } from './record.js';

/** It may take this share of the time that any change has to show. */
const SHUTDOWN_SHARE = 1 / 3;

export function mayCutPower({ input }: Operation, { change, hung }: ChangeTask, node: NodeRecord): boolean {
  return change === 'power-off' && input.work.isHard === true && !hung.has(node);
}

export function shutdownDeadline({ now, input }: Operation): number {
  return now + Math.round(SHUTDOWN_SHARE * input.timings.verifyTimeoutMs);
}

export function cutPower(task: ChangeTask, node: NodeRecord): void {
  task.hung.add(node);
  task.unsent.set(node, 'it did not shut down');
  task.hasAdvanced = true;
}
