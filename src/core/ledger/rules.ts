import type { ClaimTerms } from './claim.js';
import type { Policy } from './messages.js';

/**
 * A ledger's decisions never change within a run, or its history would replay to another state than it had. A changed
 * rule asks for a higher number, which the ledger takes on between two runs, when it moves to the newest queue.
 *
 * 1. Exclusion, order and the site's budget.
 * 2. Shared drains, priorities and budgets per group.
 * 3. A repair needs budget for the trays that were not held, and an edit of the budgets voids the count of trays.
 */
export const NEWEST_RULES = 3;

/** Each later rule acts only on a claim that has its term, so leaving the terms out leaves the rules out. */
export function termsUnder(rules: number, terms: ClaimTerms): ClaimTerms {
  const { shares, priority, passedAt, groups, ...first } = terms;
  return rules > 1 ? terms : first;
}

/** A worker of an earlier format may have been told the digest, and has passed over it. */
export function budgetDigestOf({ rules, policy }: { rules: number; policy: Policy }): string | undefined {
  return rules > 2 ? policy.budgetDigest : undefined;
}
