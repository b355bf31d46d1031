/** Names that Temporal stores. They are in every history, so none can change. */
export const TASK_QUEUE = 'mnme-2';
/** Release 0.1.0's work stays here, with the mesh's ranks. Its workers would misread what is on the later queue. */
export const FIRST_TASK_QUEUE = 'mnme';
/** The ledger has a queue of its own, so that it never waits behind the operations that it admits. */
export const LEDGER_TASK_QUEUE = 'mnme-ledger';
export const LEDGER_ID = 'admission';
/** Only a worker whose site file has receivers polls this queue, and a slow receiver takes no operation's slot. */
export const NOTICE_TASK_QUEUE = 'mnme-notices';
export const NOTIFIER_ID = 'notifier';

export function workflowIdOf(operationId: string, recovery = false): string {
  return `${recovery ? 'recovery' : 'maintenance'}-${operationId}`;
}

export function operationIdOf(workflowId: string): string {
  return workflowId.slice(workflowId.indexOf('-') + 1);
}

/** Enough of a run id to tell one run of an operation from another. Run ids begin with the time, so take the end. */
export function shortRunId(runId: string): string {
  return runId.slice(-8);
}

/** Why a query or a task is failed on purpose, in `workflows/replay-again.ts`. */
export const REPLAY_AGAIN =
  'nothing is wrong: this run was loaded for a query, and is replayed again before it goes on';
/** The header of a query whose sender repeats it after that failure. */
export const WILL_ASK_AGAIN = 'mnme-will-ask-again';
