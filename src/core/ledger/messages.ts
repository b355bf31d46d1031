import { pack, type Claim, type ClaimTerms, type GroupedTrays, type PackedNodes, type Sender } from './claim.js';
import type { TRAY_COUNT } from '../stored-names.js';

/** How a round of hardware work went. Rounds are numbered, so that the breaker counts each once. */
export interface Round {
  number: number;
  failed: boolean;
}

/**
 * What an operation tells the ledger. Each statement is the whole of its present wish, so only the latest matters:
 * one that comes twice or late is ignored, and a new ledger can be rebuilt from the latest of each.
 */
export type Statement =
  | { kind: 'want'; terms: ClaimTerms; nodes: PackedNodes }
  | {
      kind: 'hold';
      terms: ClaimTerms;
      /** What it keeps. The rest is given back. */
      nodes: PackedNodes;
      held: boolean;
      touched: boolean;
      round?: Round;
      /** Asks permission for the work that the nodes' flags describe. A pause stops only the first work of a round. */
      touch?: 'first' | 'retry' | 'next';
      /** Its work is done, and its riders may have the nodes. */
      lends?: boolean;
    }
  | { kind: 'end'; round?: Round }
  /** A recovery workflow or a reset run takes the claim over. */
  | { kind: 'adopt' };

export type Message = Sender &
  Statement & { /** The sender is a reset run that does not know it yet. */ reset?: boolean };

export type QueueWait =
  | { for: 'start'; at: number }
  | { for: 'resume'; cause: PauseCause }
  | { for: 'held' | 'holder' | 'turn'; on: string; node: string }
  | { for: typeof TRAY_COUNT | 'rebuild' | 'slot' }
  | { for: 'ride'; on: string }
  /**
   * `stuck`: held or down trays alone keep it out, so it blocks nobody. With a `group`, it is that group's budget, and
   * without `out` as well, the claim is only behind an older one that is short of it.
   */
  | { for: 'budget'; limit: number; stuck: boolean; group?: string; out?: number };

export type Denial = 'expired' | 'over-budget' | 'nothing-to-repair';

export type Verdict =
  /**
   * `ifDown`: it is past the budget only because its trays were down when last counted, which it must check.
   * `hasRetired`: it names a retired tray, which it must leave out.
   */
  | { kind: 'granted'; ifDown?: true; hasRetired?: true }
  | { kind: 'waiting'; wait: QueueWait }
  | { kind: 'denied'; why: Denial };

export type Answer =
  | Verdict
  /** The ledger has no room. The operation keeps its claim, and asks again: the later, the more claims are ahead. */
  | { kind: 'full'; claims: number }
  /** For a repair, `inherited` is the nodes that have just moved to it. */
  | { kind: 'go'; inherited?: PackedNodes; hasRiders?: boolean }
  /** The nodes that its riders still need it to keep empty. */
  | { kind: 'lending'; nodes: PackedNodes }
  /** It must give its nodes back and queue again: for an urgent operation, or else for a pause. */
  | { kind: 'recalled'; by?: string; passedAt?: number }
  | { kind: 'paused' }
  /** Another operation's job or power action is in the way. */
  | { kind: 'busy'; on?: string }
  /** A repair is about to take the nodes. */
  | { kind: 'lent'; to: string }
  | { kind: 'moved' }
  /** The claim belongs to another run of this operation. */
  | { kind: 'superseded' }
  | { kind: 'adopted'; nodes: PackedNodes; touched: boolean };

export interface Reply {
  to: string;
  recovery?: boolean;
  /** The message that this answers. */
  seq: number;
  answer: Answer;
  /** Once a repair has taken nodes, every reply says what is left. */
  moved?: { to: string; left: PackedNodes };
  /** It comes from a ledger that was reset and does not know it yet, and may contradict what was really decided. */
  void?: boolean;
}

export type PauseCause = 'admin' | 'breaker' | 'rebuild';

export interface Pause {
  cause: PauseCause;
  by: string;
  reason: string;
  at: number;
  /** Nodes that are only booked or draining go back into service. */
  givesBack?: boolean;
}

export interface Policy {
  hasBudget: boolean;
  /** A count of trays has the limits in it, so one that was made under other budgets is void. */
  budgetDigest?: string;
  failuresInARow: number;
  livenessMs: number;
}

/** The budget, and the trays that are out of service for reasons that are not ours. */
export interface TrayCount {
  limit: number;
  down: PackedNodes;
  /** Down trays past those that `down` has room to name. */
  unnamed: number;
  /** By the key of a group, or by that of its budget for the groups that have the usual limit. */
  groupLimits?: Record<string, number>;
  /** The groups of the trays that are down or reserved. */
  groups?: GroupedTrays;
}

export type LedgerEvent =
  | Message
  | { kind: 'pause'; pause: Pause }
  | { kind: 'resume' }
  | { kind: 'configure'; policy: Policy }
  /** Without a count, nothing that needs budget is granted. */
  | { kind: 'counted'; trayCount?: TrayCount }
  /** Every operation's latest statement has been collected. */
  | { kind: 'rebuilt'; pause?: Pause }
  /** The run is over. `clean`: it gave everything back first. */
  | { kind: 'gone'; id: string; run: string; clean: boolean }
  | { kind: 'was-reset'; id: string; run: string }
  | { kind: 'bounced'; reply: Reply }
  | { kind: 'tick' };

export function replyTo(to: Claim | Message, answer: Answer): Reply {
  const moved = 'movedTo' in to && to.movedTo ? { to: to.movedTo, left: pack(to.nodes) } : undefined;
  return { to: to.id, recovery: to.recovery, seq: to.seq, answer, moved };
}
