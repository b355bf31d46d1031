// Temporal's own cancel, in both directions.
import { allHandlersFinished, CancellationScope, CancelledFailure, condition } from '@temporalio/workflow';
import { callUntilDone } from './calls.js';

type Input = { version: number };
type Standing = { state: string; reason: string };

/** Hears a person's cancel, and not the one that a cancelled run asks for at its end. */
export function onCancel({ version }: Input, record: Standing, abort: () => unknown): void {
  CancellationScope.current().cancelRequested.catch(() => (version > 1 && record.state === 'Cancelled') || abort());
}

/**
 * Closes a cancelled run as Canceled, which Temporal would otherwise show as a green Completed. The SDK allows that
 * only after a request, and a workflow cannot send one to itself, so an activity does.
 */
export async function endAsCancelled({ version }: Input, { state, reason }: Standing): Promise<void> {
  if (version === 1 || state !== 'Cancelled') return;
  const root = CancellationScope.current();
  await CancellationScope.nonCancellable(async () => {
    if (!root.consideredCancelled) await callUntilDone('cancelOwnRun', 'Have Temporal show it as Canceled');
    await condition(allHandlersFinished);
  });
  if (root.consideredCancelled) throw new CancelledFailure(reason);
}
