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
  link?: string;
  /** The BMC's own word. `idle`: it does not run now, and may be no spare. */
  role?: 'running' | 'spare' | 'idle';
  /** The id of the image that runs in its place. */
  spareOf?: string;
}

/** The part's id without its version, where the vendor puts one in. */
export function stableId(id: string, { versionedId }: Vendor): string {
  return versionedId ? id.replace(versionedId, '') : id;
}

/** `*` stands for any text. */
export function isNamedBy(pattern: string, id: string, vendor: Vendor): boolean {
  return matches(pattern, id) || matches(stableId(pattern, vendor), stableId(id, vendor));
}

/** Whether the pattern could name an id that starts so. */
export function mayNameAnyOf(pattern: string, prefix: string): boolean {
  const [head = '', ...rest] = pattern.toLowerCase().split('*');
  return head.startsWith(prefix.toLowerCase()) || (rest.length > 0 && prefix.toLowerCase().startsWith(head));
}

export function isSpare({ id, name, role }: InstalledPart, { spareImages }: Vendor): boolean {
  return role === 'spare' || (role !== 'running' && [id, name].some((text) => spareImages?.test(text)));
}

/** Only what runs counts, so a spare image stands for the one that runs in its place. */
function runningParts(pattern: string, installed: readonly InstalledPart[], vendor: Vendor): InstalledPart[] {
  const named = installed.filter(({ id }) => isNamedBy(pattern, id, vendor));
  return installed.filter((part) =>
    named.includes(part) ? !isSpare(part, vendor) : named.some(({ spareOf }) => spareOf === part.id),
  );
}

/** One entry for each part that the packages expect. Where two expect the same part, the later one's version counts. */
export function compareParts(
  packages: readonly Package[],
  installed: readonly InstalledPart[],
  vendor: Vendor,
): ComponentVersion[] {
  const found = new Map<string, ComponentVersion>();
  for (const [pattern, wanted] of packages.flatMap(({ expect }) => Object.entries(expect))) {
    const parts = runningParts(pattern, installed, vendor);
    if (parts.length === 0) found.set(pattern, { component: pattern, installed: '', wanted, status: 'missing' });
    for (const { id, version, absent, role } of parts) {
      const same = version.toLowerCase() === wanted.toLowerCase();
      const status =
        absent || version === '' || (same && role === 'idle') ? 'missing' : same ? 'matched' : 'mismatched';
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
  return [...patterns].filter((pattern) => !installed.some(({ id }) => isNamedBy(pattern, id, vendor)));
}

/** The running images that the packages expect. */
export function partsOf(
  packages: readonly Package[],
  installed: readonly InstalledPart[],
  vendor: Vendor,
): InstalledPart[] {
  const patterns = packages.flatMap(({ expect }) => Object.keys(expect));
  return [...new Set(patterns.flatMap((pattern) => runningParts(pattern, installed, vendor)))];
}

/** A pattern that names only spare images, where no running one can stand for them or the packages want another version of it. */
export function findSpare(
  packages: readonly Package[],
  installed: readonly InstalledPart[],
  vendor: Vendor,
): string | undefined {
  const wanted = packages.flatMap(({ expect }) => Object.entries(expect));
  return wanted.find(([pattern, version]) => {
    const parts = runningParts(pattern, installed, vendor);
    if (parts.some(({ id }) => isNamedBy(pattern, id, vendor))) return false;
    const direct = wanted.filter(([other]) => parts.some(({ id }) => isNamedBy(other, id, vendor)));
    return parts.length === 0 || (direct.length > 0 && direct.at(-1)?.[1] !== version);
  })?.[0];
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
