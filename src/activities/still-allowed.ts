// The last checks before a call that is made long after its activity began, such as an upload that had to queue.
import { Context } from '@temporalio/activity';
import type { Client } from '@temporalio/client';
import { summaryQuery } from '../app/messages/ledger.js';
import { stopQuery } from '../app/messages/operation.js';
import { LEDGER_ID } from '../core/names.js';
import type { Step } from '../core/site/hardware.js';
import { CONFIRMED_FOR_MS } from './current-run.js';

interface Terms {
  isInUse: () => Promise<boolean>;
  /** Some change of this round may have started, after which a pause no longer stops it. */
  hasBegun: () => boolean;
  /** The call is taken even after an abort. */
  outlivesAbort: (step?: Step) => boolean;
}

/** Returns a check that throws if a call must not be made any more. All was well at the time of this call. */
export function stillAllowed(
  temporal: Client,
  { isInUse, hasBegun, outlivesAbort }: Terms,
): (step?: Step) => Promise<void> {
  const { workflowId = '', runId } = Context.current().info.workflowExecution ?? {};
  const ask = async (): Promise<{ stop?: string | null; objection?: string }> => {
    const [stop, ledger] = await Promise.all([
      temporal.workflow.getHandle(workflowId, runId).query(stopQuery),
      hasBegun() ? undefined : temporal.workflow.getHandle(LEDGER_ID).query(summaryQuery),
    ]);
    if (ledger?.pause || ledger?.rebuilding) return { objection: 'the site has been paused' };
    return { stop, objection: (await isInUse()) ? 'a user came back' : undefined };
  };
  let askedAt = performance.now();
  let answer: ReturnType<typeof ask> = Promise.resolve({});
  return async (step) => {
    if (performance.now() - askedAt > CONFIRMED_FOR_MS) [askedAt, answer] = [performance.now(), ask()];
    const { stop, objection } = await answer;
    if (objection) throw new Error(objection);
    if (stop === 'forced' || (stop && !outlivesAbort(step))) throw new Error('the operation is stopping');
  };
}
