import { setHandler } from '@temporalio/workflow';
import { answerQuery } from '../../app/messages/common.js';
import { nodesOutQuery, statusQuery } from '../../app/messages/operation.js';
import { newOperation } from '../../core/operation/operation.js';
import type { OperationRecord } from '../../core/operation/record.js';
import type { Ending } from '../../core/operation/release.js';
import { noteLostRecord } from '../../core/operation/take-over.js';
import { callUntilDone } from '../calls.js';
import { end } from './end.js';
import { OperationRun } from './run.js';
import { supervise } from './supervise.js';
import { adoptLostRun } from './take-over.js';

/** Stands in for an operation that was terminated with nodes reserved. It serves that operation's status and orders. */
export async function recovery(id: string, ...earlierRecovery: [runId?: string]): Promise<Ending> {
  setHandler(statusQuery, () => null);
  setHandler(nodesOutQuery, () => null);
  // An order that comes now is kept by Temporal, and answered once the recovery has loaded.
  setHandler(answerQuery, () => null);
  const input = await callUntilDone('readInput', 'Read what the operation was asked to do', id, ...earlierRecovery);
  const record = await lastRecord(id, earlierRecovery);
  const run = new OperationRun(newOperation(input, record), true);
  if (!record) run.apply(noteLostRecord);
  await supervise(run, () => adoptLostRun(run, 'its workflow was terminated'));
  return end(run);
}

async function lastRecord(id: string, earlierRecovery: [runId?: string]): Promise<OperationRecord | undefined> {
  let record: OperationRecord | undefined;
  for (;;) {
    const page = await callUntilDone(
      'readLastStatus',
      'Read how far it had come',
      id,
      record?.nodes.length ?? 0,
      ...earlierRecovery,
    );
    if (!page) return undefined;
    const { revision, nodeCount, nodes, ...head } = page;
    record = { ...head, nodes: [...(record?.nodes ?? []), ...nodes] };
    if (record.nodes.length >= nodeCount) return record;
  }
}
