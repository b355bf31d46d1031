// Names that Temporal stores. They are in every history, so none can change.

/** Each stored format has its own queues, so that a worker of an earlier one is never given what it would misread. */
export const TASK_QUEUE = 'mnme-3';
/** The ledger has a queue of its own, so that it never waits behind the operations that it admits. */
export const LEDGER_TASK_QUEUE = 'mnme-ledger-3';
/** Only a worker whose site file has receivers polls this queue, and a slow receiver takes no operation's slot. */
export const NOTICE_TASK_QUEUE = 'mnme-notices-3';
/** The mesh's ranks are here, with the work of format 1. */
export const FIRST_TASK_QUEUE = 'mnme';
/** A run stays on the queue where it began, and is queried there after it has ended. */
export const EARLIER_QUEUES = { work: 'mnme-2', ledger: 'mnme-ledger', notices: 'mnme-notices' } as const;

export const LEDGER_ID = 'admission';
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
