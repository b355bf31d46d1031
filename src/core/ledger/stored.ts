import { pack, unpack, type Claim, type PackedNodes } from './claim.js';
import { settle, takeSurvey } from './decide.js';
import { emptyLedger, enter, type Books, type Ledger } from './ledger.js';

type Rest = Omit<Claim, 'id' | 'run' | 'seq' | 'since' | 'standing' | 'nodes'>;
type StoredClaim = [id: string, run: string, seq: number, since: number, Claim['standing'], PackedNodes, Rest];

/** The ledger as it is carried from one run of its workflow to the next. */
export interface StoredLedger extends Books {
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
  const books = { policy, capacityBytes, startingMax, pause, rebuilding, failuresInARow, survey, doorstep };
  return { version: 1, at, ...books, claims, ended: [...ledger.ended] };
}

/** Opens a stored ledger. Judging its claims again rebuilds the queues; `verdicts` are those that it now ends. */
export function openLedger({ version, at, claims, ended, ...books }: StoredLedger): {
  ledger: Ledger;
  verdicts: ReturnType<typeof settle>;
} {
  if (version !== 1) throw new Error(`the ledger was stored in format ${String(version)} by a later release of mnme`);
  const ledger = { ...emptyLedger(books), ended: new Map(ended) };
  for (const [id, run, seq, since, standing, nodes, rest] of claims) {
    enter(ledger, { id, run, seq, since, standing, nodes: unpack(nodes), ...rest });
  }
  takeSurvey(ledger, books.survey);
  return { ledger, verdicts: settle(ledger, at).filter(({ answer }) => answer.kind !== 'waiting') };
}
