import { conclude } from '../../core/operation/causes.js';
import { resultOf, type NodeRecord, type Result } from '../../core/operation/record.js';
import { activityOf, type Change } from '../../core/operation/watch.js';
import type { Operation } from './operation.js';

/** One change on its way through a set of nodes. */
export interface Task {
  op: Operation;
  change: Change;
  /** Nodes on which it has certainly not started, with the reason if it was tried. */
  todo: Map<NodeRecord, string | undefined>;
  done: NodeRecord[];
}

export function settle({ op, change, todo, done }: Task, node: NodeRecord, result: Omit<Result, 'activity'>): void {
  todo.delete(node);
  if (result.outcome === 'succeeded') done.push(node);
  // Powering off is only half of the activity.
  const halfway = change === 'power-off' && result.outcome === 'succeeded';
  conclude(node, op.input.work, { activity: activityOf(change), ...(halfway ? { outcome: 'running' } : result) });
  if (!halfway && !node.results.some(({ outcome }) => outcome === 'pending')) op.move('guarded', [node]);
}

export function putBack(task: Task, node: NodeRecord, why: string | undefined): void {
  task.todo.set(node, why);
  mark(task, [node], 'pending');
}

export function mark({ change }: Task, nodes: readonly NodeRecord[], outcome: 'pending' | 'running'): void {
  // A tray that we have powered off is in the middle of its restart, whatever becomes of this call.
  if (change === 'power-on') return;
  for (const node of nodes) Object.assign(resultOf(node, activityOf(change)) ?? {}, { outcome });
}
