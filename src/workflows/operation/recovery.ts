import { setHandler } from '@temporalio/workflow';
import { statusQuery } from '../../app/messages.js';
import { newRecord, type OperationRecord } from '../../core/operation/record.js';
import { end, type Ending } from './end.js';
import { Operation } from './operation.js';
import { insist } from './steps.js';
import { supervise } from './supervise.js';
import { takeOver } from './take-over.js';

/** Stands in for an operation that was terminated with nodes reserved. It serves that operation's status and orders. */
export async function recovery(id: string): Promise<Ending> {
  setHandler(statusQuery, () => null);
  const input = await insist('readInput', 'Read what the operation was asked to do', id);
  const op = new Operation(input, (await lastRecord(id)) ?? newRecord(input), true);
  await supervise(op, () => takeOver(op, 'its workflow was terminated'));
  return end(op);
}

async function lastRecord(id: string): Promise<OperationRecord | undefined> {
  let record: OperationRecord | undefined;
  for (;;) {
    const page = await insist('readLastStatus', 'Read how far it had come', id, record?.nodes.length ?? 0);
    if (!page) return undefined;
    const { revision, nodeCount, nodes, ...head } = page;
    record = { ...head, nodes: [...(record?.nodes ?? []), ...nodes] };
    if (record.nodes.length >= nodeCount) return record;
  }
}
