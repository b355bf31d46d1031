// One slow upload or install must not hold up the nodes that were called with it.
import type { Client } from '@temporalio/client';
import { Context } from '@temporalio/activity';
import { earlySignal } from '../app/messages/operation.js';
import type { Submission } from '../core/site/hardware.js';

/** An answer waits for others for this share of the time that it took, so that few signals are needed. */
const GATHER = { share: 0.05, leastMs: 100 };

type Answers = (Submission & { id: string })[];

/** A signal that is lost costs only time, as the step's result has every answer. */
export function tellEarly(temporal: Client, callId: string): { add(answers: Answers): void; stop(): void } {
  const { workflowId = '', runId } = Context.current().info.workflowExecution ?? {};
  const startedAt = performance.now();
  const gathered: Answers = [];
  let timer: NodeJS.Timeout | undefined;
  const tell = (): void => {
    timer = undefined;
    const handle = temporal.workflow.getHandle(workflowId, runId);
    handle.signal(earlySignal, { callId, answers: gathered.splice(0) }).catch(() => undefined);
  };
  return {
    add(answers) {
      gathered.push(...answers);
      timer ??= setTimeout(tell, Math.max(GATHER.leastMs, GATHER.share * (performance.now() - startedAt)));
    },
    stop: () => clearTimeout(timer),
  };
}
