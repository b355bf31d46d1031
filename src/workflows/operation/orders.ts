import { CancellationScope, condition, setHandler } from '@temporalio/workflow';
import {
  cancelSignal,
  forceReleaseSignal,
  giveBackSignal,
  orderSignal,
  retrySignal,
} from '../../app/messages/operation.js';
import { UNVERIFIED, type Caller } from '../../core/audit.js';
import {
  answerRetry,
  FROM_BEFORE_RESET,
  recordOrder,
  takeOrder,
  withoutHostLists,
  type Order,
} from '../../core/operation/orders.js';
import { doubtAboutScope, parseSignal, type SignalledAction } from '../../core/operation/signalled.js';
import { onCancel } from '../cancel.js';
import { answerOrders, type Drop } from '../signals.js';
import { OperationRun } from './run.js';

/** Judges each order as it arrives, from the API, from a bare signal or from Temporal's own cancel. */
export function takeOrders(run: OperationRun, drop: Drop): void {
  const signalled = (action: SignalledAction) => async (payload?: unknown) => {
    const doubt = action === 'force-release' && doubtAboutScope(payload, run.op.record);
    const order = doubt && run.has('read-node-names') ? doubt : parseSignal(action, payload);
    if (typeof order === 'string') run.apply(recordOrder, { action, reason: '' }, UNVERIFIED, order);
    else await obey(run, order, UNVERIFIED);
  };
  answerOrders(drop)(orderSignal, 'order', (order, caller) => obey(run, order, caller));
  setHandler(cancelSignal, signalled('abort'), { description: 'Stop, and release what is safe' });
  setHandler(retrySignal, signalled('retry'), { description: 'Run the failed nodes again' });
  setHandler(forceReleaseSignal, signalled('force-release'), { description: 'Free held nodes as they are' });
  setHandler(giveBackSignal, signalled('give-back'), { description: 'End a take: check its nodes, and return them' });
  onCancel(run.op.input, run.op.record, () =>
    obey(run, { action: 'abort', reason: 'cancelled in Temporal' }, UNVERIFIED),
  );
}

/** Returns why the order was dropped, if it was. A retry is answered only once the ledger has been asked. */
async function obey(run: OperationRun, given: Order, caller: Caller): Promise<string | undefined> {
  if (run.isJustReset()) {
    run.apply(recordOrder, given, caller, FROM_BEFORE_RESET);
    return FROM_BEFORE_RESET;
  }
  const listed = withoutHostLists(given, run.op.record);
  const order = listed && run.has('read-node-names') ? listed : given;
  const objection = run.apply(takeOrder, order, caller);
  const { retry, record } = run.op;
  if (objection || order.action !== 'retry' || !retry) return objection;
  await CancellationScope.nonCancellable(() => condition(() => retry.answered || record.state !== 'Held'));
  return run.apply(answerRetry, retry, order, caller);
}
