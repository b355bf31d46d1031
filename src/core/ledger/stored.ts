import { pack, unpack, type Claim, type PackedNodes } from './claim.js';
import { setTrayCount, settle } from './decide.js';
import { addClaim, emptyLedger, type Ledger, type LedgerSettings } from './ledger.js';
import { NEWEST_RULES } from './rules.js';
import { fromStored, LEDGER_NAMES, toStored } from '../stored-names.js';

type Rest = Omit<Claim, 'id' | 'run' | 'seq' | 'since' | 'standing' | 'nodes'>;
type StoredClaim = [id: string, run: string, seq: number, since: number, Claim['standing'], PackedNodes, Rest];

/** The ledger as it is carried from one run of its workflow to the next. */
export interface StoredLedger extends Omit<LedgerSettings, 'rules'> {
  /** Of its shape. A worker refuses a later one, and later rules too. */
  version: 1 | 2;
  /** Absent in version 1. */
  rules?: number;
  /** The time up to which it had decided. */
  at: number;
  claims: StoredClaim[];
  ended: [id: string, seq: number][];
}

export function storeLedger(ledger: Ledger, at: number, rules: number = ledger.rules): StoredLedger {
  const { policy, capacityBytes, startingMax, pause, rebuilding, failuresInARow, trayCount, turnedAway } = ledger;
  const claims = [...ledger.claims.values()].map(({ id, run, seq, since, standing, nodes, ...rest }): StoredClaim => [
    id,
    run,
    seq,
    since,
    standing,
    pack(nodes),
    rest,
  ]);
  const settings = { policy, capacityBytes, startingMax, pause, rebuilding, failuresInARow, trayCount, turnedAway };
  return {
    ...(rules > 1 ? { version: 2, rules } : { version: 1 }),
    at,
    ...toStored(settings, LEDGER_NAMES),
    claims,
    ended: [...ledger.ended],
  };
}

/**
 * Opens a stored ledger. Judging its claims again rebuilds the queues. `verdicts` are for the claims whose wait that ends,
 * and for the `untold`, which have yet to hear why they wait.
 */
export function openLedger(
  { version, rules = 1, at, claims, ended, ...stored }: StoredLedger,
  untold: readonly string[] = [],
): {
  ledger: Ledger;
  verdicts: ReturnType<typeof settle>;
} {
  if (version > 2 || rules > NEWEST_RULES)
    throw new Error(`the ledger was stored by a later release of mnme, with rules ${rules}`);
  const settings = fromStored(stored, LEDGER_NAMES);
  const ledger = { ...emptyLedger({ rules, ...settings }), ended: new Map(ended) };
  for (const [id, run, seq, since, standing, nodes, rest] of claims) {
    addClaim(ledger, { id, run, seq, since, standing, nodes: unpack(nodes), ...rest });
  }
  setTrayCount(ledger, settings.trayCount);
  const owed = new Set(untold);
  return { ledger, verdicts: settle(ledger, at).filter(({ to, answer }) => answer.kind !== 'waiting' || owed.has(to)) };
}
