import { LEDGER_ID } from '../core/names.js';
import type { ExposedNode } from '../core/rollout/changed.js';
import { notBeingWorkedOn, sickAmong, type SickNode } from '../core/rollout/soak.js';
import type { Drivers } from './drivers.js';
import { claimsQuery } from './messages/ledger.js';
import { healthSources, NO_OPERATION, readHealth } from './site-reads.js';

const LEDGER_MS = 15_000;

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
