// Nodes that someone else has opened while the operation has them out.
import type { MissingMark } from '../site/guarding.js';
import { someOf } from '../text.js';
import { addToAudit, setStatus, type Operation } from './operation.js';
import { describeOpenings } from './reasons.js';
import { nodesOut, type NodeRecord } from './record.js';

/** So many reports go in at once. Later ones are ever further apart, so a health checker cannot fill the history. */
const PROMPT_REPORTS = 20;
const MINUTE_MS = 60_000;

/** The nodes that must stay closed. One that is booked, that is still to be marked, or that a guard has been asked to release, need not. */
export function nodesToKeepClosed({ record }: Operation): NodeRecord[] {
  return nodesOut(record).filter(
    ({ phase, wasClosed, stuck }) => !stuck && phase !== 'booked' && (phase !== 'draining' || wasClosed),
  );
}

export function nextOpeningReportAt({ openingReports }: Pick<Operation, 'openingReports'>): number {
  const { count: reports, lastAt } = openingReports;
  return reports < PROMPT_REPORTS
    ? 0
    : lastAt + Math.min(MINUTE_MS * 2 ** (reports - PROMPT_REPORTS), 1440 * MINUTE_MS);
}

/** Puts openings in the status and the audit. The drain and the watch on the marks may both bring the same one. */
export function recordOpenings(op: Operation, openings: readonly MissingMark[]): void {
  const watched = new Map(nodesToKeepClosed(op).map((node) => [node.id, node]));
  const news = openings.flatMap(({ id, guard, user }) => {
    const node = watched.get(id);
    const { at = -Infinity, ...last } = node?.opened ?? { guard: undefined, user: undefined };
    const isEcho = op.now - at < 2 * op.input.timings.guardPollMs && last.guard === guard && last.user === user;
    if (!node || isEcho) return [];
    node.opened = { at: op.now, guard, user: user ?? last.user };
    return [node];
  });
  if (news.length === 0) return;
  setStatus(op, op.reason);
  if (op.now < nextOpeningReportAt(op)) return;
  op.openingReports = { count: op.openingReports.count + 1, lastAt: op.now };
  const values = {
    nodes: someOf(
      news.map(({ id }) => id),
      50,
    ),
  };
  addToAudit(op, {
    caller: { name: 'mnme', verified: true },
    action: 'opened',
    values,
    reason: describeOpenings(news, 5),
  });
}
