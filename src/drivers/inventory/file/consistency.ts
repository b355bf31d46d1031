import type { SiteNode } from '../../../core/site/node.js';
import { RowError } from './table.js';

export interface Entry {
  row: number;
  node: SiteNode;
}

/** Refuses rows that are each well formed, but together would shrink an impact or aim RMS at the wrong device. */
export function checkConsistency(entries: readonly Entry[], absent: ReadonlySet<string>): void {
  refuseRepeats(entries, 'id', ({ id }) => id);
  refuseRepeats(entries, 'hostname', ({ hostname }) => hostname);
  refuseRepeats(entries, 'bmc_mac', ({ bmcMac }) => bmcMac);
  refuseRepeats(entries, 'bmc_ip', ({ bmcIp, bmcPort = 443 }) =>
    bmcIp && bmcPort !== 443 ? `${bmcIp} port ${bmcPort}` : bmcIp,
  );
  refuseRepeats(entries, 'host_ip', ({ kind, hostIp }) => (kind === 'switch' ? hostIp : undefined));
  refuseLookalikes(entries, 'rack', ({ rack }) => (rack ? [rack] : []));
  refuseLookalikes(entries, 'nvlink_domain', ({ domain }) => (domain ? [domain] : []));
  refuseLookalikes(entries, 'group', ({ groups }) => groups);
  refuseUnknownFeeds(entries, absent);
  refuseUnplaced(entries);
}

function refuseRepeats(entries: readonly Entry[], what: string, valueOf: (node: SiteNode) => string | undefined): void {
  const firstRows = new Map<string, number>();
  for (const { row, node } of entries) {
    const value = valueOf(node);
    if (value === undefined) continue;
    const first = firstRows.get(value.toLowerCase());
    if (first !== undefined) throw new RowError(row, `${what} "${value}" is already in row ${first}`);
    firstRows.set(value.toLowerCase(), row);
  }
}

/** "D1" beside "d1", or "loop_a" beside "loop-a", would split one set of nodes in two. */
function refuseLookalikes(entries: readonly Entry[], what: string, namesOf: (node: SiteNode) => string[]): void {
  const firsts = new Map<string, { name: string; row: number }>();
  for (const { row, node } of entries) {
    for (const name of namesOf(node)) {
      const parts = name.toLowerCase().match(/[\p{L}\p{M}]+|\d+/gu) ?? [name];
      const likeness = parts.map((part) => part.replace(/^0+/, '')).join(' ');
      const first = firsts.get(likeness) ?? { name, row };
      firsts.set(likeness, first);
      if (first.name === name) continue;
      const how = first.name.toLowerCase() === name.toLowerCase() ? 'case' : 'punctuation or leading zeros';
      throw new RowError(row, `${what} "${name}" differs only by ${how} from "${first.name}" in row ${first.row}`);
    }
  }
}

function refuseUnknownFeeds(entries: readonly Entry[], absent: ReadonlySet<string>): void {
  const known = new Set(entries.flatMap(({ node }) => [node.id, node.rack]));
  for (const { row, node } of entries) {
    const unknown = node.feeds?.find((name) => !known.has(name) && !absent.has(name.toLowerCase()));
    if (unknown) throw new RowError(row, `feeds names "${unknown}", which is neither a rack nor a node of this file`);
  }
}

/** Merged cells leave a rack in its first row only, and work on its shelf or switch would then miss the rest. */
function refuseUnplaced(entries: readonly Entry[]): void {
  const kinds = new Set(entries.map(({ node }) => node.kind));
  const fed = new Set(entries.flatMap(({ node }) => node.feeds ?? []));
  for (const { row, node } of entries) {
    // A switch with neither rack nor domain leads to no tray, and a request for it is refused.
    if (node.rack || node.kind === 'power_shelf' || (node.kind === 'switch' && !node.domain)) continue;
    if (kinds.has('power_shelf') && !fed.has(node.id)) {
      throw new RowError(row, `${node.id} has no rack, so work on its power shelf would miss it`);
    }
    if (kinds.has('switch') && !node.domain) {
      throw new RowError(row, `${node.id} has no rack and no nvlink_domain, so work on its switch would miss it`);
    }
  }
}
