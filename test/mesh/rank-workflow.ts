import { RANK_WORKFLOW, rankWorkflowId, RECORD_QUERY, REPORTS_SIGNAL } from '../../src/core/mesh/record.js';

export const GENERATION = '1'.repeat(32);

/** Speaks to a rank's workflow as agents do, and reads it as an operator does. */
export function rankWorkflow(client, mesh, rank, taskQueue = 'mnme') {
  const workflowId = rankWorkflowId({ mesh, rank });
  const handle = client.workflow.getHandle(workflowId);
  let sequence = 0;
  const notify = (notice) => {
    const envelope = { from: rank, run: '2'.repeat(32), sequence: ++sequence, at: Date.now(), graceMs: 300_000 };
    const signalArgs = [[{ ...envelope, generation: GENERATION, ...notice }]];
    const options = { workflowId, taskQueue, args: [{ mesh, rank }], signal: REPORTS_SIGNAL, signalArgs };
    return client.workflow.signalWithStart(RANK_WORKFLOW, options);
  };
  const record = () => handle.query(RECORD_QUERY);
  return {
    handle,
    record,
    report: (report) => notify({ kind: 'report', phase: 'armed', model: 'running', latches: {}, ...report }),
    witness: (witness) => notify({ kind: 'witness', ...witness }),
    story: async () => (await record()).events.map(({ text }) => text).join('\n'),
    events: async (kind) => (await handle.fetchHistory()).events.filter((event) => event[kind]),
  };
}
