import { FIRST_TASK_QUEUE, TASK_QUEUE } from '../names.js';
import type { ClaimTerms } from './claim.js';

/**
 * A ledger's decisions never change within a run, or its history would replay to another state than it had. A changed
 * rule asks for a higher number, which a site takes on between two runs.
 *
 * 1. Release 0.1.0.
 * 2. Shared drains, priorities and budgets per group. No worker of 0.1.0 can run the ledger or its activities, so none can recover an operation that it would misread.
 */
export const NEWEST_RULES = 2;

export function activityQueueFor(rules: number): string {
  return rules > 1 ? TASK_QUEUE : FIRST_TASK_QUEUE;
}

/** Each later rule acts only on a claim that has its term, so leaving the terms out leaves the rules out. */
export function termsUnder(rules: number, terms: ClaimTerms): ClaimTerms {
  const { shares, priority, passedAt, groups, ...first } = terms;
  return rules > 1 ? terms : first;
}
