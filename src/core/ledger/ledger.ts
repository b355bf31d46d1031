import { bySeniority, bytesOf, TRAY, isRetiredNode, type Claim, type Sender } from './claim.js';
import { groupsOf, recountInGroups, type Groups } from './groups.js';
import type { Pause, Policy, QueueWait, TrayCount } from './messages.js';

/** Claims may fill this much. The rest of Temporal's 2 MiB is for repairs, the count of trays and unsent replies. */
export const CAPACITY_BYTES = 1_400_000;

/**
 * So many operations may be between their grant and their first look at the guards. Thousands let go at once, as by a
 * resume, would stall the work that already holds nodes.
 */
const STARTING_MAX = 32;

const ENDED_KEPT = 500;

/** What a ledger stores, apart from its claims. */
export interface LedgerSettings {
  /** See `NEWEST_RULES`. */
  rules: number;
  policy: Policy;
  capacityBytes: number;
  startingMax: number;
  pause?: Pause;
  /** A new ledger grants nothing until it has heard from every open operation. */
  rebuilding: boolean;
  failuresInARow: number;
  trayCount?: TrayCount;
  /** The oldest claim turned away for lack of room. Room is kept for it, so that small ones cannot starve it. */
  turnedAway?: { id: string; since: number; bytes: number; until: number };
}

/** The settings, and indexes by node, so that a decision costs the same however long the queue is. */
export interface Ledger extends LedgerSettings {
  claims: Map<string, Claim>;
  /** The last message of recently ended claims, so that a late one cannot bring them back. */
  ended: Map<string, number>;
  bytes: number;
  holders: Map<string, Claim[]>;
  /** Waiting claims that block younger ones, oldest first. */
  queues: Map<string, Claim[]>;
  /** Waiting claims that block nobody, by what they wait for: an operation's id, `budget` or `start`. */
  parked: Map<string, Set<Claim>>;
  /** Claims that lack only budget, oldest first. */
  budgetLine: Claim[];
  /** Claims that lack only a slot among those that are starting, oldest first. */
  startLine: Claim[];
  starting: number;
  waits: Map<Claim, QueueWait>;
  /** Waiting repairs. There are few, and any holder's end may leave one with nothing to do. */
  repairs: Set<Claim>;
  /** Waiting claims of those two ranks. */
  low: Set<Claim>;
  overdue: Set<Claim>;
  down: Set<string>;
  /** Trays that are reserved, held or down. */
  out: Set<string>;
  /** Those of them that no running operation will bring back. */
  stuck: Set<string>;
  groups: Groups;
  /** Claims that lack a group's budget, oldest first, by group. */
  groupLines: Map<string, Claim[]>;
  /** By the id of the claim whose drain they share. */
  riders: Map<string, Set<Claim>>;
  /** The ids of claims whose riders have changed, and of recalled claims that have not been told. */
  hostsToReview: Set<string>;
  recallsToSend: Set<string>;
  /** Claims to be judged again before this decision is over. */
  toReview: Set<Claim>;
  /** No start time or expiry comes before this. */
  nextDueAt: number;
}

export function emptyLedger(settings: LedgerSettings): Ledger {
  return {
    ...settings,
    claims: new Map(),
    ended: new Map(),
    bytes: 0,
    holders: new Map(),
    queues: new Map(),
    parked: new Map(),
    budgetLine: [],
    startLine: [],
    starting: 0,
    waits: new Map(),
    repairs: new Set(),
    low: new Set(),
    overdue: new Set(),
    down: new Set(),
    out: new Set(),
    stuck: new Set(),
    groups: { ofTray: new Map(), counted: new Map(), counts: new Map() },
    groupLines: new Map(),
    riders: new Map(),
    hostsToReview: new Set(),
    recallsToSend: new Set(),
    toReview: new Set(),
    nextDueAt: Infinity,
  };
}

/** A claim is never changed while it is in the indexes: take it out with `removeClaim`, and add it again. */
export function addClaim(ledger: Ledger, claim: Claim): void {
  ledger.claims.set(claim.id, claim);
  ledger.bytes += bytesOf(claim);
  if (claim.ridesOn) addRider(ledger, claim, claim.ridesOn);
  if (claim.recalledBy) ledger.recallsToSend.add(claim.id);
  if (claim.standing === 'waiting') {
    if (claim.priority === 'low') ledger.low.add(claim);
    if (claim.isOverdue) ledger.overdue.add(claim);
    return void ledger.toReview.add(claim);
  }

  if (claim.starting) ledger.starting++;
  for (const [key, flags] of claim.nodes) {
    ledger.holders.set(key, [...(ledger.holders.get(key) ?? []), claim]);
    if (flags & TRAY) recountTray(ledger, key);
    // Those who queue for a held node must step aside.
    if (claim.standing === 'held') markForReview(ledger, ledger.queues.get(key));
  }
}

export function removeClaim(ledger: Ledger, claim: Claim): void {
  ledger.claims.delete(claim.id);
  ledger.bytes -= bytesOf(claim);
  removeRider(ledger, claim);
  if (ledger.riders.has(claim.id)) ledger.hostsToReview.add(claim.id);
  if (claim.standing === 'waiting') {
    for (const index of [ledger.toReview, ledger.low, ledger.overdue]) index.delete(claim);
    return setWait(ledger, claim, undefined);
  }

  if (claim.starting) ledger.starting--;
  for (const [key, flags] of claim.nodes) {
    const others = ledger.holders.get(key)?.filter((holder) => holder !== claim) ?? [];
    if (others.length > 0) ledger.holders.set(key, others);
    else ledger.holders.delete(key);
    if (flags & TRAY) recountTray(ledger, key);
    markForReview(ledger, ledger.queues.get(key)?.slice(0, 1));
    for (const { id } of others) if (ledger.riders.has(id)) ledger.hostsToReview.add(id);
  }
  markForReview(ledger, ledger.parked.get(claim.id));
  markForReview(ledger, ledger.repairs);
}

export function addRider(ledger: Ledger, claim: Claim, host: string): void {
  claim.ridesOn = host;
  ledger.riders.set(host, (ledger.riders.get(host) ?? new Set<Claim>()).add(claim));
  ledger.hostsToReview.add(host);
}

export function removeRider({ riders, hostsToReview }: Ledger, claim: Claim): void {
  if (!claim.ridesOn) return;
  riders.get(claim.ridesOn)?.delete(claim);
  if (riders.get(claim.ridesOn)?.size === 0) riders.delete(claim.ridesOn);
  hostsToReview.add(claim.ridesOn);
}

export function rememberEnded({ ended }: Ledger, { id, seq }: Sender): void {
  ended.delete(id);
  ended.set(id, seq);
  const [oldest] = ended.keys();
  if (ended.size > ENDED_KEPT && oldest !== undefined) ended.delete(oldest);
}

/** Files a waiting claim under what it waits for, and marks for review whoever was behind it if it has left a queue. */
export function setWait(ledger: Ledger, claim: Claim, wait: QueueWait | undefined): void {
  const old = ledger.waits.get(claim);
  if (wait) ledger.waits.set(claim, wait);
  else ledger.waits.delete(claim);
  if (wait && claim.repairs) ledger.repairs.add(claim);
  else ledger.repairs.delete(claim);

  const [oldLot, lot] = [parkingLot(old), parkingLot(wait)];
  if (oldLot !== undefined) {
    ledger.parked.get(oldLot)?.delete(claim);
    if (ledger.parked.get(oldLot)?.size === 0) ledger.parked.delete(oldLot);
  }
  if (lot !== undefined) ledger.parked.set(lot, (ledger.parked.get(lot) ?? new Set<Claim>()).add(claim));

  const queued = wait !== undefined && lot === undefined;
  if (queued !== (old !== undefined && oldLot === undefined)) {
    for (const key of claim.nodes.keys()) joinOrLeaveAmong(ledger, ledger.queues, key, claim, queued);
  }
  const [oldLines, lines] = [groupLinesOf(claim, old), groupLinesOf(claim, wait)];
  for (const group of new Set([...oldLines, ...lines])) {
    if (oldLines.includes(group) !== lines.includes(group))
      joinOrLeaveAmong(ledger, ledger.groupLines, group, claim, lines.includes(group));
  }
  if (inBudgetLine(wait) !== inBudgetLine(old)) joinOrLeave(ledger, ledger.budgetLine, claim, inBudgetLine(wait));
  if ((wait?.for === 'slot') !== (old?.for === 'slot'))
    joinOrLeave(ledger, ledger.startLine, claim, wait?.for === 'slot');
}

/** A claim that blocks nobody is filed under this. Any other stands in the queue of each of its nodes. */
export function parkingLot(wait: QueueWait | undefined): string | undefined {
  if (wait?.for === 'held') return wait.on;
  return wait?.for === 'start' || (wait?.for === 'budget' && wait.stuck) ? wait.for : undefined;
}

function inBudgetLine(wait: QueueWait | undefined): boolean {
  return wait?.for === 'budget' && !wait.stuck && !wait.group;
}

/** A claim that is short of a group's budget blocks in every group that it touches. One that is behind it does not. */
function groupLinesOf(claim: Claim, wait: QueueWait | undefined): string[] {
  if (wait?.for !== 'budget' || wait.stuck || !wait.group) return [];
  return wait.out === undefined ? [wait.group] : groupsOf(claim);
}

function joinOrLeaveAmong(
  ledger: Ledger,
  lines: Map<string, Claim[]>,
  key: string,
  claim: Claim,
  joining: boolean,
): void {
  const line = lines.get(key) ?? [];
  joinOrLeave(ledger, line, claim, joining);
  if (line.length > 0) lines.set(key, line);
  else lines.delete(key);
}

function joinOrLeave(ledger: Ledger, line: Claim[], claim: Claim, joining: boolean): void {
  const at = placeInLine(line, claim);
  markForReview(ledger, joining ? line.slice(at, at + 1) : line.slice(at + 1, at + 2));
  if (joining) line.splice(at, 0, claim);
  else if (at === 0) line.shift();
  else line.splice(at, 1);
}

/** How many in the line are older than this claim. */
export function placeInLine(line: readonly Claim[], claim: Claim): number {
  let [low, high] = [0, line.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (bySeniority(line[middle] ?? claim, claim) < 0) low = middle + 1;
    else high = middle;
  }
  return low;
}

export function recountTray(ledger: Ledger, tray: string): void {
  const holders = (ledger.holders.get(tray) ?? []).filter(({ nodes }) => !isRetiredNode(nodes.get(tray) ?? 0));
  const down = ledger.down.has(tray);
  if (down || holders.length > 0) ledger.out.add(tray);
  else ledger.out.delete(tray);

  // A tray that a running operation reboots looks down, and is not stuck.
  if (holders.length > 0 ? holders.some(({ standing }) => standing === 'held') : down) ledger.stuck.add(tray);
  else if (ledger.stuck.delete(tray)) markForReview(ledger, ledger.parked.get('budget'));

  const standing = ledger.stuck.has(tray) ? 'stuck' : ledger.out.has(tray) ? 'out' : 'serving';
  for (const group of recountInGroups(ledger.groups, tray, holders, standing))
    markForReview(ledger, ledger.groupLines.get(group)?.slice(0, 1));
}

export function markForReview(ledger: Ledger, claims: Iterable<Claim> = []): void {
  for (const claim of claims) if (claim.standing === 'waiting') ledger.toReview.add(claim);
}

/** It grants nothing until it has been rebuilt from the open operations. */
export function newLedger(policy: Policy, rules: number, capacityBytes: number = CAPACITY_BYTES): Ledger {
  return emptyLedger({ rules, policy, capacityBytes, startingMax: STARTING_MAX, rebuilding: true, failuresInARow: 0 });
}
