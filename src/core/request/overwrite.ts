import { orderOf } from '../site/versions.js';
import type { Work } from './work.js';

/** The rule against downgrades cannot stop a forced request, an NVOS install, or versions that have no order. */
export function wouldOverwrite(waiting: Work, later: Work): boolean {
  const { firmware, nvos } = waiting;
  if (nvos && later.nvos && nvos.manifest !== later.nvos.manifest) return true;
  if (!firmware || !later.firmware || firmware.manifest === later.firmware.manifest) return false;
  if (firmware.force) return true;
  const [ours, theirs] = [versionsIn(firmware.manifest), versionsIn(later.firmware.manifest)];
  // One name may stand for the parts of several boards, each with a shape of its own.
  return [...ours].some(([part, versions]) =>
    versions.some((version) => theirs.get(part)?.every((other) => !orderOf(other, version))),
  );
}

/** By part. RMS's manifests give them under `Version`, and those for Redfish under `expect`. */
function versionsIn(manifest: string): Map<string, string[]> {
  const versions = new Map<string, string[]>();
  const add = (part: unknown, version: unknown): void => {
    const name = String(part).toLowerCase();
    versions.getOrInsert(name, []).push(String(version));
  };
  JSON.parse(manifest, function (this: Record<string, unknown>, key, value: unknown) {
    if (key === 'Version' && value) add(this.Component, value);
    if (key === 'expect' && value) for (const [part, version] of Object.entries(value)) add(part, version);
    return value;
  });
  return versions;
}
