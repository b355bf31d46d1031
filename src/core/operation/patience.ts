// Patient work: waiting for a cheap moment, booking, and giving the nodes back on second thoughts.
import type { Closed } from '../calendar/closed.js';
import type { RevisedDecision } from '../drain/decide.js';
import type { DrainCommitment } from '../drain/terms.js';
import type { Outlook } from '../drain/weigh.js';
import type { Note } from '../site/guarding.js';
import { expireIfDue } from './admit.js';
import { requestStop, setPhase, setStatus, type Operation } from './operation.js';
import { inPhase, setNotes, type NodeRecord } from './record.js';
import { outlastClosure } from './windows.js';

export type PriceSeen = { kind: 'cheap' } | { kind: 'dear'; outlook: Outlook } | { kind: 'unknown'; problem: string };

export interface HoldSeen {
  /** The opening that the booking aims at has gone. */
  closed?: Closed;
  thought: RevisedDecision;
  lastUser?: string;
  /** The guards are seen to report bookings. A `command` guard need not, and then the lack of one means nothing. */
  showsBookings?: boolean;
  /** Some tray shows neither this operation's booking nor its mark. */
  isLoose?: boolean;
  problem?: string;
}

/** One booking, from the grant until it becomes a drain. */
export interface Booking {
  nodes: NodeRecord[];
  hold?: DrainCommitment;
  bookedAt: number;
  wouldShow: boolean;
  isMissing: boolean;
  failure?: { error: string; since: number };
}

const WHY_GIVEN_BACK = {
  cost: 'emptying them had become too dear',
  grace: 'their users stayed past the forecast and the grace',
  'cheaper-unit': 'a cheaper unit of its rollout could go',
};

/** A booking is placed again this often, as a guard may let it lapse. */
export const BOOK_AGAIN_MS = 3_600_000;

export function expectToEmpty(op: Operation, nodes: readonly NodeRecord[]): void {
  op.patient.ids = nodes.map(({ id }) => id);
}

export function nodesToEmpty({ record, patient }: Operation): NodeRecord[] {
  const ids = patient.ids && new Set(patient.ids);
  return record.nodes.filter(({ id }) => ids?.has(id) ?? true);
}

/** Returns whether the wait is over. */
export function takePrice(op: Operation, seen: PriceSeen): boolean {
  if (seen.kind === 'dear') setStatus(op, seen);
  if (seen.kind === 'unknown') setStatus(op, { kind: 'site', why: seen.problem });
  expireIfDue(op);
  return seen.kind === 'cheap';
}

/** Returns whether it has just given its nodes back, and must leave them alone for a while. */
export function startRest(op: Operation): boolean {
  const { hasGivenBack } = op.patient;
  if (hasGivenBack && op.reason.kind === 'requeued') setStatus(op, { kind: 'resting', why: op.reason.why });
  op.patient.hasGivenBack = false;
  return hasGivenBack;
}

export function waitForAnotherMoment(op: Operation, why: keyof typeof WHY_GIVEN_BACK): void {
  op.patient.hasGivenBack = true;
  if (op.input.patience?.turns === undefined) requestStop(op, 'requeue', WHY_GIVEN_BACK[why]);
  else requestStop(op, 'gave-way', `it left its nodes for a later turn, as ${WHY_GIVEN_BACK[why]}`);
}

/** Its rollout asks, for a pause or for a cheaper unit. For the latter it is too late once the nodes are empty. */
export function giveWay(op: Operation, isForPause: boolean): void {
  const { input, record } = op;
  const isWaiting = record.state === 'Scheduled' || inPhase(record, 'booked', 'draining').length > 0;
  if (record.touched || op.hasBegun) return;
  if (isForPause) requestStop(op, 'gave-way', 'its rollout was paused');
  else if (input.patience?.turns !== undefined && isWaiting) waitForAnotherMoment(op, 'cheaper-unit');
}

export function newBooking(nodes: NodeRecord[]): Booking {
  return { nodes, bookedAt: 0, wouldShow: false, isMissing: false };
}

/** Says what to do next. The nodes count as booked before the guards are called, so that a lost reply leaves nothing. */
export function advanceBooking(op: Operation, booking: Booking, seen: HoldSeen): 'book' | 'wait' | 'drain' | 'stop' {
  const { thought, showsBookings = false, isLoose = false, lastUser, problem } = seen;
  if (seen.closed && !outlastClosure(op, seen.closed)) return 'stop';
  if (thought.action === 'give-back') return (waitForAnotherMoment(op, thought.why), 'stop');
  const { bookedFrom } = thought.hold;
  const hasMoved = bookedFrom !== booking.hold?.bookedFrom;
  booking.hold = thought.hold;
  if (bookedFrom === undefined) return 'drain';

  setPhase(
    op,
    'booked',
    booking.nodes.filter(({ phase }) => phase === 'waiting'),
  );
  booking.wouldShow ||= showsBookings;
  booking.isMissing = booking.wouldShow && isLoose;
  const [nodes, unbookable] = [inPhase(op.record, 'booked'), inPhase(op.record, 'draining')];
  const error = problem ?? booking.failure?.error;
  setStatus(op, { kind: 'booked', nodes, until: bookedFrom, lastUser, unbookable, error });
  const isDue = hasMoved || booking.isMissing || booking.failure || op.now >= booking.bookedAt + BOOK_AGAIN_MS;
  return isDue ? 'book' : 'wait';
}

/** Returns the nodes to drain at once: a long job could start on one that cannot be booked. */
export function takeBookingAnswer(op: Operation, booking: Booking, answer: Note[] | { error: string }): NodeRecord[] {
  booking.bookedAt = op.now;
  if ('error' in answer) {
    booking.failure = { error: answer.error, since: booking.failure?.since ?? op.now };
    // From here on it is priced as a drain.
    if (op.now - booking.failure.since >= op.input.timings.returnTimeoutMs) op.patient.mayBook = false;
    return [];
  }
  booking.failure = undefined;
  const refused = new Set(answer.map(({ id }) => id));
  const nodes = booking.nodes.filter(({ id, phase }) => refused.has(id) || phase === 'draining');
  setPhase(op, 'draining', nodes);
  setNotes(
    nodes.filter(({ id }) => refused.has(id)),
    answer,
  );
  return nodes;
}
