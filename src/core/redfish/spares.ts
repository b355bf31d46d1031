// Which of a device's images runs. Slots change roles with each update, so a name decides only where the BMC is silent.
import type { InstalledPart } from './parts.js';

/** What a manager or a BIOS says of its images. */
export interface Slots {
  active: InstalledPart;
  /** Takes a member of the inventory. */
  includes(part: InstalledPart): boolean;
}

/** The parts, each marked as its device says, and the images that run in place of the spare ones. */
export function markSpares(parts: readonly InstalledPart[], devices: readonly Slots[]): InstalledPart[] {
  const marked = new Map<string, InstalledPart>();
  for (const part of parts) {
    const own = devices.find(({ active }) => active.id === part.id);
    const { active } = own ?? devices.find((device) => device.includes(part) && mayReplace(device.active, part)) ?? {};
    if (active) marked.set(active.id, { ...active, role: 'running' });
    if (!own) marked.set(part.id, active ? { ...part, role: 'spare', spareOf: active.id } : part);
  }
  return [...marked.values()];
}

/** A manager may list, among its images, the firmware of all that it manages. */
function mayReplace(active: InstalledPart, { related }: InstalledPart): boolean {
  return related.length === 0 || active.related.length === 0 || related.some((link) => active.related.includes(link));
}
