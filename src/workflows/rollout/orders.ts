// A rollout's dealings with people: the orders that it takes, and what it shows of itself.
import {
  CancellationScope,
  condition,
  log,
  makeContinueAsNewFunc,
  setCurrentDetails,
  setHandler,
  upsertSearchAttributes,
  workflowInfo,
} from '@temporalio/workflow';
import { progressQuery, rolloutOrderSignal, rolloutSignals } from '../../app/messages/rollout.js';
import { STATE_KEY } from '../../app/messages/listing.js';
import { UNVERIFIED, withEntry, type Caller } from '../../core/audit.js';
import { TASK_QUEUE } from '../../core/names.js';
import { FROM_BEFORE_RESET } from '../../core/operation/orders.js';
import { isFinal } from '../../core/operation/record.js';
import { parseSignal } from '../../core/operation/signalled.js';
import { nextStep, rolloutStateOf } from '../../core/rollout/decide.js';
import { rolloutDetails } from '../../core/rollout/details.js';
import type { RolloutInput } from '../../core/rollout/input.js';
import {
  applyRolloutOrder,
  objectionToRollout,
  pauseForReset,
  type RolloutOrder,
  type RolloutRecord,
} from '../../core/rollout/record.js';
import { showAudit } from '../audit.js';
import { onCancel } from '../cancel.js';
import { isPastReset } from '../reset.js';
import { answerOrders, type Drop } from '../signals.js';

const EFFECTS: Record<RolloutOrder['action'], string> = {
  pause: 'start nothing new, and let running operations finish',
  resume: 'go on, and count failures anew',
  abort: 'start nothing new, abort the open operations, and end',
};
const ACTIONS = ['pause', 'resume', 'abort'] as const;

/** How long the answer to an order waits for the order to reach the operations. */
const SETTLE_MS = 10_000;

/** Judges each order as it arrives, from the API, from a bare signal or from Temporal's own cancel. */
export function takeOrders(input: RolloutInput, record: RolloutRecord): void {
  let runId = workflowInfo().originalExecutionRunId;
  void CancellationScope.nonCancellable(async () => {
    await condition(() => isPastReset(runId));
    pauseForReset(input, record);
    showState(input, record);
    runId = workflowInfo().runId;
  });

  const take = (order: RolloutOrder, caller: Caller, malformed?: string): string | undefined => {
    const fault = isPastReset(runId) ? FROM_BEFORE_RESET : malformed;
    const objection = applyRolloutOrder(record, order, caller, Date.now(), fault);
    showAudit(record.audit);
    showState(input, record);
    return objection;
  };

  setHandler(progressQuery, (asker) => (asker?.seen === record.revision ? null : record));
  const drop: Drop = (entry) => {
    record.audit = withEntry(record.audit, { at: Date.now(), ...entry });
    showAudit(record.audit);
    showState(input, record);
  };
  answerOrders(drop)(rolloutOrderSignal, 'rollout order', async (order, caller) => {
    const objection = take(order, caller);
    const isSettled = (): boolean => !record.stop || ['wait', 'end'].includes(nextStep(record));
    if (!objection && !isSettled()) await CancellationScope.nonCancellable(() => condition(isSettled, SETTLE_MS));
    return objection;
  });
  for (const action of ACTIONS) {
    const takeSignal = (payload: unknown): void => {
      const order = parseSignal(action, payload);
      if (typeof order === 'string') take({ action, reason: '' }, UNVERIFIED, order);
      else take(order, UNVERIFIED);
    };
    setHandler(rolloutSignals[action], takeSignal, { description: EFFECTS[action] });
  }
  onCancel(input, record, () => take({ action: 'abort', reason: 'cancelled in Temporal' }, UNVERIFIED));
}

/** Says what it is doing or waiting for, to the API and in the Web UI. */
export function showState(input: RolloutInput, record: RolloutRecord): void {
  const { state, reason } = isFinal(record.state) ? record : rolloutStateOf(input, record);
  if (state !== record.state) {
    upsertSearchAttributes([{ key: STATE_KEY, value: state }]);
    log.info(`${state}: ${reason}`);
  }
  Object.assign(record, { state, reason, changedAt: Date.now(), revision: record.revision + 1 });
  const signals = ACTIONS.filter((action) => !isFinal(state) && !objectionToRollout({ action, reason: '' }, record));
  const help = signals.map((action) => `\`${action}\`: ${EFFECTS[action]}.`);
  setCurrentDetails(rolloutDetails(input, record, workflowInfo().namespace, help));
}

/** The run that ends keeps no state, or the Web UI would list one rollout under two. */
export function continueInNewRun(input: RolloutInput, record: RolloutRecord): Promise<never> {
  if (input.version === 1) return makeContinueAsNewFunc({ taskQueue: TASK_QUEUE })(input, record);
  const typedSearchAttributes = workflowInfo().typedSearchAttributes.getAll();
  upsertSearchAttributes([{ key: STATE_KEY, value: null }]);
  setCurrentDetails('It goes on in its next run, which has its state.');
  return makeContinueAsNewFunc({ taskQueue: TASK_QUEUE, typedSearchAttributes })(input, record);
}
