// What each message from an operation does to the ledger.
import { bytesOf, CUTTING, FLASHING, pack, UNKNOWN, unpack, type Claim, type NodeSet, type Sender } from './claim.js';
import { judgeHardwareWork } from './judge.js';
import { addClaim, markForReview, rememberEnded, removeClaim, type Ledger } from './ledger.js';
import { replyTo, type Message, type Reply, type Round } from './messages.js';
import { addInOrder } from './priority.js';
import { termsUnder } from './rules.js';
import { startLending, takeRiders } from './shared-drain.js';

const REPAIR_HEADROOM_BYTES = 100_000;
/** An operation that was turned away asks again well within this. */
const ROOM_KEPT_MS = 15 * 60_000;

export function handleMessage(ledger: Ledger, message: Message, now: number): Reply[] {
  const known = ledger.claims.get(message.id);
  if (message.kind === 'adopt') return [adopt(ledger, message, known)];
  if (message.reset || (known && known.run !== message.run)) return [replyTo(message, { kind: 'superseded' })];
  if (message.seq <= (known?.seq ?? ledger.ended.get(message.id) ?? 0)) return [];

  if (known) removeClaim(ledger, known);
  if (message.kind === 'want') return want(ledger, message, known, now);
  if (known) countRound(ledger, known, message.round, now);
  if (message.kind === 'hold') return hold(ledger, message, known);
  if (ledger.turnedAway?.id === message.id) ledger.turnedAway = undefined;
  rememberEnded(ledger, message);
  return [];
}

function want(ledger: Ledger, message: Message & { kind: 'want' }, known: Claim | undefined, now: number): Reply[] {
  const terms = termsUnder(ledger.rules, message.terms);
  const claim: Claim = { ...senderOf(message), ...terms, nodes: unpack(message.nodes), standing: 'waiting' };
  if (known?.passedAt !== undefined) claim.passedAt = known.passedAt;
  if (makeRoom(ledger, claim, now)) {
    addInOrder(ledger, claim);
    return [];
  }
  rememberEnded(ledger, message);
  return [replyTo(claim, { kind: 'full', claims: ledger.claims.size })];
}

function makeRoom(ledger: Ledger, claim: Claim, now: number): boolean {
  const bytes = bytesOf(claim);
  const free = ledger.capacityBytes - ledger.bytes;
  // A ledger full of claims on held nodes must still admit the repair that would free them.
  if (claim.repairs) return bytes <= free + REPAIR_HEADROOM_BYTES;
  // Next week's work must not crowd out today's.
  if (now < (claim.startAt ?? 0)) return bytes <= free - ledger.capacityBytes / 2;

  const { turnedAway } = ledger;
  if (turnedAway && turnedAway.id !== claim.id && turnedAway.since <= claim.since && now < turnedAway.until) {
    return bytes + turnedAway.bytes <= free;
  }
  const fits = bytes <= free || ledger.claims.size === 0;
  if (!fits) ledger.turnedAway = { id: claim.id, since: claim.since, bytes, until: now + ROOM_KEPT_MS };
  else if (turnedAway?.id === claim.id) ledger.turnedAway = undefined;
  return fits;
}

function hold(ledger: Ledger, message: Message & { kind: 'hold' }, known: Claim | undefined): Reply[] {
  // A holder's set only shrinks. One that this ledger never granted was granted by its predecessor, and is a fact.
  const granted = known?.standing === 'waiting' ? undefined : known;
  const claim: Claim = {
    ...granted,
    ...senderOf(message),
    ...termsUnder(ledger.rules, message.terms),
    nodes: filter(unpack(message.nodes), (key) => granted?.nodes.has(key) ?? true),
    standing: message.held ? 'held' : 'running',
    touched: message.touched || granted?.touched,
    round: message.round?.number,
    starting: undefined,
    // A hold ends a shared drain. A retry starts another, with what has come to wait meanwhile.
    ...(message.held && { ridesOn: undefined, isLending: undefined }),
  };
  const answer = message.touch && judgeHardwareWork(ledger, claim, message.touch);
  if (answer && answer.kind !== 'go') {
    for (const [key, flags] of claim.nodes) claim.nodes.set(key, flags & ~(FLASHING | CUTTING));
    if (granted) claim.standing = granted.standing;
  }
  addClaim(ledger, claim);
  if (message.lends) startLending(ledger, claim);
  if (answer?.kind !== 'go') return answer ? [replyTo(claim, answer)] : [];
  const hasRiders =
    ((!claim.touched || message.touch === 'retry') && takeRiders(ledger, claim)) || ledger.riders.has(claim.id);
  claim.touched = true;
  if (message.touch === 'first' && claim.repairs) return takeOver(ledger, claim);
  return [replyTo(claim, hasRiders ? { ...answer, hasRiders } : answer)];
}

/**
 * Held nodes move to a repair at its first touch. Until then they are only lent, so a repair that is cancelled, killed
 * or sent back to the queue leaves them exactly as they were.
 */
function takeOver(ledger: Ledger, repair: Claim): Reply[] {
  const replies: Reply[] = [];
  const inherited: NodeSet = new Map();
  for (const id of repair.repairs ?? []) {
    const lender = ledger.claims.get(id);
    if (lender?.standing !== 'held') continue;
    const left = filter(lender.nodes, (key) => !repair.nodes.has(key));
    if (left.size === lender.nodes.size) continue;
    for (const [key, flags] of lender.nodes) if (!left.has(key)) inherited.set(key, flags);
    for (const [key, flags] of inherited) repair.nodes.set(key, (repair.nodes.get(key) ?? 0) | (flags & UNKNOWN));
    const smaller = { ...lender, nodes: left, movedTo: repair.id };
    removeClaim(ledger, lender);
    addClaim(ledger, smaller);
    replies.push(replyTo(smaller, { kind: 'moved' }));
  }
  return [...replies, replyTo(repair, { kind: 'go', inherited: pack(inherited) })];
}

function adopt(ledger: Ledger, message: Message, known: Claim | undefined): Reply {
  if (known) removeClaim(ledger, known);
  ledger.ended.delete(message.id);
  if (!known || known.standing === 'waiting') return replyTo(message, { kind: 'adopted', nodes: '', touched: false });
  const seq = known.run === message.run ? Math.max(known.seq, message.seq) : message.seq;
  const claim = { ...known, ...senderOf(message), seq };
  addClaim(ledger, claim);
  return replyTo(
    { ...claim, seq: message.seq },
    { kind: 'adopted', nodes: pack(known.nodes), touched: known.touched ?? false },
  );
}

function countRound(ledger: Ledger, claim: Claim, round: Round | undefined, now: number): void {
  if (!round || round.number <= (claim.round ?? 0)) return;
  ledger.failuresInARow = round.failed ? ledger.failuresInARow + 1 : 0;
  if (ledger.pause || ledger.failuresInARow < ledger.policy.failuresInARow) return;
  const reason = `${ledger.failuresInARow} operations in a row had a failed or unknown outcome; the last was ${claim.id}`;
  ledger.pause = { cause: 'breaker', by: 'the breaker', reason, at: now };
  markForReview(ledger, ledger.claims.values());
}

function senderOf({ id, run, seq, recovery }: Sender): Sender {
  return { id, run, seq, recovery };
}

function filter(nodes: NodeSet, keep: (key: string) => boolean): NodeSet {
  return new Map([...nodes].filter(([key]) => keep(key)));
}
