export const crowdOf = (size) => Array.from({ length: size }, (_, at) => at);

/** For a stack's `before`: starts the ledger with smaller bounds than mnme would give it. */
export const startLedger =
  (bounds) =>
  ({ temporal }) =>
    temporal.workflow.start('admission', {
      workflowId: 'admission',
      taskQueue: 'mnme-ledger',
      args: [{ policy: { hasBudget: false, failuresInARow: 1000, livenessMs: 1000 }, successor: false, ...bounds }],
    });

export async function runsOfLedger(temporal) {
  return (await temporal.workflow.count("WorkflowId = 'admission'")).count;
}
