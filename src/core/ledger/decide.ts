import { bySeniority, unpack, type Claim } from './claim.js';
import { hear } from './hear.js';
import { judgeClaim } from './judge.js';
import { enter, recount, remember, setWait, stir, strike, type Ledger } from './ledger.js';
import { notice, type LedgerEvent, type Notice, type Survey } from './messages.js';

/**
 * Applies one event to the ledger, and returns what to tell whom. The outcome depends on nothing but the arguments.
 * The ledger is changed in place, since a copy would cost as much as the queue is long.
 */
export function decide(ledger: Ledger, event: LedgerEvent, now: number): Notice[] {
  if (now >= ledger.alarmAt) ring(ledger, now);
  return [...apply(ledger, event, now), ...settle(ledger, now)];
}

function apply(ledger: Ledger, event: LedgerEvent, now: number): Notice[] {
  switch (event.kind) {
    case 'want':
    case 'hold':
    case 'end':
    case 'adopt':
      return hear(ledger, event, now);
    case 'gone': {
      // A holder that died may have left marks and running jobs. Its claim stays, for its recovery to adopt.
      const claim = ledger.claims.get(event.id);
      if (claim?.run === event.run && (event.clean || claim.standing === 'waiting')) strike(ledger, claim);
      return [];
    }
    case 'was-reset': {
      const claim = ledger.claims.get(event.id);
      return claim?.run === event.run ? [notice(claim, { kind: 'superseded' })] : [];
    }
    case 'bounced': {
      // An operation that never heard of its grant has done nothing with it.
      const { to, seq, answer } = event.notice;
      const claim = ledger.claims.get(to);
      if (claim?.seq === seq && (answer.kind === 'granted' || claim.standing === 'waiting')) strike(ledger, claim);
      return [];
    }
    case 'tick':
      return [];
    case 'survey':
      if (JSON.stringify(event.survey) === JSON.stringify(ledger.survey)) return [];
      takeSurvey(ledger, event.survey);
      break;
    case 'pause':
      ledger.pause = event.pause;
      break;
    case 'resume':
      ledger.pause = undefined;
      ledger.failuresInARow = 0;
      break;
    case 'configure':
      ledger.policy = event.policy;
      break;
    case 'rebuilt':
      ledger.rebuilding = false;
      // Nobody was told why it waits, so no wait may pass for one that is already known.
      for (const claim of [...ledger.waits.keys()]) setWait(ledger, claim, { for: 'rebuild' });
      ledger.pause = event.pause ?? ledger.pause;
      break;
  }
  stir(ledger, ledger.claims.values());
  return [];
}

export function takeSurvey(ledger: Ledger, survey: Survey | undefined): void {
  const before = ledger.down;
  ledger.survey = survey;
  ledger.down = new Set(unpack(survey?.down ?? '').keys());
  for (const tray of [...before, ...ledger.down]) recount(ledger, tray);
}

function ring(ledger: Ledger, now: number): void {
  ledger.alarmAt = Infinity;
  for (const [claim, wait] of ledger.waits) {
    const due = dueAt(claim, wait.for === 'start');
    if (due <= now) stir(ledger, [claim]);
    else ledger.alarmAt = Math.min(ledger.alarmAt, due);
  }
}

function dueAt({ startAt = Infinity, expireAt = Infinity }: Claim, waitsForStart: boolean): number {
  return Math.min(waitsForStart ? startAt : Infinity, expireAt);
}

/** Judges the stirred claims, oldest first, until nothing more can move. */
export function settle(ledger: Ledger, now: number): Notice[] {
  const notices: Notice[] = [];
  stir(ledger, [...ledger.budgetLine.slice(0, 1), ...ledger.startLine.slice(0, 1)]);
  let batch: Claim[] = [];
  while (ledger.stirred.size + batch.length > 0) {
    // A claim stirred on the way may be older than the rest of the batch, and must not be overtaken by them.
    for (const claim of ledger.stirred) batch.push(claim);
    if (ledger.stirred.size > 0) batch = batch.sort((a, b) => bySeniority(b, a));
    ledger.stirred.clear();
    const claim = batch.pop();
    if (!claim || ledger.claims.get(claim.id) !== claim) continue;

    const verdict = judgeClaim(ledger, claim, now);
    if (verdict.kind === 'waiting') {
      ledger.alarmAt = Math.min(ledger.alarmAt, dueAt(claim, verdict.wait.for === 'start'));
      if (JSON.stringify(verdict.wait) === JSON.stringify(ledger.waits.get(claim))) continue;
      setWait(ledger, claim, verdict.wait);
    } else {
      strike(ledger, claim);
      if (verdict.kind === 'granted') enter(ledger, { ...claim, standing: 'running', starting: true });
      else remember(ledger, claim);
    }
    notices.push(notice(claim, verdict));
  }
  return notices;
}
