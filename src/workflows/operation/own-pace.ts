// A change of several steps, through which each node goes at its own pace. Sending and following run side by side.
import { condition, setHandler, uuid4 } from '@temporalio/workflow';
import { earlySignal } from '../../app/messages/operation.js';
import {
  recordSubmitted,
  nodesToSend,
  isPrepared,
  wanted,
  isInterrupted,
  backOff,
  type ChangeTask,
} from '../../core/operation/change.js';
import { isForced } from '../../core/operation/operation.js';
import type { NodeRecord } from '../../core/operation/record.js';
import { problemInPayload } from '../../core/signals.js';
import { sleepUnless, currentQuietMs } from '../calls.js';
import { submit, prepareRound, follow, type OwnPace } from './change-round.js';
import { waitUntilGuarded } from './drain.js';
import { OperationRun } from './run.js';

/** Once its history asks for longer rests than this, nodes that are ready gather before they are sent. */
const GATHER_FROM_MS = 400;

/** The first round has been prepared. It returns when no node is left to send or to follow. */
export async function goAtOwnPace(
  run: OperationRun,
  task: ChangeTask,
  mayBegin: () => Promise<boolean>,
): Promise<void> {
  const { op } = run;
  const calls = new Map<string, OwnPace>();
  let [answers, wasInUse, isOver] = [0, false, false];
  const isAtWork = (): boolean => calls.size > 0 || (task.open.size > 0 && !isForced(op));

  setHandler(earlySignal, (early) => {
    const call = problemInPayload('early', early) || run.isJustReset() ? undefined : calls.get(early.callId);
    if (!call) return;
    const ids = new Set(early.answers.map(({ id }) => id));
    const nodes = call.nodes.filter((node) => ids.has(node.id) && call.unanswered.delete(node));
    run.apply(recordSubmitted, task, nodes, early.answers);
    answers++;
  });

  async function send(nodes: NodeRecord[]): Promise<void> {
    const call = { callId: uuid4(), nodes, unanswered: new Set(nodes) };
    calls.set(call.callId, call);
    if ((await submit(run, task, call)) === 'in-use') wasInUse = true;
    calls.delete(call.callId);
    answers++;
  }

  async function keepSending(fail: (error: unknown) => void): Promise<void> {
    let graceEnd: number | undefined;
    for (let mayGo = true; ; await prepareRound(run, task)) {
      // A node that has come through a step meanwhile has no snapshot for its next.
      const ready = (): NodeRecord[] => nodesToSend(op, task).filter((node) => isPrepared(task, node));
      if (ready().length > 0 && (mayGo = await mayBegin()) && ready().length > 0) send(ready()).catch(fail);
      // Until some change has begun, the next would ask for a permission that may be refused under the first.
      await condition(() => op.hasBegun || calls.size === 0);
      await condition(() => wanted(op, task).length > 0 || !isAtWork());
      if (wasInUse) {
        graceEnd ??= Date.now() + op.input.timings.graceMs;
        mayGo = await waitUntilGuarded(run, graceEnd, () => isInterrupted(op, task));
        wasInUse = false;
      }
      const waitMs = mayGo && wanted(op, task).length > 0 ? run.apply(backOff, task) : undefined;
      if (waitMs !== undefined)
        await sleepUnless(waitMs, 'Try the updater again', () => task.hasAdvanced || wanted(op, task).length === 0);
      else if (currentQuietMs() > GATHER_FROM_MS) await sleepUnless(0, 'Let other nodes catch up', () => !isAtWork());
      // Nodes in a restart go on even after the rest have been given up.
      if (!mayGo) await condition(() => !isAtWork() || (op.stop !== undefined && task.hasAdvanced));
      if (!isAtWork() && (wanted(op, task).length === 0 || (!mayGo && !task.hasAdvanced))) break;
    }
    isOver = true;
  }

  async function keepFollowing(): Promise<void> {
    for (;;) {
      await condition(() => isOver || (task.open.size > 0 && !isForced(op)));
      if (isOver) return;
      const known = answers;
      await follow(run, task, () => answers !== known);
    }
  }

  await Promise.all([
    new Promise((resolve, reject) => void keepSending(reject).then(resolve, reject)),
    keepFollowing(),
  ]);
}
