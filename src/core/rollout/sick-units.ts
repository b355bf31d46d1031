// A real fleet always has a dead tray. Its unit steps aside, and is tried again at the end.
import { keyOf, pack, unpack, type PackedNodes } from '../ledger/claim.js';
import type { OperationRecord } from '../operation/record.js';
import type { SiteNode } from '../site/node.js';

/** What a unit remembers from one of its operations to the next. */
export interface SetAside {
  /** It waits until no other unit does, and then for its nodes' health. */
  isAside?: true;
  /** The sick trays that its next operation leaves out. */
  later?: PackedNodes;
  /** The trays that are still to do. */
  only?: PackedNodes;
  /** Its other trays have been updated, which proves the image. */
  isProven?: true;
}

/** `all` if the unit cannot go without its sick nodes, and otherwise those. */
export type Sickness = 'all' | { trays: PackedNodes };

export function sicknessIn({ nodes, sickNodes }: OperationRecord): Sickness | undefined {
  if (!sickNodes) return undefined;
  const isOnTraysAlone = nodes.every(({ kind, target, groups }) => kind === 'compute' && target && groups.length === 0);
  return isOnTraysAlone && sickNodes.length < nodes.length
    ? { trays: pack(sickNodes.map((id) => [keyOf(id), 0])) }
    : 'all';
}

export function afterSickness({ isAside, later, only, isProven }: SetAside, sickness: Sickness | undefined): SetAside {
  if (sickness === 'all') return { isAside: true, only, isProven };
  return { isAside, later: sickness ? (later ?? '') + sickness.trays : later, only, isProven };
}

export function targetsForNow(targets: readonly SiteNode[], { later = '', only }: SetAside): SiteNode[] {
  const [skipped, wanted] = [unpack(later), only === undefined ? undefined : unpack(only)];
  return targets.filter(({ id }) => !skipped.has(keyOf(id)) && (wanted?.has(keyOf(id)) ?? true));
}
