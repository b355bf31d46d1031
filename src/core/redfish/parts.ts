// A BMC's firmware inventory, against what packages expect of it.
import type { ComponentVersion } from '../site/hardware.js';
import type { Package } from './manifest.js';
import type { Vendor } from './vendors.js';

/** A member of the firmware inventory. */
export interface InstalledPart {
  id: string;
  name: string;
  /** Empty if the BMC gives none. */
  version: string;
  /** An absent part may still carry the version that it last had. */
  absent: boolean;
  /** The resources that it is the firmware of. */
  related: string[];
}

/** The part's id without its version, where the vendor puts one in. */
export function stableId(id: string, { versionedId }: Vendor): string {
  return versionedId ? id.replace(versionedId, '') : id;
}

/** `*` stands for any text, and never takes in a backup or an earlier image. */
export function isNamedBy(pattern: string, { id, name }: Pick<InstalledPart, 'id' | 'name'>, vendor: Vendor): boolean {
  if (pattern.toLowerCase() === id.toLowerCase()) return true;
  if (vendor.spareImages?.test(id) || vendor.spareImages?.test(name)) return false;
  return matches(pattern, id) || matches(stableId(pattern, vendor), stableId(id, vendor));
}

/** One entry for each part that the packages expect. Where two expect the same part, the later one's version counts. */
export function compareParts(
  packages: readonly Package[],
  installed: readonly InstalledPart[],
  vendor: Vendor,
): ComponentVersion[] {
  const found = new Map<string, ComponentVersion>();
  for (const [pattern, wanted] of packages.flatMap(({ expect }) => Object.entries(expect))) {
    const parts = installed.filter((part) => isNamedBy(pattern, part, vendor));
    if (parts.length === 0) found.set(pattern, { component: pattern, installed: '', wanted, status: 'missing' });
    for (const { id, version, absent } of parts) {
      const same = version.toLowerCase() === wanted.toLowerCase();
      const status = absent || version === '' ? 'missing' : same ? 'matched' : 'mismatched';
      found.set(id, { component: stableId(id, vendor), installed: absent ? '' : version, wanted, status });
    }
  }
  return [...found.values()];
}

export function allMatch(versions: readonly ComponentVersion[]): boolean {
  return versions.length > 0 && versions.every(({ status }) => status === 'matched');
}

/** What the packages expect and the inventory does not list. */
export function unknownParts(
  packages: readonly Package[],
  installed: readonly InstalledPart[],
  vendor: Vendor,
): string[] {
  const patterns = new Set(packages.flatMap(({ expect }) => Object.keys(expect)));
  return [...patterns].filter((pattern) => !installed.some((part) => isNamedBy(pattern, part, vendor)));
}

/** Not a regular expression, which a pattern of many stars could make run for ever. */
function matches(pattern: string, text: string): boolean {
  const [head = '', ...pieces] = pattern.toLowerCase().split('*');
  const tail = pieces.pop();
  const lower = text.toLowerCase();
  if (tail === undefined) return lower === head;
  if (!lower.startsWith(head)) return false;
  let from = head.length;
  for (const piece of pieces) {
    const at = lower.indexOf(piece, from);
    if (at === -1) return false;
    from = at + piece.length;
  }
  return lower.length - tail.length >= from && lower.endsWith(tail);
}
