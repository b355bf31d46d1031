import { pack, unpack, type Claim, type PackedNodes } from './claim.js';
import { reviewClaims, setTrayCount } from './decide.js';
import { addClaim, emptyLedger, type Ledger, type LedgerSettings } from './ledger.js';

type Rest = Omit<Claim, 'id' | 'run' | 'seq' | 'since' | 'standing' | 'nodes'>;
type StoredClaim = [id: string, run: string, seq: number, since: number, Claim['standing'], PackedNodes, Rest];

/** The ledger as it is carried from one run of its workflow to the next. */
export interface StoredLedger extends LedgerSettings {
  version: 1;
  /** The time up to which it had decided. */
  at: number;
  claims: StoredClaim[];
  ended: [id: string, seq: number][];
}

export function storeLedger(ledger: Ledger, at: number): StoredLedger {
  const { policy, capacityBytes, startingMax, pause, rebuilding, failuresInARow, survey, doorstep } = ledger;
  const claims = [...ledger.claims.values()].map(({ id, run, seq, since, standing, nodes, ...rest }): StoredClaim => [
    id,
    run,
    seq,
    since,
    standing,
    pack(nodes),
    rest,
  ]);
  const settings = { policy, capacityBytes, startingMax, pause, rebuilding, failuresInARow, survey, doorstep };
  return { version: 1, at, ...settings, claims, ended: [...ledger.ended] };
}

/** Opens a stored ledger. Judging its claims again rebuilds the queues; `verdicts` are those that it now ends. */
export function openLedger({ version, at, claims, ended, ...settings }: StoredLedger): {
  ledger: Ledger;
  verdicts: ReturnType<typeof reviewClaims>;
} {
  if (version !== 1) throw new Error(`the ledger was stored in format ${String(version)} by a later release of mnme`);
  const ledger = { ...emptyLedger(settings), ended: new Map(ended) };
  for (const [id, run, seq, since, standing, nodes, rest] of claims) {
    addClaim(ledger, { id, run, seq, since, standing, nodes: unpack(nodes), ...rest });
  }
  setTrayCount(ledger, settings.survey);
  return { ledger, verdicts: reviewClaims(ledger, at).filter(({ answer }) => answer.kind !== 'waiting') };
}
