import pMap from 'p-map';
import { objectionToJoining } from '../core/in-band/joining.js';
import { readInBand } from '../core/in-band/manifest.js';
import { withWholeDomains } from '../core/request/wholes.js';
import type { Work } from '../core/request/work.js';
import type { SiteNode } from '../core/site/node.js';
import { isRetired } from '../core/site/retired.js';
import type { Topology } from '../core/site/topology.js';
import { HostInstaller } from '../drivers/updaters/in-band/installer.js';
import type { Drivers } from './drivers.js';

/** Why this remedy or reinstatement would leave the tray's domain on two versions of what it runs together. */
export async function findObjectionToJoining(
  drivers: Drivers,
  topology: Topology,
  tray: SiteNode,
  { firmware, reinstates }: Work,
): Promise<string | undefined> {
  const parts = firmware ? readInBand(firmware.manifest, 'the manifest', firmware.components).parts : [];
  const others = withWholeDomains(topology, [tray]).filter((one) => one.id !== tray.id && !isRetired(topology, one));
  for (const settings of drivers.installers.filter(({ isTogether }) => isTogether)) {
    const { name } = settings;
    const wanted = parts.find((part) => part.name.toLowerCase() === name.toLowerCase())?.version;
    if (!wanted && !reinstates) continue;
    const installer = new HostInstaller(settings, { name, version: wanted ?? '' }, drivers.programPlace());
    const objection = objectionToJoining({
      installer: name,
      own: wanted ?? (await installer.readVersion(tray)),
      others: await pMap(others, (other) => installer.readVersion(other)),
    });
    if (objection) return objection;
  }
  return undefined;
}
