// A domain whose trays go together never serves on two versions.
import { togetherGroupOf } from '../request/wholes.js';
import { changedNodes } from '../rollout/changed.js';
import type { Operation } from './operation.js';
import { resultOf, type NodeRecord } from './record.js';

/** The node, and the trays that must run what it does. */
export function tiedTo({ input, record }: Operation, node: NodeRecord): NodeRecord[] {
  const [group] = input.work.firmware?.isTogether ? togetherGroupOf(node) : [];
  return group ? record.nodes.filter((other) => other === node || other.groups.includes(group)) : [node];
}

/** A tray that an abort has passed over has no fault of its own, and must keep its domain out all the same. */
export function holdMixedDomains(op: Operation): void {
  if (!op.input.work.firmware?.isTogether || !op.record.touched) return;
  const changed = new Set(changedNodes(op.record).flatMap(togetherGroupOf));
  for (const node of op.record.nodes) {
    const isBehind =
      resultOf(node, 'firmware')?.outcome === 'not-run' && !node.causes.some(({ of }) => of === 'firmware');
    if (isBehind && togetherGroupOf(node).some((group) => changed.has(group)))
      node.causes.push({ of: 'firmware', unknown: false, detail: 'it was not updated, and others of its domain were' });
  }
}
