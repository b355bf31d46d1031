import { findMissedOpening, ownCalendar } from '../app/calendar.js';
import type { Drivers } from '../app/drivers.js';
import { findMissingGuard } from '../app/marks.js';
import { askGuards } from '../app/site-reads.js';
import { useOf } from '../app/use.js';
import type { Patience } from '../core/drain/patience.js';
import type { DrainCommitment } from '../core/drain/terms.js';
import { isCheap, outlookOf, weighBlindly, weighHold, type Use } from '../core/drain/weigh.js';
import { LIMITS } from '../core/limits.js';
import type { OperationRef } from '../core/operation/input.js';
import type { HoldSeen, PriceSeen } from '../core/operation/patience.js';
import { errorsIn, reportsOn, type GuardAnswer } from '../core/site/guarding.js';
import type { NodeRef } from '../core/site/node.js';
import { findStrangers } from '../core/site/strangers.js';
import { clip } from '../core/text.js';
import { refuseIfReset } from './current-run.js';
import { lookingTwiceIf, poll, type PollOptions, type WithDigest } from './poll.js';

export interface PatientSubject {
  ref: OperationRef;
  trays: NodeRef[];
  patience: Patience;
  mayBook: boolean;
}

/** They only read. The rules run here and not in the workflow, since a cost changes with every tick of the clock. */
export interface PatienceActivities {
  lookAtPrice(subject: PatientSubject, polling?: PollOptions): Promise<PriceSeen & WithDigest>;
  lookAtHold(
    subject: PatientSubject & { hold?: DrainCommitment; graceMs?: number; aim: { at?: number; nodes: string[] } },
    polling?: PollOptions,
  ): Promise<HoldSeen & WithDigest>;
}

export function createPatienceActivities(drivers: Drivers, clock: () => number): PatienceActivities {
  async function read(
    subject: PatientSubject,
    calendar: Use['calendar'],
  ): Promise<{ use: Use; answers: GuardAnswer[]; problem?: string }> {
    const { ref, trays, patience, mayBook } = subject;
    const answers = await askGuards(drivers.guards, ref.id, trays);
    const [error] = errorsIn(answers);
    if (error) return { use: { trays: [], canBook: false }, answers, problem: clip(error, LIMITS.detailLength) };
    const use = useOf(drivers.guards, answers, trays, patience.gpusPerTray, clock());
    return { use: { ...use, calendar, canBook: use.canBook && mayBook }, answers };
  }

  return {
    lookAtPrice(subject, polling) {
      refuseIfReset(subject.ref);
      const calendarNow = ownCalendar(drivers, subject.ref.id);
      const look = async (): Promise<PriceSeen> => {
        const { use, problem } = await read(subject, await calendarNow());
        if (problem) return { kind: 'unknown', problem };
        if (isCheap(use, subject.patience, clock())) return { kind: 'cheap' };
        return { kind: 'dear', outlook: outlookOf(use, subject.patience, clock()) };
      };
      const gistOf = (seen: PriceSeen): object => (seen.kind === 'dear' ? [seen.outlook.lastUser] : seen);
      return poll(polling, look, ({ kind }) => kind === 'cheap', gistOf);
    },

    lookAtHold(subject, polling) {
      refuseIfReset(subject.ref);
      const calendarNow = ownCalendar(drivers, subject.ref.id);
      const { ref, trays, hold } = subject;
      const look = async (): Promise<HoldSeen> => {
        // The drain says what is wrong, and how to mend it.
        if (hold && findMissingGuard(drivers, ref)) return { thought: weighBlindly(hold, Infinity) };
        const { use, answers, problem } = await read(subject, await calendarNow());
        if (hold && findStrangers(trays, answers)) return { thought: weighBlindly(hold, Infinity) };
        const closed = await findMissedOpening(drivers, subject.aim.nodes, subject.aim.at);
        if (problem) return { thought: weighBlindly(hold, clock()), problem, closed };
        const ofBookers = answers.filter((_, at) => drivers.guards[at]?.book);
        const reports = trays.flatMap(({ id }) => reportsOn(id, ofBookers));
        const showing = new Set(drivers.guards.flatMap(({ name, showsBookings }) => (showsBookings ? name : [])));
        return {
          thought: weighHold(use, subject, clock()),
          closed,
          lastUser: use.lastUser,
          showsBookings: reports.every(({ guard, booked }) => showing.has(guard) || booked !== undefined),
          isLoose: reports.some(({ booked, marked }) => !marked && booked === undefined),
        };
      };
      const isOver = ({ thought, closed }: HoldSeen): boolean =>
        closed !== undefined || thought.action === 'drain' || thought.action === 'give-back';
      const gistOf = ({ thought, ...rest }: HoldSeen): object => ['hold' in thought && thought.hold, rest];
      return poll(
        polling,
        lookingTwiceIf(({ thought }) => thought.action === 'give-back', look),
        isOver,
        gistOf,
      );
    },
  };
}
