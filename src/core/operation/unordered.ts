// A flash between two versions that have no order may be a downgrade. It goes ahead, and people are told.
import type { NodeRef } from '../site/node.js';
import { someOf } from '../text.js';
import type { Observed } from './change-outcome.js';
import { addToAudit, type Operation } from './operation.js';
import { nameOf, type NodeRecord } from './record.js';

export const UNREAD_VERSION = 'its firmware could not be read, so this may be a downgrade';
const ACTION = 'flash-unordered';
/** Shelves are flashed one by one, and each entry copies the whole audit into the history. */
const ENTRIES_MAX = 20;

export function auditUnordered(
  op: Operation,
  nodes: readonly NodeRecord[],
  observedOn: (id: string) => Observed | undefined,
): void {
  const doubtful = nodes.filter(({ id }) => observedOn(id)?.unordered);
  if (doubtful.length === 0) return;
  const values = { nodes: someOf(doubtful.map(nameOf), 20) };
  const earlier = op.record.audit.filter(({ action }) => action === ACTION);
  if (earlier.length >= ENTRIES_MAX || earlier.some((entry) => entry.values.nodes === values.nodes)) return;
  const reason = someOf([...new Set(doubtful.flatMap(({ id }) => observedOn(id)?.unordered ?? []))], 3, '; ');
  addToAudit(op, { caller: { name: 'mnme', verified: true }, action: ACTION, values, reason });
}

/** For a plan: a line for all the nodes of which the same is to be said. */
export function describeVersionDoubts(doubts: readonly { node: NodeRef; doubt?: string }[]): string[] {
  const namesBy = new Map<string, string[]>();
  for (const { node, doubt } of doubts)
    if (doubt && !namesBy.get(doubt)?.push(nameOf(node))) namesBy.set(doubt, [nameOf(node)]);
  const lines = [...namesBy].map(([doubt, names]) => `${someOf(names)}: ${doubt}`);
  return lines.length > 10 ? [...lines.slice(0, 10), `and ${lines.length - 10} more such notes on versions`] : lines;
}
