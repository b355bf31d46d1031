import { hasOrder } from '../site/versions.js';
import type { Work } from './work.js';

/** The rule against downgrades cannot stop a forced request, an NVOS install, or versions that have no order. */
export function wouldOverwrite(waiting: Work, later: Work): boolean {
  const { firmware, nvos } = waiting;
  if (nvos && later.nvos && nvos.manifest !== later.nvos.manifest) return true;
  if (!firmware || !later.firmware || firmware.manifest === later.firmware.manifest) return false;
  return firmware.force || ![firmware, later.firmware].flatMap(({ manifest }) => versionsIn(manifest)).every(hasOrder);
}

/** RMS's manifests give them under `Version`, and those for Redfish under `expect`. */
function versionsIn(manifest: string): string[] {
  const versions: unknown[] = [];
  JSON.parse(manifest, (key, value: unknown) => {
    if (key === 'Version' && value) versions.push(value);
    if (key === 'expect' && value) versions.push(...Object.values(value));
    return value;
  });
  return versions.map(String);
}
