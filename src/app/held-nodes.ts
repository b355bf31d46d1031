import type { Client } from '@temporalio/client';
import { inPhase } from '../core/operation/record.js';
import { readOperation } from './changed-nodes.js';

/** The ids of the nodes that these operations hold. A repair passes health and the budget on just those. */
export async function findHeldNodes(temporal: Client, operations: readonly string[]): Promise<Set<string>> {
  const records = await Promise.all(operations.map((id) => readOperation(temporal, id)));
  return new Set(records.flatMap((record) => (record ? inPhase(record, 'held') : [])).map(({ id }) => id));
}
