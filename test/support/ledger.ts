import { newLedger } from '../../src/core/ledger/ledger.js';
import { NEWEST_RULES } from '../../src/core/ledger/rules.js';
import { storeLedger } from '../../src/core/ledger/stored.js';
import { LEDGER_TASK_QUEUE } from '../../src/core/names.js';

export const crowdOf = (size) => Array.from({ length: size }, (_, at) => at);

/** For a stack's `before`: starts the ledger with smaller bounds than mnme would give it. */
export const startLedger =
  ({ capacityBytes, rolloverEvents }) =>
  ({ temporal }) => {
    const ledger = newLedger({ hasBudget: false, failuresInARow: 1000, livenessMs: 1000 }, NEWEST_RULES, capacityBytes);
    return temporal.workflow.start('admission', {
      workflowId: 'admission',
      taskQueue: LEDGER_TASK_QUEUE,
      args: [{ stored: storeLedger(ledger, Date.now()), unsent: [], successor: false, rolloverEvents }],
    });
  };

export async function runsOfLedger(temporal) {
  return (await temporal.workflow.count("WorkflowId = 'admission'")).count;
}
