import { patched } from '@temporalio/workflow';

/**
 * Every fix that is given to work in flight, with the newest input `version` whose histories may lack it: for a new gate,
 * today's. The names are stored in histories.
 */
const GATES = {
  'check-signals': 1,
  'report-openings': 1,
  'check-before-drain': 1,
  'outlast-passing-errors': 1,
  'account-for-lost-targets': 1,
  'ask-again-before-first-change': 1,
  'bound-ledger-waits': 1,
  'count-sick-nodes-as-failures': 1,
  'orders-interrupt-release': 1,
  'run-checks': 1,
  'refuse-retry-beside-repair': 2,
  'outlast-refused-orders': 2,
  'roll-over-with-a-backlog': 2,
  'move-on': 3,
  'shut-out-format-2': 2,
  'end-full-waits': 2,
  'wait-for-boot-after-flash': 2,
  'read-node-names': 2,
  'follow-others-faults': 2,
  'adopt-all-unless-told': 2,
} as const;

export type Gate = keyof typeof GATES;

/** False only while replaying what an earlier release did. Work of a later `version` has had the fix from its start. */
export function hasFix(gate: Gate, { version } = { version: 1 }): boolean {
  return version > GATES[gate] || patched(gate);
}
