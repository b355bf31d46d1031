// What the baseline learns of logins, from its own readings and from a person's.
import type { Client } from '@temporalio/client';
import type { NodeDrift } from '../core/drift/compare.js';
import { deviceKey, type Refusals } from '../core/drift/logins.js';
import { readBaseline, tellBaseline } from './baseline.js';

export async function readRefusals(temporal: Client): Promise<Refusals> {
  return (await readBaseline(temporal))?.refusals ?? {};
}

/** Tells the baseline of the devices that it knew to refuse, and that have now been read. */
export async function tellOfAccepted(
  temporal: Client,
  known: Refusals,
  batch: readonly NodeDrift[],
  at: number,
): Promise<void> {
  const read = batch.filter(({ isPartlyRead, parts }) => !isPartlyRead && parts.some(({ installed }) => installed));
  const accepted = read.map(({ node }) => deviceKey(node)).filter((key) => Object.hasOwn(known, key));
  if (accepted.length > 0) await tellBaseline(temporal, { kind: 'logins', at, refused: [], accepted });
}
