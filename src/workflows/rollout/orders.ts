// A rollout's dealings with people: the orders that it takes, and what it shows of itself.
import {
  CancellationScope,
  condition,
  log,
  setCurrentDetails,
  setHandler,
  upsertMemo,
  upsertSearchAttributes,
} from '@temporalio/workflow';
import { z } from 'zod';
import { progressQuery, rolloutOrderSignal, rolloutSignals } from '../../app/messages-rollout.js';
import { STATE_KEY } from '../../app/messages.js';
import { withEntry, type Caller } from '../../core/audit.js';
import { LIMITS } from '../../core/limits.js';
import { isFinal } from '../../core/operation/record.js';
import { problemsIn } from '../../core/refusal.js';
import { nextStep, standingOf } from '../../core/rollout/decide.js';
import { rolloutSummary, type RolloutInput } from '../../core/rollout/input.js';
import { obey, objectionToRollout, type RolloutOrder, type RolloutRecord } from '../../core/rollout/record.js';
import { clip, markdown } from '../../core/text.js';
import { answerOrders } from '../answers.js';
import { UNVERIFIED } from '../operation/orders.js';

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
  const take = (order: RolloutOrder | Malformed, caller: Caller): string | undefined => {
    const at = Date.now();
    if ('dropped' in order) record.audit = withEntry(record.audit, { at, caller, values: {}, reason: '', ...order });
    const objection = 'dropped' in order ? order.dropped : obey(record, order, caller, at);
    upsertMemo({ audit: record.audit });
    report(input, record);
    return objection;
  };

  setHandler(progressQuery, (asker) => (asker?.seen === record.revision ? null : record));
  answerOrders(rolloutOrderSignal, async (order, caller) => {
    const objection = take(order, caller);
    const isSettled = (): boolean => !record.stop || ['wait', 'end'].includes(nextStep(record));
    if (!objection && !isSettled()) await CancellationScope.nonCancellable(() => condition(isSettled, SETTLE_MS));
    return objection;
  });
  for (const action of ACTIONS) {
    setHandler(rolloutSignals[action], (payload) => void take(parseSignal(action, payload), UNVERIFIED), {
      description: EFFECTS[action],
    });
  }
  CancellationScope.current().cancelRequested.catch(() =>
    take({ action: 'abort', reason: 'cancelled in Temporal' }, UNVERIFIED),
  );
}

interface Malformed {
  action: string;
  dropped: string;
}

/** The payload may be nothing, a reason, or an object with one. */
function parseSignal(action: RolloutOrder['action'], payload: unknown): RolloutOrder | Malformed {
  const parsed = z
    .strictObject({ reason: z.string().max(LIMITS.reasonLength).default('') })
    .safeParse(typeof payload === 'string' ? { reason: payload } : (payload ?? {}));
  if (parsed.success) return { action, ...parsed.data };
  return { action, dropped: clip(`malformed: ${problemsIn(parsed.error)}`, LIMITS.detailLength) };
}

/** Says what it is doing or waiting for, to the API and in the Web UI. */
export function report(input: RolloutInput, record: RolloutRecord): void {
  const { state, reason } = isFinal(record.state) ? record : standingOf(input, record);
  if (state !== record.state) {
    upsertSearchAttributes([{ key: STATE_KEY, value: state }]);
    log.info(`${state}: ${reason}`);
  }
  Object.assign(record, { state, reason, changedAt: Date.now(), revision: record.revision + 1 });
  const signals = ACTIONS.filter((action) => !isFinal(state) && !objectionToRollout({ action, reason: '' }, record));
  const help = signals.map((action) => `- \`${action}\`: ${EFFECTS[action]}.`).join('\n');
  const parts = [markdown(rolloutSummary(input)), `**${state}**: ${markdown(reason)}`];
  setCurrentDetails([...parts, ...(help ? ['Signals that apply now:', help] : [])].join('\n\n'));
}
