// A crowd of well-behaved operations around the real ledger, joined to it by a network that repeats and delays.
import { keyOf, pack, TRAY, unpack } from '../../src/core/ledger/claim.js';
import { decide } from '../../src/core/ledger/decide.js';
import { CAPACITY_BYTES, emptyLedger } from '../../src/core/ledger/ledger.js';
import { openLedger, storeLedger } from '../../src/core/ledger/stored.js';

/** Names that begin with `t` are trays. */
export const packed = (names, flags = 0) =>
  pack(names.map((name) => [keyOf(name), (name[0] === 't' ? TRAY : 0) | flags]));

export function ledgerWith({
  limit = undefined,
  down = [],
  failuresInARow = 1000,
  capacityBytes = CAPACITY_BYTES,
  startingMax = 1e9,
} = {}) {
  const policy = { hasBudget: limit !== undefined, failuresInARow, livenessMs: 1000 };
  const ledger = emptyLedger({ policy, capacityBytes, startingMax, rebuilding: false, failuresInARow: 0 });
  if (limit !== undefined) decide(ledger, { kind: 'survey', survey: { limit, down: packed(down), unnamed: 0 } }, 0);
  return ledger;
}

export class Crowd {
  now = 0;
  /** Each is `waiting`, `outside`, `granted`, `working`, `held` or `ended`, as the operation itself believes. */
  ops = new Map();
  sent = [];
  /** Called as an operation learns of its grant. */
  onGrant = () => undefined;

  constructor(options) {
    this.ledger = ledgerWith(options);
  }

  in(...states) {
    return [...this.ops.values()].filter(({ state }) => states.includes(state));
  }

  arrive(nodes, terms = {}) {
    const op = {
      id: `op${String(this.ops.size).padStart(4, '0')}`,
      nodes,
      terms: { since: ++this.now, ...terms },
      seq: 0,
      rounds: 0,
    };
    this.ops.set(op.id, op);
    this.want(op);
    return op;
  }

  want(op) {
    op.state = 'waiting';
    this.tell(op, { kind: 'want', terms: op.terms, nodes: packed(op.nodes) });
  }

  touch(op, flags = 0) {
    this.hold(op, {
      touch: op.state === 'held' ? 'retry' : op.state === 'working' ? 'next' : 'first',
      nodes: packed(op.nodes, flags),
    });
  }

  /** Keeps these nodes as held, and gives back the rest. */
  fail(op, kept = op.nodes) {
    Object.assign(op, { state: 'held', nodes: kept });
    this.hold(op, { held: true, round: { number: ++op.rounds, failed: true } });
  }

  end(op) {
    const round = op.state === 'working' ? { number: ++op.rounds, failed: false } : undefined;
    op.state = 'ended';
    this.tell(op, { kind: 'end', round });
  }

  hold(op, rest) {
    this.tell(op, { kind: 'hold', terms: op.terms, nodes: packed(op.nodes), held: false, touched: false, ...rest });
  }

  tell(op, statement) {
    const message = { id: op.id, run: 'run', seq: ++op.seq, ...statement };
    this.sent.push(message);
    this.event(message);
  }

  event(event) {
    const notices = decide(this.ledger, event, this.now);
    // All of one decision's notices are heard before anyone acts on one.
    for (const act of notices.map((notice) => this.hear(notice))) act?.();
    return notices;
  }

  survey(limit, down) {
    this.event({ kind: 'survey', survey: { limit, down: packed(down), unnamed: 0 } });
  }

  rollOver() {
    const { ledger, verdicts } = openLedger(JSON.parse(JSON.stringify(storeLedger(this.ledger, this.now))));
    this.ledger = ledger;
    return verdicts;
  }

  hear({ to, seq, answer, moved }) {
    const op = this.ops.get(to);
    if (moved) op.nodes = op.nodes.filter((name) => unpack(moved.left).has(keyOf(name)));
    if (op.nodes.length === 0) return () => this.end(op);
    if (seq !== op.seq) return;
    op.answer = answer;
    if (answer.kind === 'granted') {
      this.onGrant(op);
      op.state = 'granted';
    }
    if (answer.kind === 'go') op.state = 'working';
    if (answer.kind === 'full') op.state = 'outside';
    if (answer.kind === 'denied') op.state = 'ended';
    if (answer.kind === 'paused' && op.state === 'granted') return () => this.want(op);
  }
}
