import { readManifest } from '../config/read-manifest.js';
import type { SiteFile } from '../config/site-file.js';
import { Refusal } from '../core/refusal.js';
import type { ImageActivity } from '../core/request/activities.js';
import type { WorkDefaults } from '../core/request/plan-work.js';
import { messageOf } from '../core/text.js';
import type { Keyring } from '../drivers/keyring.js';

/** What a request leaves to the site. Manifests follow the file as it is edited. */
export function workDefaultsOf(latest: () => SiteFile, keyring: Keyring): WorkDefaults {
  const { rms, redfish } = latest();
  return {
    manifest: (activity) => readDefaultManifest(latest(), activity),
    hasFabricTopology: rms?.topologyType !== undefined,
    channel: rms?.channel,
    get installers() {
      return latest().installers;
    },
    withoutRms: !rms,
    meshOnly: !rms && !redfish,
    seal: keyring.seal,
  };
}

export function readDefaultManifest({ manifests }: SiteFile, activity: ImageActivity): string | undefined {
  const path = manifests[activity];
  try {
    return path && readManifest(path);
  } catch (error) {
    throw new Refusal('FAILED_PRECONDITION', `manifests.${activity}: ${messageOf(error)}`);
  }
}
