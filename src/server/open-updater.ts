import type { SiteFile } from '../config/site-file.js';
import { updaterTimings } from '../config/updaters.js';
import { withInBand } from '../drivers/updaters/in-band/updater.js';
import { missingUpdater } from '../drivers/updaters/missing.js';
import { createRedfishUpdater, type RedfishOptions } from '../drivers/updaters/redfish/updater.js';
import { createRmsUpdater } from '../drivers/updaters/rms/updater.js';
import { routeByNode } from '../drivers/updaters/route.js';
import type { Updater } from '../drivers/updaters/updater.js';
import type { Closable } from './closers.js';
import { placeOfPrograms } from './open-guards.js';

export function openUpdater(file: SiteFile, latest = () => file): Closable<Updater> {
  const { rms, credentials } = file;
  const redfish = redfishOptionsOf(file);
  const outside = routeByNode(
    rms
      ? createRmsUpdater({
          address: rms.address,
          tls: rms.tls,
          topologyType: rms.topologyType,
          channel: rms.channel,
          credentials,
        })
      : missingUpdater('it needs RMS, and the site file has no rms'),
    redfish
      ? createRedfishUpdater(redfish)
      : missingUpdater('its updater is redfish, and the site file has no redfish'),
  );
  return withInBand(outside, {
    installers: () => ({ settings: latest().installers, place: placeOfPrograms(file, latest()) }),
    settleMs: updaterTimings(file).verifyTimeoutMs / 3,
  });
}

export function redfishOptionsOf(file: SiteFile): RedfishOptions | undefined {
  const { rmsPollMs: pollIntervalMs, verifyTimeoutMs } = updaterTimings(file);
  return file.redfish && { ...file.redfish, credentials: file.credentials, pollIntervalMs, verifyTimeoutMs };
}
