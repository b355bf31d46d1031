import { bySeniority, unpack, type Claim } from './claim.js';
import { groupsByTray } from './groups.js';
import { handleMessage } from './handle-message.js';
import { namesRetiredTray, judgeClaim } from './judge.js';
import { addClaim, markForReview, recountTray, rememberEnded, removeClaim, setWait, type Ledger } from './ledger.js';
import { replyTo, type LedgerEvent, type Reply, type TrayCount, type Verdict } from './messages.js';
import { makeOverdue, notePassing, overdueAt } from './priority.js';
import { makeWayFor, recallForPause, sendRecalls } from './recall.js';
import { budgetDigestOf } from './rules.js';
import { endRideUnlessDue, lendingReply, markRiders } from './shared-drain.js';

/**
 * Applies one event to the ledger, and returns what to tell whom. The outcome depends on nothing but the arguments.
 * The ledger is changed in place, since a copy would cost as much as the queue is long.
 */
export function decide(ledger: Ledger, event: LedgerEvent, now: number): Reply[] {
  if (now >= ledger.nextDueAt) markDueClaims(ledger, now);
  const lender = event.kind === 'hold' && event.lends ? event.id : undefined;
  return [...apply(ledger, event, now), ...settle(ledger, now, lender)];
}

/** Follows a change through to all that it affects. `lender` has just asked which of its nodes are needed. */
export function settle(ledger: Ledger, now: number, lender?: string): Reply[] {
  let replies: Reply[] = [];
  const hosts = new Set<string>();
  do {
    for (const host of markRiders(ledger)) hosts.add(host);
    replies = replies.concat(reviewClaims(ledger, now), sendRecalls(ledger, now));
  } while (ledger.hostsToReview.size + ledger.toReview.size > 0);
  const lending = [...hosts].flatMap((host) => lendingReply(ledger, host, host === lender));
  return [...replies, ...lending];
}

function apply(ledger: Ledger, event: LedgerEvent, now: number): Reply[] {
  switch (event.kind) {
    case 'want':
    case 'hold':
    case 'end':
    case 'adopt':
      return handleMessage(ledger, event, now);
    case 'gone': {
      // A holder that died may have left marks and running jobs. Its claim stays, for its recovery to adopt.
      const claim = ledger.claims.get(event.id);
      if (claim?.run === event.run && (event.clean || claim.standing === 'waiting')) removeClaim(ledger, claim);
      return [];
    }
    case 'was-reset': {
      const claim = ledger.claims.get(event.id);
      return claim?.run === event.run ? [replyTo(claim, { kind: 'superseded' })] : [];
    }
    case 'bounced': {
      // An operation that never heard of its grant has done nothing with it.
      const { to, seq, answer } = event.reply;
      const claim = ledger.claims.get(to);
      if (claim?.seq === seq && (answer.kind === 'granted' || claim.standing === 'waiting')) removeClaim(ledger, claim);
      return [];
    }
    case 'tick':
      return [];
    case 'counted':
      if (JSON.stringify(event.trayCount) === JSON.stringify(ledger.trayCount)) return [];
      setTrayCount(ledger, event.trayCount);
      break;
    case 'pause':
      ledger.pause = event.pause;
      if (event.pause.givesBack) recallForPause(ledger);
      break;
    case 'resume':
      ledger.pause = undefined;
      ledger.failuresInARow = 0;
      break;
    case 'configure': {
      const before = budgetDigestOf(ledger);
      ledger.policy = event.policy;
      if (budgetDigestOf(ledger) !== before) setTrayCount(ledger, undefined);
      break;
    }
    case 'rebuilt':
      ledger.rebuilding = false;
      // Nobody was told why it waits, so no wait may pass for one that is already known.
      for (const claim of [...ledger.waits.keys()]) setWait(ledger, claim, { for: 'rebuild' });
      ledger.pause = event.pause ?? ledger.pause;
      break;
  }
  markForReview(ledger, ledger.claims.values());
  return [];
}

export function setTrayCount(ledger: Ledger, trayCount: TrayCount | undefined): void {
  const before = [...ledger.down, ...ledger.groups.counted.keys()];
  ledger.trayCount = trayCount;
  ledger.down = new Set(unpack(trayCount?.down ?? '').keys());
  ledger.groups.counted = groupsByTray(trayCount?.groups);
  for (const tray of [...before, ...ledger.down, ...ledger.groups.counted.keys()]) recountTray(ledger, tray);
}

function markDueClaims(ledger: Ledger, now: number): void {
  ledger.nextDueAt = Infinity;
  for (const [claim, wait] of ledger.waits) {
    const due = dueAt(claim, wait.for === 'start');
    if (due <= now) markForReview(ledger, [claim]);
    else ledger.nextDueAt = Math.min(ledger.nextDueAt, due);
  }
}

function dueAt(claim: Claim, waitsForStart: boolean): number {
  const { startAt = Infinity, expireAt = Infinity } = claim;
  return Math.min(waitsForStart ? startAt : Infinity, expireAt, overdueAt(claim));
}

/** Judges the claims that are marked for review, oldest first, until nothing more can move. */
function reviewClaims(ledger: Ledger, now: number): Reply[] {
  const replies: Reply[] = [];
  markForReview(ledger, [...ledger.budgetLine.slice(0, 1), ...ledger.startLine.slice(0, 1)]);
  let batch: Claim[] = [];
  while (ledger.toReview.size + batch.length > 0) {
    // A claim marked on the way may be older than the rest of the batch, and must not be overtaken by them.
    for (const claim of ledger.toReview) batch.push(claim);
    if (ledger.toReview.size > 0) batch = batch.sort((a, b) => bySeniority(b, a));
    ledger.toReview.clear();
    const claim = batch.pop();
    if (!claim || ledger.claims.get(claim.id) !== claim) continue;

    if (now >= overdueAt(claim)) {
      makeOverdue(ledger, claim);
      continue;
    }
    const verdict = judgeMakingWay(ledger, claim, now);
    endRideUnlessDue(ledger, claim, verdict);
    if (verdict.kind === 'waiting') {
      ledger.nextDueAt = Math.min(ledger.nextDueAt, dueAt(claim, verdict.wait.for === 'start'));
      if (JSON.stringify(verdict.wait) === JSON.stringify(ledger.waits.get(claim))) continue;
      setWait(ledger, claim, verdict.wait);
    } else {
      if (verdict.kind === 'granted') notePassing(ledger, claim, now);
      removeClaim(ledger, claim);
      if (verdict.kind === 'granted') addClaim(ledger, { ...claim, standing: 'running', starting: true });
      else rememberEnded(ledger, claim);
    }
    const hasRetired = verdict.kind === 'granted' && namesRetiredTray(ledger, claim);
    replies.push(replyTo(claim, hasRetired ? { ...verdict, hasRetired } : verdict));
  }
  return replies;
}

function judgeMakingWay(ledger: Ledger, claim: Claim, now: number): Verdict {
  for (;;) {
    const verdict = judgeClaim(ledger, claim, now);
    if (claim.priority !== 'urgent' || verdict.kind !== 'waiting' || !makeWayFor(ledger, claim, verdict.wait, now))
      return verdict;
  }
}
