import {
  ActivityCancellationType,
  CancellationScope,
  executeChild,
  ParentClosePolicy,
  proxyActivities,
  type ActivityOptions,
} from '@temporalio/workflow';
import type { StartBooking, StartBookingActivities } from '../../activities/start-booking.js';
import { POLLS_OF_REST } from '../../core/drain/patience.js';
import { TASK_QUEUE } from '../../core/names.js';
import { refsOf } from '../../core/operation/record.js';
import { recordStartBooking, callOffStartBooking } from '../../core/operation/start-booking.js';
import { cannotWait } from '../../core/request/drain-choice.js';
import { count, messageOf } from '../../core/text.js';
import { MINUTE, HOUR } from '../../core/time.js';
import { runInterruptibly } from '../calls.js';
import { OperationRun } from './run.js';

/** Keeps jobs that would outlast the request's start time off its trays. The operation goes on beside the booking. */
export async function bookStartTime(run: OperationRun): Promise<void> {
  const { id, version, request, timings } = run.op.input;
  const { startTime = 0 } = request;
  const trays = refsOf(run.op.record.nodes.filter(({ kind }) => kind === 'compute'));
  if (version < 3 || startTime <= Date.now() || cannotWait(request) || trays.length === 0) return;

  const { lookAtStart } = steps('Look whether the start time can be booked', { startToCloseTimeout: '10m' });
  const seen = await runInterruptibly(run.isStopped, () => lookAtStart(id, trays, startTime));
  if (!seen || seen.from >= (request.expireTime ?? Infinity)) return;
  run.apply(recordStartBooking, seen);
  const until = seen.from + Math.max(MINUTE, POLLS_OF_REST * timings.guardPollMs);
  // Temporal cancels a child when its parent ends in any way, so not even a terminated operation leaves a booking.
  void executeChild(startBooking, {
    workflowId: `booking-${id}`,
    parentClosePolicy: ParentClosePolicy.REQUEST_CANCEL,
    staticSummary: `Books ${count(trays.length, 'tray')} for a start time`,
    args: [{ operationId: id, trays, from: seen.from, until }],
  })
    .catch(messageOf)
    .then((why) => run.apply(callOffStartBooking, why));
}

/** Returns why it was called off early, if it was. */
export async function startBooking(booking: StartBooking): Promise<string | undefined> {
  try {
    const lastsMs = Math.max(0, booking.until - Date.now()) + HOUR;
    const cancellationType = ActivityCancellationType.WAIT_CANCELLATION_COMPLETED;
    return await steps('Keep the trays booked', { scheduleToCloseTimeout: lastsMs, cancellationType }).keepBooked(
      booking,
    );
  } finally {
    await CancellationScope.nonCancellable(() =>
      steps('Remove the booking', { startToCloseTimeout: '10m' }).unbook(booking),
    );
  }
}

function steps(summary: string, options: ActivityOptions): StartBookingActivities {
  const usual = { taskQueue: TASK_QUEUE, heartbeatTimeout: '20s', retry: { maximumInterval: '30s' } } as const;
  return proxyActivities<StartBookingActivities>({ ...usual, summary, ...options });
}
