// A crowd of well-behaved operations around the real ledger, joined to it by a network that repeats and delays.
import { keyOf, pack, TARGET, TRAY, unpack } from '../../src/core/ledger/claim.js';
import { decide } from '../../src/core/ledger/decide.js';
import { budgetKeyOf, groupTrays } from '../../src/core/ledger/groups.js';
import { CAPACITY_BYTES, emptyLedger } from '../../src/core/ledger/ledger.js';
import { NEWEST_RULES } from '../../src/core/ledger/rules.js';
import { openLedger, storeLedger } from '../../src/core/ledger/stored.js';

/** Names that begin with `t` are trays. */
export const packed = (names, flags = 0, targets = []) =>
  pack(
    names.map((name) => [keyOf(name), (name[0] === 't' ? TRAY : 0) | (targets.includes(name) ? TARGET : 0) | flags]),
  );

/** Trays t0 to t3 are row 0, and so on. Every other tray has the same customer. */
export const GROUP_OF = {
  row: (tray) => `${Number(tray.slice(1)) >> 2}`,
  customer: (tray) => `${Number(tray.slice(1)) % 2}`,
};

/** `per` is the limit of each kind of group. */
function grouped(names, per = {}) {
  const groupsOf = (id) => Object.keys(per).map((by) => ({ by, value: GROUP_OF[by](id) }));
  return groupTrays(names.filter((name) => name[0] === 't').map((id) => ({ id, budgetGroups: groupsOf(id) })));
}

function countOf(limit, down, per = undefined) {
  const groupLimits = per && Object.fromEntries(Object.entries(per).map(([by, most]) => [budgetKeyOf(by), most]));
  return {
    kind: 'counted',
    trayCount: { limit, down: packed(down), unnamed: 0, groupLimits, groups: grouped(down, per) },
  };
}

export function ledgerWith({
  limit = undefined,
  per = undefined,
  down = [],
  failuresInARow = 1000,
  capacityBytes = CAPACITY_BYTES,
  startingMax = 1e9,
  rules = NEWEST_RULES,
} = {}) {
  const policy = { hasBudget: limit !== undefined, failuresInARow, livenessMs: 1000 };
  const ledger = emptyLedger({ rules, policy, capacityBytes, startingMax, rebuilding: false, failuresInARow: 0 });
  if (limit !== undefined) decide(ledger, countOf(limit, down, per), 0);
  return ledger;
}

export class Crowd {
  now = 0;
  /** Each is `waiting`, `outside`, `granted`, `working`, `lending`, `held` or `ended`, as the operation itself believes. */
  ops = new Map();
  sent = [];
  /** Called as an operation learns of its grant. */
  onGrant = () => undefined;

  constructor(options) {
    this.ledger = ledgerWith(options);
    this.per = options?.per;
  }

  in(...states) {
    return [...this.ops.values()].filter(({ state }) => states.includes(state));
  }

  arrive(nodes, terms = {}, targets = nodes) {
    const op = {
      id: `op${String(this.ops.size).padStart(4, '0')}`,
      nodes,
      targets,
      terms: { since: ++this.now, groups: grouped(nodes, this.per), ...terms },
      seq: 0,
      rounds: 0,
    };
    this.ops.set(op.id, op);
    this.want(op);
    return op;
  }

  want(op) {
    Object.assign(op, { state: 'waiting', hasRiders: false });
    this.tell(op, { kind: 'want', terms: op.terms, nodes: packed(op.nodes, 0, op.terms.shares ? op.targets : []) });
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

  /** Its work has succeeded. */
  finish(op) {
    if (!op.hasRiders) return this.end(op);
    op.state = 'lending';
    this.hold(op, { lends: true });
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
    const replies = decide(this.ledger, event, this.now);
    // All of one decision's replies are heard before anyone acts on one.
    for (const act of replies.map((reply) => this.hear(reply))) act?.();
    return replies;
  }

  countTrays(limit, down) {
    this.event(countOf(limit, down, this.per));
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
    if (answer.kind === 'go') Object.assign(op, { state: 'working', hasRiders: answer.hasRiders });
    const unlessMovedOn = (act) => () => op.seq === seq && act();
    if (answer.kind === 'recalled') return unlessMovedOn(() => this.want(op));
    if (answer.kind === 'lending') {
      const needed = op.nodes.filter((name) => unpack(answer.nodes).has(keyOf(name)));
      if (needed.length === 0) return unlessMovedOn(() => this.end(op));
      if (needed.length < op.nodes.length)
        return unlessMovedOn(() => this.hold(Object.assign(op, { nodes: needed }), { lends: true }));
    }
    if (answer.kind === 'full') op.state = 'outside';
    if (answer.kind === 'denied') op.state = 'ended';
    if (answer.kind === 'paused' && op.state === 'granted') return () => this.want(op);
  }
}
