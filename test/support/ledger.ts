import { ledgerMemo, newLedgerInput } from '../../src/app/messages.js';

export const crowdOf = (size) => Array.from({ length: size }, (_, at) => at);

/** For a stack's `before`: starts the ledger with smaller bounds than mnme would give it. */
export const startLedger =
  (bounds, rules = 1) =>
  ({ temporal }) =>
    temporal.workflow.start('admission', {
      workflowId: 'admission',
      taskQueue: 'mnme-ledger',
      memo: ledgerMemo(rules),
      args: [
        { ...newLedgerInput({ hasBudget: false, failuresInARow: 1000, livenessMs: 1000 }, rules, false), ...bounds },
      ],
    });

export async function runsOfLedger(temporal) {
  return (await temporal.workflow.count("WorkflowId = 'admission'")).count;
}
