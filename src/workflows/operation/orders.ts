import {
  CancellationScope,
  condition,
  setHandler,
  upsertMemo,
  upsertSearchAttributes,
  workflowInfo,
} from '@temporalio/workflow';
import { z } from 'zod';
import { BYPASSES_KEY, cancelSignal, forceReleaseSignal, orderSignal, retrySignal } from '../../app/messages.js';
import { withEntry, type Caller } from '../../core/audit.js';
import { LIMITS } from '../../core/limits.js';
import { objectionTo, type Order } from '../../core/operation/orders.js';
import { inPhase, isFinal } from '../../core/operation/record.js';
import { problemsIn } from '../../core/refusal.js';
import { clip, someOf } from '../../core/text.js';
import { answerOrders } from '../answers.js';
import type { Operation } from './operation.js';

export const UNVERIFIED: Caller = { name: 'someone with access to Temporal', verified: false };

/** Judges each order as it arrives, from the API, from a bare signal or from Temporal's own cancel. */
export function takeOrders(op: Operation): void {
  const signalled = (action: 'abort' | 'retry' | 'force-release') => async (payload?: unknown) => {
    const order = parseSignal(action, payload);
    if (typeof order === 'string') record(op, { action, reason: '' }, UNVERIFIED, order);
    else await obey(op, order, UNVERIFIED);
  };
  answerOrders(orderSignal, (order, caller) => obey(op, order, caller));
  setHandler(cancelSignal, signalled('abort'), { description: 'Stop, and release what is safe' });
  setHandler(retrySignal, signalled('retry'), { description: 'Run the failed nodes again' });
  setHandler(forceReleaseSignal, signalled('force-release'), { description: 'Free held nodes as they are' });
  CancellationScope.current().cancelRequested.catch(() =>
    obey(op, { action: 'abort', reason: 'cancelled in Temporal' }, UNVERIFIED),
  );
}

/** The payload may be nothing, a reason, or an object. Returns what is wrong with it otherwise. */
function parseSignal(action: 'abort' | 'retry' | 'force-release', payload: unknown): Order | string {
  const reason = z.string().max(LIMITS.reasonLength).default('');
  const nodes = z.array(z.string().max(LIMITS.nameLength)).max(LIMITS.nodes).default([]);
  const fields = typeof payload === 'string' ? { reason: payload } : (payload ?? {});
  const parsed =
    action === 'force-release'
      ? z
          .strictObject({ reason, nodes, evenIfRunning: z.boolean().default(false) })
          .transform((rest) => ({ action, ...rest }))
          .safeParse(fields)
      : z
          .strictObject({ reason })
          .transform((rest) => ({ action, ...rest }))
          .safeParse(fields);
  return parsed.success ? parsed.data : clip(`malformed: ${problemsIn(parsed.error)}`, LIMITS.detailLength);
}

/** Returns why the order was dropped, if it was. */
async function obey(op: Operation, order: Order, caller: Caller): Promise<string | undefined> {
  const busy = order.action === 'retry' && op.retry?.settled === false ? 'a retry is already starting' : undefined;
  const objection = objectionTo(order, op.record, Date.now()) ?? busy;
  record(op, order, caller, objection);
  if (objection || isFinal(op.record.state)) return objection;

  const by = `by ${caller.name}${order.reason ? `: ${order.reason}` : ''}`;
  if (order.action === 'retry') return awaitRetry(op, order, caller);
  if (order.action === 'force-release') force(op, order.nodes, `released by force ${by}`);
  else if (op.record.state !== 'Scheduled')
    op.stop = op.isForced ? op.stop : { kind: 'cancelled', reason: `aborted ${by}` };
  else {
    // At once, so that the answer and the start cannot both be yes.
    op.stop = { kind: 'cancelled', reason: `cancelled ${by}` };
    op.say(op.stop.reason, 'Cancelled');
  }
  return undefined;
}

async function awaitRetry(op: Operation, order: Order, caller: Caller): Promise<string | undefined> {
  const retry: NonNullable<Operation['retry']> = { settled: false };
  op.retry = retry;
  await CancellationScope.nonCancellable(() => condition(() => retry.settled || op.record.state !== 'Held'));
  const objection = retry.settled ? retry.objection : 'it is no longer held';
  retry.settled = true;
  if (objection) record(op, order, caller, objection);
  return objection;
}

function force(op: Operation, ids: readonly string[], reason: string): void {
  const { record } = op;
  const chosen = new Set(ids);
  const nodes = inPhase(record, 'held').filter(({ id }) => chosen.size === 0 || chosen.has(id));
  const bypasses = workflowInfo().typedSearchAttributes.get(BYPASSES_KEY) ?? [];
  upsertSearchAttributes([{ key: BYPASSES_KEY, value: [...new Set([...bypasses, 'force_release'])] }]);

  // A release that is under way, or a guard that cannot even be placed, is not waited for any longer.
  op.abandonMarks ||= chosen.size === 0 && (record.state !== 'Held' || inPhase(record, 'returning').length > 0);
  for (const node of nodes) op.forced.add(node);
  op.halt('forced', reason);
}

function record(
  op: Operation,
  order: Pick<Order, 'action' | 'reason'>,
  caller: Caller,
  dropped: string | undefined,
): void {
  const { action, reason, ...rest } = order;
  const { nodes = [], evenIfRunning } = rest as { nodes?: string[]; evenIfRunning?: boolean };
  const values = {
    ...(nodes.length > 0 && { nodes: someOf(nodes, 50) }),
    ...(evenIfRunning && { even_if_running: 'true' }),
  };
  op.record.audit = withEntry(op.record.audit, { at: Date.now(), caller, action, values, reason, dropped });
  upsertMemo({ audit: op.record.audit });
}
