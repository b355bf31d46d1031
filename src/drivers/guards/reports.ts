// The parts of a report that all guards make in the same way.
import type { GuardReport, NodeUser } from '../../core/site/guard-report.js';
import type { Match } from './names.js';

export { toMinute } from '../../core/drain/words.js';

const USERS_MAX = 16;

export function usageOf(users: readonly NodeUser[]): Pick<GuardReport, 'users' | 'freeAt' | 'busySince'> {
  const sorted = users.toSorted(lastToLeaveFirst);
  const starts = users.flatMap(({ startedAt }) => startedAt ?? []);
  return {
    users: sorted.slice(0, USERS_MAX),
    freeAt: sorted[0]?.endsAt,
    busySince: starts.length > 0 ? Math.min(...starts) : undefined,
  };
}

/** A total order, so that a report stays the same in whatever order the scheduler lists them. */
export function lastToLeaveFirst(a: NodeUser, b: NodeUser): number {
  const never = Number.MAX_SAFE_INTEGER;
  return (
    (b.endsAt ?? never) - (a.endsAt ?? never) ||
    (a.startedAt ?? never) - (b.startedAt ?? never) ||
    (a.id < b.id ? -1 : Number(a.id > b.id))
  );
}

/** `job 7 of ada ("train", until 2027-01-31T22:00Z)`. Nothing in it may change with the clock, or every poll is news. */
export function withRemarks(subject: string, remarks: readonly (string | false | undefined)[]): string {
  const said = remarks.filter(Boolean).join(', ');
  return said ? `${subject} (${said})` : subject;
}

/** A tray that could be either of two nodes is never guarded, and is marked for as long as either is. */
export function reportOn<Node>(
  { tray, nodes, ambiguity }: Match<Node>,
  reportOf: (node: Node) => Omit<GuardReport, 'id'>,
): GuardReport {
  const reports = nodes.map(reportOf);
  if (reports[0] && !ambiguity) return { id: tray.id, ...reports[0] };
  return {
    id: tray.id,
    state: 'serving',
    marked: reports.some(({ marked }) => marked),
    booked: reports.find(({ booked }) => booked !== undefined)?.booked,
    operations: [...new Set(reports.flatMap(({ operations }) => operations ?? []))],
    blocker: ambiguity,
    ambiguity,
    alerts: [],
  };
}
