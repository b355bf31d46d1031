import { backOff, endChangeTask, isInterrupted, newChangeTask, nodesToSend } from '../../core/operation/change.js';
import type { NodeRecord } from '../../core/operation/record.js';
import type { Change } from '../../core/request/activities.js';
import { sleepUnless } from '../calls.js';
import { prepareRound, submit, follow } from './change-round.js';
import { waitUntilGuarded } from './drain.js';
import { goAtOwnPace } from './own-pace.js';
import { OperationRun } from './run.js';

/** Makes one change on these nodes, in rounds: read, send, follow. Returns the nodes where it succeeded. */
export async function makeChange(
  run: OperationRun,
  change: Change,
  nodes: readonly NodeRecord[],
  mayBegin: () => Promise<boolean>,
): Promise<NodeRecord[]> {
  const task = newChangeTask(change, nodes);
  const interrupted = (): boolean => isInterrupted(run.op, task);
  const isOver = (): boolean => task.unsent.size === 0 || interrupted();
  let graceEnd: number | undefined;

  while (!isOver()) {
    await prepareRound(run, task);
    if (task.courses.size > 1 && run.op.input.version > 2) {
      await goAtOwnPace(run, task, mayBegin);
      break;
    }
    const hasWork = (): boolean => nodesToSend(run.op, task).length > 0;
    if (isOver() || (hasWork() && !(await mayBegin())) || interrupted()) break;

    if (hasWork() && (await submit(run, task)) === 'in-use') {
      graceEnd ??= Date.now() + run.op.input.timings.graceMs;
      if (!(await waitUntilGuarded(run, graceEnd, interrupted))) break;
    }
    if (task.open.size > 0) await follow(run, task);
    const waitMs = task.unsent.size > 0 ? run.apply(backOff, task) : undefined;
    if (waitMs !== undefined) await sleepUnless(waitMs, 'Try the updater again', interrupted);
  }
  return run.apply(endChangeTask, task);
}
