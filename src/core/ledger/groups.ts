// Which trays of each budget group are out of service.
import { HASH_LENGTH, shortHash } from '../hash.js';
import { keyOf, pack, unpack, type Claim, type GroupedTrays } from './claim.js';
import type { TrayCount } from './messages.js';

/** The trays that have one value in one column, such as row A. */
export interface BudgetGroup {
  by: string;
  value: string;
}

export interface Groups {
  /** For the trays that are out. */
  ofTray: Map<string, string[]>;
  /** What the last count said, which also covers trays that no claim has. */
  counted: Map<string, string[]>;
  counts: Map<string, { out: Set<string>; stuck: Set<string> }>;
}

export function budgetKeyOf(by: string): string {
  return shortHash(by);
}

export function groupKeyOf({ by, value }: BudgetGroup): string {
  return budgetKeyOf(by) + shortHash(value.toLowerCase());
}

/** Nothing if no tray is in any group. */
export function groupTrays(trays: readonly { id: string; budgetGroups?: BudgetGroup[] }[]): GroupedTrays | undefined {
  const grouped: GroupedTrays = {};
  for (const { id, budgetGroups = [] } of trays) {
    const keys = budgetGroups.map(groupKeyOf).join(' ');
    if (keys) grouped[keys] = (grouped[keys] ?? '') + pack([[keyOf(id), 0]]);
  }
  return Object.keys(grouped).length > 0 ? grouped : undefined;
}

export function groupsByTray(grouped: GroupedTrays = {}): Map<string, string[]> {
  return new Map(
    Object.entries(grouped).flatMap(([keys, trays]) =>
      [...unpack(trays).keys()].map((tray) => [tray, keys.split(' ')] as const),
    ),
  );
}

export function traysByGroup({ groups = {} }: Claim): Map<string, string[]> {
  const trays = new Map<string, string[]>();
  for (const [keys, packed] of Object.entries(groups)) {
    const members = [...unpack(packed).keys()];
    for (const group of keys.split(' ')) trays.set(group, [...(trays.get(group) ?? []), ...members]);
  }
  return trays;
}

export function groupsOf({ groups = {} }: Claim): string[] {
  return [...new Set(Object.keys(groups).flatMap((keys) => keys.split(' ')))];
}

export function limitOfGroup({ groupLimits = {} }: TrayCount, group: string): number {
  return groupLimits[group] ?? groupLimits[group.slice(0, HASH_LENGTH)] ?? Infinity;
}

/** Returns the groups that the tray was counted in until now. */
export function recountInGroups(
  { ofTray, counted, counts }: Groups,
  tray: string,
  holders: readonly Claim[],
  standing: 'serving' | 'out' | 'stuck',
): string[] {
  const before = ofTray.get(tray) ?? [];
  for (const group of before) {
    const count = counts.get(group);
    count?.stuck.delete(tray);
    if (count?.out.delete(tray) && count.out.size === 0) counts.delete(group);
  }
  const claimed = holders.flatMap(({ groups = {} }) =>
    Object.keys(groups).filter((keys) => groups[keys]?.includes(tray)),
  );
  const groups = standing === 'serving' ? undefined : (counted.get(tray) ?? claimed[0]?.split(' '));
  if (groups) ofTray.set(tray, groups);
  else ofTray.delete(tray);
  for (const group of groups ?? []) {
    const count = counts.get(group) ?? { out: new Set<string>(), stuck: new Set<string>() };
    counts.set(group, count);
    count.out.add(tray);
    if (standing === 'stuck') count.stuck.add(tray);
  }
  return before;
}
