// NetBox lets racks in different sites or locations have one name.
import { LIMITS } from '../../../core/limits.js';
import { clip } from '../../../core/text.js';
import { squash } from './columns.js';
import type { Entry } from './consistency.js';
import { RowError } from './table.js';

const LEVELS = ['site', 'location'] as const;

export interface Placed extends Entry {
  place: Record<(typeof LEVELS)[number], string>;
}

/** Puts the site or location before a name that several racks have, as in "Hall east/A1". Other names stay as they are. */
export function separateRacks(entries: readonly Placed[]): void {
  const renamed = new Map<string, string[]>();
  for (const [rack, members] of Map.groupBy(entries, ({ node }) => node.rack ?? '')) {
    const parts = rack ? split(members, LEVELS) : [];
    if (parts.length < 2) continue;
    refuseTornRack(rack, parts);
    for (const { path, members } of parts) {
      const name = [...path, rack].join('/');
      if (name.length > LIMITS.nameLength || /\p{Cc}/u.test(name))
        throw new RowError(
          members[0]?.row ?? 0,
          `the rack's full name, "${clip(name, 60)}", is not one line of at most ${LIMITS.nameLength} characters`,
        );
      for (const { node } of members) node.rack = name;
      renamed.getOrInsert(rack, []).push(name);
    }
  }
  // A shelf that names such a rack may feed any of them.
  for (const { node } of entries) node.feeds &&= node.feeds.flatMap((name) => renamed.get(name) ?? name);
}

interface Part {
  path: string[];
  members: readonly Placed[];
}

function split(members: readonly Placed[], [level, ...lower]: readonly (typeof LEVELS)[number][]): Part[] {
  if (!level) return [{ path: [], members }];
  const places = Map.groupBy(members, ({ place }) => squash(place[level]));
  const [blank] = places.get('') ?? [];
  if (places.size - (blank ? 1 : 0) < 2) return split(members, lower);
  if (blank)
    throw new RowError(blank.row, `several racks are called "${blank.node.rack}", and this row has no ${level}`);
  return [...places.values()].flatMap((some) =>
    split(some, lower).map(({ path, members }) => ({ path: [some[0]?.place[level] ?? '', ...path], members })),
  );
}

/** Without a site the table is not NetBox's, and its "Location" may be a slot in the rack. */
function refuseTornRack(rack: string, parts: readonly Part[]): void {
  const kindsOf = ({ members }: Part): string => [...new Set(members.map(({ node }) => node.kind))].sort().join();
  const all = parts.flatMap(({ members }) => members);
  if (all.some(({ place }) => place.site) || new Set(parts.map(kindsOf)).size === 1) return;
  throw new RowError(
    parts[1]?.members[0]?.row ?? 0,
    `rack "${rack}" is in several locations. If these are different racks, add a Site column; if not, give the location's title as ignore in inventory.columns`,
  );
}
