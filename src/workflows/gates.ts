import { patched } from '@temporalio/workflow';

/** Every fix that runs in flight must get, with the last release that lacked it. The names are stored in histories. */
const GATES = {
  'check-signals': '0.1.0',
  'report-openings': '0.1.0',
  'check-before-drain': '0.1.0',
  'outlast-passing-errors': '0.1.0',
  'account-for-lost-targets': '0.1.0',
  'ask-again-before-first-change': '0.1.0',
  'bound-ledger-waits': '0.1.0',
  'count-sick-nodes-as-failures': '0.1.0',
} as const;

export type Gate = keyof typeof GATES;

/** False only while replaying what an earlier release did. Work of a later input `version` has had these from its start. */
export function hasFix(gate: Gate, { version } = { version: 1 }): boolean {
  return version > 1 || patched(gate);
}
