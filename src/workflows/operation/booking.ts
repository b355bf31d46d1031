import type { PatientSubject } from '../../activities/patience.js';
import type { Patience } from '../../core/drain/patience.js';
import type { DrainCommitment } from '../../core/drain/terms.js';
import {
  advanceBooking,
  BOOK_AGAIN_MS,
  expectToEmpty,
  newBooking,
  nodesToEmpty,
  takeBookingAnswer,
  type Booking,
} from '../../core/operation/patience.js';
import { refsOf, type NodeRecord } from '../../core/operation/record.js';
import { aimOf } from '../../core/operation/windows.js';
import { count } from '../../core/text.js';
import { call, callGuards, currentQuietMs, failureOf, keepLooking } from '../calls.js';
import { OperationRun } from './run.js';

/** Keeps the nodes booked, if the guards can and it pays, until it is time to drain. Nothing if it will not drain them. */
export async function bookUntilDue(
  run: OperationRun,
  nodes: NodeRecord[],
  patience: Patience,
): Promise<DrainCommitment | undefined> {
  const { guardPollMs, graceMs, onGraceExpiry } = run.op.input.timings;
  const booking = newBooking(nodes);
  run.apply(expectToEmpty, nodes);

  const looks = keepLooking('lookAtHold', {
    summary: 'Wait for the time to drain',
    // With an eviction to come, the end of the grace is the drain's business.
    input: () => ({
      ...toWeigh(run, patience),
      hold: booking.hold,
      aim: { at: aimOf(run.op), nodes: nodes.map(({ id }) => id) },
      graceMs: onGraceExpiry === 'fail' ? graceMs : undefined,
    }),
    pollMs: guardPollMs,
    deadline: () => booking.bookedAt + Math.max(BOOK_AGAIN_MS, currentQuietMs()),
    repeats: () => booking.isMissing || booking.failure !== undefined,
    interrupted: run.isStopped,
  });
  for await (const seen of looks) {
    const step = run.apply(advanceBooking, booking, seen);
    if (step === 'drain') return booking.hold;
    if (step === 'stop') break;
    if (step === 'book') await book(run, booking);
    await run.ledger.confirmStart();
  }
  return undefined;
}

async function book(run: OperationRun, booking: Booking): Promise<void> {
  const trays = refsOf(booking.nodes.filter(({ kind }) => kind === 'compute'));
  const options = {
    summary: `Book ${count(trays.length, 'tray')}`,
    retry: { maximumAttempts: 3, initialInterval: 250 },
  };
  const answer = await call('bookNodes', options, run.ref, trays, booking.hold?.bookedFrom ?? Date.now()).catch(
    (error: unknown) => ({ error: failureOf(error) }),
  );
  const unbookable = run.apply(takeBookingAnswer, booking, answer);
  if (unbookable.length > 0 && !run.isStopped())
    await callGuards('guardNodes', `Guard ${count(unbookable.length, 'node')}`, run.ref, refsOf(unbookable));
}

export function toWeigh({ op, ref }: OperationRun, patience: Patience): PatientSubject {
  const trays = refsOf(nodesToEmpty(op).filter(({ kind }) => kind === 'compute'));
  return { ref, trays, patience, mayBook: op.patient.mayBook };
}
