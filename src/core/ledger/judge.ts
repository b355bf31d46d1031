import { isAlias } from '../site/aliases.js';
import { judgeBudgets } from './budgets.js';
import { bySeniority, CUTTING, FLASHING, traysOf, UNKNOWN, isRetiredNode, type Claim } from './claim.js';
import { placeInLine, type Ledger } from './ledger.js';
import type { Answer, QueueWait, Verdict } from './messages.js';
import { recallAnswer } from './recall.js';
import { judgeRide } from './shared-drain.js';

const GRANTED: Verdict = { kind: 'granted' };
const waiting = (wait: QueueWait): Verdict => ({ kind: 'waiting', wait });

/** May this claim have its nodes now? It changes nothing, so a plan asks the same question. */
export function judgeClaim(ledger: Ledger, claim: Claim, now: number): Verdict {
  if (now >= (claim.expireAt ?? Infinity)) return { kind: 'denied', why: 'expired' };
  if (now < (claim.startAt ?? 0)) return waiting({ for: 'start', at: claim.startAt ?? 0 });
  if (isPausedFor(ledger, claim.repairs !== undefined)) {
    return waiting(ledger.pause ? { for: 'resume', cause: ledger.pause.cause } : { for: 'rebuild' });
  }
  if (claim.repairs && claim.repairs.every((id) => (ledger.claims.get(id)?.standing ?? 'waiting') === 'waiting')) {
    return { kind: 'denied', why: 'nothing-to-repair' };
  }
  if (claim.skipExclusion) return GRANTED;

  const ride = judgeRide(ledger, claim);
  if (ride?.kind === 'waiting') return ride;
  if (!ride) {
    const conflict = conflictOf(ledger, claim);
    if (conflict) return waiting(conflict);
  }
  // The held trays are out already, so a repair needs budget only for the others.
  if (claim.repairs) return ledger.rules < 3 || addsNoTray(ledger, claim) ? GRANTED : judgeBudgets(ledger, claim);
  const verdict = ride ?? judgeBudgets(ledger, claim);
  return verdict.kind === 'granted' && !hasSlot(ledger, claim) ? waiting({ for: 'slot' }) : verdict;
}

function addsNoTray({ holders }: Ledger, claim: Claim): boolean {
  return traysOf(claim).every((tray) => holders.has(tray));
}

function hasSlot({ starting, startingMax, startLine }: Ledger, claim: Claim): boolean {
  return claim.priority === 'urgent' || (starting < startingMax && placeInLine(startLine, claim) === 0);
}

/** Mending what threw the breaker must stay possible while it is thrown. */
export function isPausedFor({ pause, rebuilding }: Pick<Ledger, 'pause' | 'rebuilding'>, mending: boolean): boolean {
  return rebuilding || (pause !== undefined && !(mending && pause.cause === 'breaker'));
}

function conflictOf(ledger: Ledger, claim: Claim): QueueWait | undefined {
  let holder: QueueWait | undefined;
  let older: { claim: Claim; node: string } | undefined;
  for (const node of claim.nodes.keys()) {
    for (const { id, standing, recalledBy, nodes } of ledger.holders.get(node) ?? []) {
      // Work that was accepted before a tray was retired leaves the tray out when it looks again, at the grant.
      if (recalledBy === claim.id || isRetiredNode(nodes.get(node) ?? 0)) continue;
      if (standing === 'running') holder ??= { for: 'holder', on: id, node };
      else if (!claim.repairs?.includes(id)) return { for: 'held', on: id, node };
    }
    const queue = ledger.queues.get(node) ?? [];
    const ahead = queue[placeInLine(queue, claim) - 1];
    if (ahead && (!older || bySeniority(ahead, older.claim) > 0)) older = { claim: ahead, node };
  }
  // Naming the claim just ahead, not the one at the front, keeps a long queue from being told of every grant.
  return older ? { for: 'turn', on: older.claim.id, node: older.node } : holder;
}

/** One that it does not reinstate. */
export function namesRetiredTray({ holders }: Ledger, claim: Claim): boolean {
  const isAway = (key: string): boolean | undefined =>
    holders.get(key)?.some(({ id, nodes }) => isRetiredNode(nodes.get(key) ?? 0) && !claim.repairs?.includes(id));
  return [...claim.nodes.keys()].some((key) => !isAlias(key) && isAway(key));
}

/** May this holder do the work that its flags describe? */
export function judgeHardwareWork(ledger: Ledger, claim: Claim, touch: 'first' | 'retry' | 'next'): Answer {
  const mending = touch === 'retry' || claim.repairs !== undefined;
  if (claim.recalledBy) return recallAnswer(claim);
  if (touch !== 'next' && isPausedFor(ledger, mending)) return { kind: 'paused' };
  if (ledger.rebuilding) return { kind: 'busy' };

  for (const [key, mine] of claim.nodes) {
    for (const other of ledger.holders.get(key) ?? []) {
      if (touch === 'retry' && other.repairs?.includes(claim.id)) return { kind: 'lent', to: other.id };
      // What a repair takes over becomes its own business.
      if (other.standing === 'held' && claim.repairs?.includes(other.id)) continue;
      const theirs = other.nodes.get(key) ?? 0;
      // RMS would cut power in the middle of a flash.
      const clash =
        (mine & CUTTING && theirs & (FLASHING | UNKNOWN | CUTTING)) || (mine & FLASHING && theirs & CUTTING);
      if (clash) return { kind: 'busy', on: other.id };
    }
  }
  return { kind: 'go' };
}
