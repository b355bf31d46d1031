import { allHandlersFinished, ApplicationFailure, CancellationScope, condition } from '@temporalio/workflow';
import { describeCauses, isOwed } from '../../core/operation/causes.js';
import type { State } from '../../core/operation/record.js';
import { count } from '../../core/text.js';
import type { Operation } from './operation.js';
import { closeResults } from './release.js';

export interface Ending {
  state: State;
  reason: string;
}

/** Gives the reservation back. A failed operation fails its workflow too, so that the Web UI shows it in red. */
export async function end(op: Operation): Promise<Ending> {
  closeResults(op);
  const ending = endingOf(op);
  op.say(ending.reason, ending.state);
  await CancellationScope.nonCancellable(async () => {
    await op.reservation.giveBack();
    await condition(allHandlersFinished);
  });
  if (ending.state === 'Failed') throw ApplicationFailure.nonRetryable(ending.reason, 'OperationFailed');
  return ending;
}

function endingOf({ stop, record }: Operation): Ending {
  const faults = describeCauses(record.nodes.filter(({ phase }) => phase !== 'elsewhere'));
  const owed = record.nodes.filter(({ results }) => results.some(isOwed));
  if (stop) {
    const state = stop.kind === 'cancelled' ? 'Cancelled' : 'Failed';
    return { state, reason: faults ? `${stop.reason}. ${faults}` : stop.reason };
  }
  if (faults || owed.length > 0)
    return { state: 'Failed', reason: faults || `${count(owed.length, 'node')} not updated` };
  return { state: 'Completed', reason: `${count(record.nodes.filter(({ target }) => target).length, 'node')} done` };
}
