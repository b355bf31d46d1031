// The booking that a request with a start time makes before it has any claim on its nodes.
import { Context } from '@temporalio/activity';
import { ownCalendar } from '../app/calendar.js';
import type { Drivers } from '../app/drivers.js';
import { withEachGuard } from '../app/marks.js';
import { askGuards } from '../app/site-reads.js';
import { closedAt } from '../core/calendar/aim.js';
import { opensAt } from '../core/drain/opening.js';
import { POLLS_PER_LOOK } from '../core/drain/patience.js';
import { describeUser } from '../core/drain/words.js';
import { clipDetail } from '../core/operation/change-outcome.js';
import { USERS_NAMED } from '../core/operation/evictions.js';
import { BOOK_AGAIN_MS } from '../core/operation/patience.js';
import { reportsOn, errorsIn } from '../core/site/guarding.js';
import type { NodeRef } from '../core/site/node.js';
import { startBookerOf } from '../core/site/owners.js';
import { siteTime } from '../drivers/clock.js';
import { createWantedCheck } from './current-run.js';

export interface StartBooking {
  operationId: string;
  trays: NodeRef[];
  from: number;
  /** The work has drained its nodes by then, or is late and must not keep them idle. */
  until: number;
}

export interface StartBookingActivities {
  /** When the work could begin, and who is on its trays. Nothing if no guard can book them. */
  lookAtStart(
    operationId: string,
    trays: NodeRef[],
    startTime: number,
  ): Promise<{ from: number; users: string[] } | undefined>;
  /** Returns when the booking's time is up, or with the reason if the calendar has closed on it. */
  keepBooked(booking: StartBooking): Promise<string | undefined>;
  unbook(booking: StartBooking): Promise<void>;
}

export function createStartBookingActivities(drivers: Drivers): StartBookingActivities {
  const bookers = drivers.guards.filter(({ book }) => book);
  return {
    async lookAtStart(operationId, trays, startTime) {
      const answers = await askGuards(bookers, operationId, trays);
      const reports = trays.flatMap(({ id }) => reportsOn(id, answers));
      if (reports.length + errorsIn(answers).length === 0) return undefined;
      const users = reports.flatMap(({ users, blocker }) => users?.map(describeUser) ?? blocker ?? []);
      const from = opensAt(await ownCalendar(drivers, operationId)(), startTime);
      return { from, users: [...new Set(users.map(clipDetail))].slice(0, USERS_NAMED) };
    },

    async keepBooked({ operationId, trays, from, until }) {
      const [checkWanted, calendarNow] = [createWantedCheck(drivers.temporal), ownCalendar(drivers, operationId)];
      while (siteTime() < until) {
        const calendar = await calendarNow();
        const closed = calendar && closedAt(calendar, from);
        if (closed) return closed.why;
        await withEachGuard(
          bookers,
          async (guard) => void (await guard.book?.(startBookerOf(operationId), trays, from, checkWanted)),
        );
        const restMs = Math.min(BOOK_AGAIN_MS, 6 * POLLS_PER_LOOK * drivers.timings.guardPollMs, until - siteTime());
        await Context.current().sleep(Math.ceil(Math.max(1, restMs)));
      }
      return undefined;
    },

    unbook: ({ operationId, trays }) =>
      withEachGuard(bookers, (guard) => guard.release(startBookerOf(operationId), trays)),
  };
}
