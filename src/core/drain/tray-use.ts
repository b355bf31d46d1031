// From what the guards say of a tray to who is on it.
import type { Stay, TrayUse } from './forecast.js';

/** The part of a guard's report that a forecast reads. */
export interface UseReport {
  state: 'serving' | 'draining' | 'guarded';
  blocker?: string;
  unanswered?: string;
  users?: readonly { startedAt?: number; endsAt?: number; gpus?: number }[];
  freeAt?: number;
  busySince?: number;
}

/** `reports` has one entry for each guard that knows the tray. A user with no start counts from `firstSeenBusy`. */
export function trayUseOf(reports: readonly UseReport[], gpus: number, firstSeenBusy: number): TrayUse {
  return { gpus, users: reports.flatMap((report) => staysIn(report, firstSeenBusy)) };
}

function staysIn(report: UseReport, firstSeenBusy: number): Stay[] {
  const { state, blocker, unanswered, users = [], freeAt, busySince } = report;
  if (state === 'guarded' || (report.users?.length === 0 && !unanswered && freeAt === undefined)) return [];
  const start = busySince ?? firstSeenBusy;
  if (users.length > 0) {
    return users.map(({ startedAt = start, endsAt = freeAt, gpus }) => ({
      start: startedAt,
      end: endsAt,
      // One that asked for no GPU still keeps the tray from being updated, but keeps no GPU busy.
      gpus,
    }));
  }
  // A guard that gives no answer must not make a tray look cheap.
  const isInUse = state === 'draining' || Boolean(blocker ?? unanswered) || (freeAt ?? busySince) !== undefined;
  return isInUse ? [{ start, end: freeAt }] : [];
}
