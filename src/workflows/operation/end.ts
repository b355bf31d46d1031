import { allHandlersFinished, ApplicationFailure, CancellationScope, condition } from '@temporalio/workflow';
import { finish, type Ending } from '../../core/operation/release.js';
import { endAsCancelled } from '../cancel.js';
import { OperationRun } from './run.js';

/** Gives the reservation back. A failed operation fails its workflow too, so that the Web UI shows it in red. */
export async function end(run: OperationRun): Promise<Ending> {
  const ending = run.apply(finish);
  await CancellationScope.nonCancellable(async () => {
    await run.ledger.endClaim();
    await condition(allHandlersFinished);
  });
  if (ending.state === 'Failed') throw ApplicationFailure.nonRetryable(ending.reason, 'OperationFailed');
  await endAsCancelled(run.op.input, ending);
  return ending;
}
