import { isAlias } from '../site/aliases.js';
import { keyOf, pack, unpack, isRetiredNode, type Claim, type ClaimTerms, type PackedNodes } from './claim.js';
import { judgeClaim } from './judge.js';
import type { Ledger } from './ledger.js';
import type { Pause, Verdict } from './messages.js';
import { termsUnder } from './rules.js';

export interface LedgerSummary {
  rules: number;
  /** Why the trays that are down cannot be counted. */
  trayCountProblem?: string;
  pause?: Pause;
  rebuilding: boolean;
  failuresInARow: number;
  waiting: number;
  running: number;
  held: number;
  heldNodes: number;
  /** Absent if no tray is retired. */
  retired?: PackedNodes;
  /** Compute trays that are reserved, held or down. */
  traysOut: number;
  traysLimit?: number;
  bytes: number;
  capacityBytes: number;
}

export interface ClaimView extends Pick<Claim, 'id' | 'run' | 'recovery' | 'standing' | 'touched'> {
  /** Only for holders, and only when asked for. */
  nodes?: PackedNodes;
  /** Only if a repair has taken some of its nodes: those that are left to it. */
  leftByRepair?: PackedNodes;
}

export function summarise(ledger: Ledger): LedgerSummary {
  const { pause, rebuilding, failuresInARow, bytes, capacityBytes, trayCount } = ledger;
  const stopped = [...ledger.claims.values()].filter(({ standing }) => standing === 'held');
  const away = stopped.filter(({ nodes }) => [...nodes.values()].some(isRetiredNode));
  const held = stopped.filter((claim) => !away.includes(claim));
  return {
    rules: ledger.rules,
    pause,
    rebuilding,
    failuresInARow,
    waiting: ledger.waits.size,
    running: ledger.claims.size - ledger.waits.size - stopped.length,
    retired: away.map(({ nodes }) => pack(nodes)).join('') || undefined,
    held: held.length,
    heldNodes: held.flatMap(({ nodes }) => [...nodes.keys()].filter((key) => !isAlias(key))).length,
    traysOut: ledger.out.size + (trayCount?.unnamed ?? 0),
    traysLimit: trayCount?.limit,
    bytes,
    capacityBytes,
  };
}

export function viewClaims(ledger: Ledger, withNodes: boolean): ClaimView[] {
  return [...ledger.claims.values()].map(({ id, run, recovery, standing, touched, nodes, movedTo }) => {
    return {
      id,
      run,
      recovery,
      standing,
      touched,
      nodes: withNodes && standing !== 'waiting' ? pack(nodes) : undefined,
      leftByRepair: movedTo && pack(nodes),
    };
  });
}

/** A repair removes a held operation's marks on the ledger's word, which that operation may hear only later. */
export function withoutRepaired<Node extends { id: string }>(nodes: Node[], claim: ClaimView | undefined): Node[] {
  const left = claim?.leftByRepair === undefined ? undefined : unpack(claim.leftByRepair);
  return left ? nodes.filter(({ id }) => left.has(keyOf(id))) : nodes;
}

/** Those of the nodes on which the claim's work has begun, and that it has not given back. */
export function stillAtWork<Node extends { id: string }>(nodes: Node[], claim: ClaimView | undefined): Node[] {
  const held = unpack((claim?.touched && claim.nodes) || '');
  return withoutRepaired(nodes, claim).filter(({ id }) => held.has(keyOf(id)));
}

/** What the ledger would say to a claim that arrived now. */
export function preview(ledger: Ledger, terms: ClaimTerms, nodes: PackedNodes): Verdict {
  const claim: Claim = {
    id: '~',
    run: '',
    seq: 0,
    ...termsUnder(ledger.rules, terms),
    nodes: unpack(nodes),
    standing: 'waiting',
  };
  return judgeClaim(ledger, claim, terms.since);
}
