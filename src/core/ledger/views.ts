import { count } from '../text.js';
import { pack, unpack, type Claim, type PackedNodes, type Terms } from './claim.js';
import { judgeClaim } from './judge.js';
import type { Ledger } from './ledger.js';
import type { Denial, Pause, PauseCause, Verdict, Wait } from './messages.js';

export interface LedgerSummary {
  pause?: Pause;
  rebuilding: boolean;
  failuresInARow: number;
  waiting: number;
  running: number;
  held: number;
  heldNodes: number;
  /** Compute trays that are reserved, held or down. */
  traysOut: number;
  traysLimit?: number;
  bytes: number;
  capacityBytes: number;
}

export interface ClaimView extends Pick<Claim, 'id' | 'run' | 'recovery' | 'standing' | 'touched'> {
  /** Only for holders, and only when asked for. */
  nodes?: PackedNodes;
}

export function summarise(ledger: Ledger): LedgerSummary {
  const { pause, rebuilding, failuresInARow, bytes, capacityBytes, survey } = ledger;
  const held = [...ledger.claims.values()].filter(({ standing }) => standing === 'held');
  return {
    pause,
    rebuilding,
    failuresInARow,
    waiting: ledger.waits.size,
    running: ledger.claims.size - ledger.waits.size - held.length,
    held: held.length,
    heldNodes: held.reduce((sum, { nodes }) => sum + nodes.size, 0),
    traysOut: ledger.out.size + (survey?.unnamed ?? 0),
    traysLimit: survey?.limit,
    bytes,
    capacityBytes,
  };
}

export function viewClaims(ledger: Ledger, withNodes: boolean): ClaimView[] {
  return [...ledger.claims.values()].map(({ id, run, recovery, standing, touched, nodes }) => {
    return {
      id,
      run,
      recovery,
      standing,
      touched,
      nodes: withNodes && standing !== 'waiting' ? pack(nodes) : undefined,
    };
  });
}

/** What the ledger would say to a claim that arrived now. */
export function preview(ledger: Ledger, terms: Terms, nodes: PackedNodes): Verdict {
  const claim: Claim = { id: '~', run: '', seq: 0, ...terms, nodes: unpack(nodes), standing: 'waiting' };
  return judgeClaim(ledger, claim, terms.since);
}

const PAUSED: Record<PauseCause, string> = {
  admin: 'an admin has paused the site',
  breaker: 'the breaker has paused the site after repeated failures',
  rebuild: 'the site is paused because its ledger was rebuilt',
};

export const DENIALS: Record<Denial, string> = {
  expired: 'it expired before it could start',
  'over-budget': 'it takes out more trays than the budget ever allows',
  'nothing-to-repair': 'the operation that it repairs no longer holds any node',
};

export function describeWait(wait: Wait, nameOf: (key: string) => string): string {
  switch (wait.for) {
    case 'start':
      return `waiting for its start time, ${new Date(wait.at).toISOString()}`;
    case 'resume':
      return `waiting for "mnme resume": ${PAUSED[wait.cause]}`;
    case 'held':
      return `waiting for ${nameOf(wait.node)}, which is held; "mnme status ${wait.on}" says how to free it`;
    case 'holder':
      return `waiting for operation ${wait.on}, which is working on ${nameOf(wait.node)}`;
    case 'turn':
      return `waiting for operation ${wait.on}, which is ahead in the queue for ${nameOf(wait.node)}`;
    case 'slot':
      return 'waiting its turn to start, as many operations are starting at once';
    case 'rebuild':
      return 'waiting for the ledger to start';
    case 'survey':
      return 'waiting for a count of the trays that are down, which the budget needs; if this lasts, run "mnme doctor"';
    case 'budget':
      return `waiting for budget: at most ${count(wait.limit, 'tray')} may be out of service${wait.stuck ? ', and held or down trays leave too few' : ''}`;
  }
}
