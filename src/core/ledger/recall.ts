// Taking nodes back from work that is only booked or draining: for urgent work, or for a pause that gives back.
import { allowancesFor, excessOver, type Allowance } from './budgets.js';
import { bySeniority, traysOf, type Claim } from './claim.js';
import { markForReview, parkingLot, placeInLine, type Ledger } from './ledger.js';
import { replyTo, type Answer, type Reply, type QueueWait } from './messages.js';
import { overdueAt } from './priority.js';

const PAUSE = 'pause';

/** Recalls what stands in an urgent claim's way, if that would let it start. Returns whether it recalled any. */
export function makeWayFor(ledger: Ledger, urgent: Claim, wait: QueueWait, now: number): boolean {
  const mayGo = (other: Claim): boolean =>
    isOnlyDraining(other) && other.priority !== 'urgent' && !other.isOverdue && now < overdueAt(other);
  const inTheWay =
    wait.for === 'holder'
      ? onItsNodes(ledger, urgent, mayGo)
      : wait.for === 'budget' && !wait.stuck
        ? inItsBudget(ledger, urgent, wait.group, mayGo)
        : [];
  if (inTheWay.length === 0 || isKeptOutForGood(ledger, urgent)) return false;
  for (const claim of inTheWay) recall(ledger, claim, urgent.id);
  return true;
}

/** Held and down trays alone leave it too little budget. It would step aside, and what it recalled would come back. */
function isKeptOutForGood(ledger: Ledger, urgent: Claim): boolean {
  const budgets = ledger.trayCount && ledger.policy.hasBudget ? allowancesFor(ledger, ledger.trayCount, urgent) : [];
  const lasting = ({ out, stuck }: Allowance): Set<string> =>
    new Set([...out].filter((tray) => stuck.has(tray) || ledger.down.has(tray)));
  return budgets.some((budget) => budget.trays.length > 0 && excessOver(budget, lasting(budget)) > 0);
}

export function recallForPause(ledger: Ledger): void {
  for (const claim of ledger.claims.values()) if (isOnlyDraining(claim)) recall(ledger, claim, PAUSE);
}

function isOnlyDraining({ standing, shares, touched, recalledBy }: Claim): boolean {
  return standing === 'running' && Boolean(shares) && !touched && !recalledBy;
}

function recall(ledger: Ledger, claim: Claim, by: string): void {
  claim.recalledBy = by;
  ledger.recallsToSend.add(claim.id);
}

function onItsNodes(ledger: Ledger, urgent: Claim, mayGo: (claim: Claim) => boolean): Claim[] {
  const holders = new Set([...urgent.nodes.keys()].flatMap((key) => ledger.holders.get(key) ?? []));
  const left = [...holders].filter(({ recalledBy }) => recalledBy !== urgent.id);
  return left.every(mayGo) ? left : [];
}

/** The fewest of the least senior that make room, beside those that are leaving already. */
function inItsBudget(
  ledger: Ledger,
  urgent: Claim,
  group: string | undefined,
  mayGo: (claim: Claim) => boolean,
): Claim[] {
  const budget = ledger.trayCount && allowancesFor(ledger, ledger.trayCount, urgent).find((one) => one.group === group);
  if (!budget || placeInLine(budget.line, urgent) > 0) return [];
  const freedBy = (claim: Claim): number =>
    traysOf(claim).filter((tray) => budget.out.has(tray) && !urgent.nodes.has(tray) && !ledger.down.has(tray)).length;
  const holders = [...ledger.claims.values()].filter(({ standing }) => standing === 'running');
  let excess = holders.reduce(
    (left, claim) => left - (claim.recalledBy ? freedBy(claim) : 0),
    excessOver(budget, budget.out),
  );
  const chosen: Claim[] = [];
  for (const claim of holders.filter(mayGo).sort(bySeniority).reverse()) {
    if (excess <= 0 || freedBy(claim) === 0) continue;
    excess -= freedBy(claim);
    chosen.push(claim);
  }
  return excess <= 0 ? chosen : [];
}

/**
 * A recalled claim is told only once the urgent one has placed its own marks, so that no job gets in between them. If
 * the urgent one has left or stepped aside by then, as for a sick node, the recall is off.
 */
export function sendRecalls(ledger: Ledger, now: number): Reply[] {
  return [...ledger.recallsToSend].flatMap((id) => {
    const claim = ledger.claims.get(id);
    const caller = ledger.claims.get(claim?.recalledBy ?? '');
    const urgent = caller && parkingLot(ledger.waits.get(caller)) === undefined ? caller : undefined;
    if (urgent?.starting) return [];
    ledger.recallsToSend.delete(id);
    if (!claim?.recalledBy) return [];
    if (urgent) claim.passedAt ??= now;
    if (urgent ?? (claim.recalledBy === PAUSE && ledger.pause)) return [replyTo(claim, recallAnswer(claim))];
    delete claim.recalledBy;
    for (const key of claim.nodes.keys()) markForReview(ledger, ledger.queues.get(key)?.slice(0, 1));
    return [];
  });
}

export function recallAnswer({ recalledBy, passedAt }: Claim): Answer {
  return { kind: 'recalled', by: recalledBy === PAUSE ? undefined : recalledBy, passedAt };
}
