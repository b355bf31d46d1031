// What is read of a BMC as work goes on: its power, its last restart and its copying of images.
import { unescape } from 'node:querystring';
import { z } from 'zod';
import type { PowerState } from '../../../core/site/hardware.js';
import type { Bmc } from './bmc.js';
import type { Layout } from './discover.js';
import { listWhole } from './members.js';
import * as resource from './resources.js';

export async function readPower(bmc: Bmc, { system }: Layout): Promise<PowerState> {
  const state = (await bmc.read(system, resource.system)).PowerState.toLowerCase();
  return state === 'on' || state === 'off' ? state : 'unknown';
}

/** As the BMC spells it, which need not be a time at all. Only a change means anything. */
export async function readLastReset(bmc: Bmc, { manager }: Layout): Promise<string> {
  return (await bmc.readIfThere(manager, resource.manager))?.LastResetTime ?? '';
}

/** The chassis that is still copying the last image to its second slot, if one is. */
export async function findBackgroundCopy(bmc: Bmc, { chassis, vendor }: Layout): Promise<string | undefined> {
  const { backgroundCopiers } = vendor;
  if (!backgroundCopiers) return undefined;
  const links = await listWhole(bmc, chassis, vendor.trayWitnesses?.chassis);
  for (const link of links.filter((one) => backgroundCopiers.test(one))) {
    const body = await bmc.readIfThere(link, z.unknown());
    if (resource.textAt(body, ['Oem', 'Nvidia', 'BackgroundCopyStatus']) === 'InProgress') return lastSegment(link);
  }
  return undefined;
}

export function lastSegment(link: string): string {
  return unescape(link.slice(link.lastIndexOf('/') + 1));
}
