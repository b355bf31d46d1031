// The site's budget, and the budgets per group. Each caps the trays that are reserved, held or down.
import { traysOf, type Claim } from './claim.js';
import { limitOfGroup, traysByGroup } from './groups.js';
import { placeInLine, type Ledger } from './ledger.js';
import type { TrayCount, Verdict } from './messages.js';
import { TRAY_COUNT } from '../stored-names.js';

/** One budget, as one claim meets it. The site's has no `group`. */
export interface Allowance {
  group?: string;
  limit: number;
  out: ReadonlySet<string>;
  stuck: ReadonlySet<string>;
  /** Down trays that the count had no room to name. */
  unnamed: number;
  line: readonly Claim[];
  /** The claim's trays that it counts. */
  trays: string[];
}

const NONE = new Set<string>();

/** The groups come first, so that a claim which is short in one row does not stand in the whole site's line. */
export function allowancesFor(ledger: Ledger, trayCount: TrayCount, claim: Claim): Allowance[] {
  const groups = [...traysByGroup(claim)].map(([group, trays]): Allowance => {
    const { out = NONE, stuck = NONE } = ledger.groups.counts.get(group) ?? {};
    return {
      group,
      limit: limitOfGroup(trayCount, group),
      out,
      stuck,
      unnamed: 0,
      line: ledger.groupLines.get(group) ?? [],
      trays,
    };
  });
  const { out, stuck, budgetLine: line } = ledger;
  return [...groups, { limit: trayCount.limit, out, stuck, unnamed: trayCount.unnamed, line, trays: traysOf(claim) }];
}

/** By how many trays the claim would pass the limit, if just these were out already. */
export function excessOver({ limit, unnamed, trays }: Allowance, out: ReadonlySet<string>): number {
  return out.size + unnamed + trays.filter((tray) => !out.has(tray)).length - limit;
}

export function judgeBudgets(ledger: Ledger, claim: Claim): Verdict {
  const trays = ledger.policy.hasBudget ? traysOf(claim) : [];
  if (trays.length === 0) return { kind: 'granted' };
  if (!ledger.trayCount) return { kind: 'waiting', wait: { for: TRAY_COUNT } };

  const all = allowancesFor(ledger, ledger.trayCount, claim);
  const isShort = (one: Allowance): boolean => excessOver(one, one.out) > 0;
  if (trays.every((tray) => ledger.out.has(tray)))
    return all.some(isShort) ? { kind: 'granted', ifDown: true } : { kind: 'granted' };
  if (all.some((one) => one.trays.length > one.limit)) return { kind: 'denied', why: 'over-budget' };

  const waitFor = ({ limit, group }: Allowance, stuck: boolean, out?: number): Verdict => ({
    kind: 'waiting',
    wait: { for: 'budget', limit, stuck, ...(group && { group, out }) },
  });
  const stuck = all.find((one) => excessOver(one, one.stuck) > 0);
  if (stuck) return waitFor(stuck, true);
  const behind = all.find(({ line }) => placeInLine(line, claim) > 0);
  if (behind) return waitFor(behind, false);
  const short = all.find(isShort);
  return short ? waitFor(short, false, short.out.size) : { kind: 'granted' };
}
