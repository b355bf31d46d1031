import type { Client } from '@temporalio/client';
import { inPhase, type NodeRecord } from '../core/operation/record.js';
import { Refusal } from '../core/refusal.js';
import { findRun, readRecord } from './runs.js';

/**
 * The ids of the nodes that these operations hold. A repair passes health and the budget on just those. It asks their
 * workflows, since a repair must not wait for the store.
 */
export async function findHeldNodes(temporal: Client, operations: readonly string[]): Promise<Set<string>> {
  const heldBy = async (id: string): Promise<NodeRecord[]> => {
    const run = await findRun(temporal, id);
    const record = run && (await readRecord(temporal, run));
    if (!record && run?.type === 'recovery')
      throw new Refusal('UNAVAILABLE', `operation ${id} is being recovered; try again in a moment`);
    return record ? inPhase(record, 'held') : [];
  };
  return new Set((await Promise.all(operations.map(heldBy))).flat().map(({ id }) => id));
}
