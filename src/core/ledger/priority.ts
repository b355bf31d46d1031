// Who may pass whom in the queue. A claim's rank is in `rankOf`; this raises it where a promise needs that.
import { DAY } from '../time.js';
import { RANK, rankOf, traysOf, updates, type Claim } from './claim.js';
import { groupsOf } from './groups.js';
import { addClaim, removeClaim, type Ledger } from './ledger.js';

const PASSABLE_FOR_MS = DAY;

export function overdueAt({ passedAt, isOverdue }: Claim): number {
  return passedAt === undefined || isOverdue ? Infinity : passedAt + PASSABLE_FOR_MS;
}

/** Starts the clock of every older claim that this one, which is being granted, has passed. */
export function notePassing(ledger: Ledger, claim: Claim, now: number): void {
  if (claim.repairs) return;
  const budgetLines = traysOf(claim).length > 0 ? [ledger.budgetLine, ledger.startLine] : [ledger.startLine];
  const lines = [
    ...[...claim.nodes.keys()].map((key) => ledger.queues.get(key)),
    ...groupsOf(claim).map((group) => ledger.groupLines.get(group)),
    ...budgetLines,
  ];
  for (const other of lines.flatMap((line) => olderOfLowerRank(line, claim))) {
    other.passedAt ??= now;
    ledger.nextDueAt = Math.min(ledger.nextDueAt, overdueAt(other));
  }
}

export function makeOverdue(ledger: Ledger, claim: Claim): void {
  removeClaim(ledger, claim);
  addInOrder(ledger, { ...claim, isOverdue: true });
}

/** Only urgent work may pass an older request for the same node. So any other takes such requests along, to its rank. */
export function addInOrder(ledger: Ledger, arrival: Claim): void {
  // A claim that queues again in its old place may find younger ones there.
  const younger = rivalsOf(arrival, arrival.priority === 'low' ? ledger.claims.values() : ledger.overdue).filter(
    ({ since }) => since > arrival.since,
  );
  const claim = younger.reduce(raisedTo, arrival);
  addClaim(ledger, claim);
  const rank = rankOf(claim);
  const mayBePassed = rank === RANK.overdue ? ledger.claims.values() : rank === RANK.normal ? ledger.low : [];
  for (const older of rivalsOf(claim, mayBePassed)) {
    if (older.since >= claim.since || rankOf(older) <= rank || ledger.claims.get(older.id) !== older) continue;
    removeClaim(ledger, older);
    addInOrder(ledger, raisedTo(older, claim));
  }
}

function raisedTo(older: Claim, younger: Claim): Claim {
  if (younger.isOverdue) return { ...older, isOverdue: true };
  return rankOf(younger) === RANK.normal && older.priority === 'low' ? { ...older, priority: undefined } : older;
}

/** Those that wait to update a node that this claim will update too. */
function rivalsOf(claim: Claim, others: Iterable<Claim>): Claim[] {
  const targets = [...claim.nodes.keys()].filter((key) => updates(claim, key));
  return [...others].filter(
    (other) => other.standing === 'waiting' && targets.some((key) => other.nodes.has(key) && updates(other, key)),
  );
}

/** Lower ranks stand at the end of a line, so where there are none this costs nothing. */
function olderOfLowerRank(line: readonly Claim[] = [], claim: Claim): Claim[] {
  const from = line.findLastIndex((other) => rankOf(other) <= rankOf(claim)) + 1;
  return line.slice(from).filter(({ since }) => since < claim.since);
}
