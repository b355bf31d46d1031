// Reading what an operation has changed, for a soak and for going back.
import type { Client } from '@temporalio/client';
import { LEDGER_ID } from '../core/names.js';
import type { OperationRecord } from '../core/operation/record.js';
import { Refusal } from '../core/refusal.js';
import type { ExposedNode } from '../core/rollout/changed.js';
import { notBeingWorkedOn, sickAmong, type SickNode } from '../core/rollout/soak.js';
import type { Drivers } from './drivers.js';
import { claimsQuery } from './messages/ledger.js';
import { findRun, readRecord } from './runs.js';
import { healthSources, NO_OPERATION, readHealth } from './site-reads.js';

const LEDGER_MS = 15_000;

/** Nothing if Temporal does not have it, or it never ran. */
export async function readOperation(temporal: Client, id: string): Promise<OperationRecord | undefined> {
  const run = await findRun(temporal, id);
  const record = run && (await readRecord(temporal, run));
  if (!record && run?.type === 'recovery')
    throw new Refusal('UNAVAILABLE', `operation ${id} is being recovered; try again in a moment`);
  return record;
}

/** The nodes that have gained an alert, apart from those that an operation is working on. It throws if it cannot tell. */
export async function findSickNodes(
  drivers: Drivers,
  nodes: readonly ExposedNode[],
  accepted?: readonly string[],
): Promise<SickNode[]> {
  const look = async (some: readonly ExposedNode[]): Promise<SickNode[]> =>
    some.length > 0
      ? sickAmong(some, (await readHealth(healthSources(drivers), NO_OPERATION, some)).alerts, accepted)
      : [];
  const sick = new Set((await look(nodes)).map(({ id }) => id));
  const suspects = nodes.filter(({ id }) => sick.has(id));
  if (suspects.length === 0) return [];

  const { temporal } = drivers;
  const claims = await temporal.withDeadline(Date.now() + LEDGER_MS, () =>
    temporal.workflow.getHandle(LEDGER_ID).query(claimsQuery, { withNodes: true }),
  );
  // Again, as an operation may have finished a reboot and let go since the first look.
  return look(notBeingWorkedOn(suspects, claims));
}
