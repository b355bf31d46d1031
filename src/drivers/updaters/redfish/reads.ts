// What is read of a BMC as work goes on: its power, its versions and its last restart.
import { unescape } from 'node:querystring';
import { z } from 'zod';
import type { Package } from '../../../core/redfish/manifest.js';
import { isNamedBy, unknownParts, type InstalledPart } from '../../../core/redfish/parts.js';
import type { PowerState } from '../../../core/site/hardware.js';
import type { Bmc } from './bmc.js';
import type { Layout } from './discover.js';
import * as resource from './resources.js';
import { BmcError } from './transport.js';

export async function readPower(bmc: Bmc, { system }: Layout): Promise<PowerState> {
  const state = (await bmc.read(system, resource.system)).PowerState.toLowerCase();
  return state === 'on' || state === 'off' ? state : 'unknown';
}

/** As the BMC spells it, which need not be a time at all. Only a change means anything. */
export async function readLastReset(bmc: Bmc, { manager }: Layout): Promise<string> {
  return (await bmc.readIfThere(manager, resource.manager))?.LastResetTime ?? '';
}

/** The parts that the packages expect or, without packages, all. An inventory can have a hundred, each a slow request. */
export async function readParts(bmc: Bmc, layout: Layout, packages?: readonly Package[]): Promise<InstalledPart[]> {
  const { inventory, vendor } = layout;
  if (!inventory) throw new BmcError('unfit', 'its BMC has no firmware inventory');
  const links = await bmc.members(inventory);
  const patterns = packages?.flatMap(({ expect }) => Object.keys(expect)) ?? ['*'];
  const likely = links.filter((link) =>
    patterns.some((pattern) => isNamedBy(pattern, { id: lastSegment(link), name: '' }, vendor)),
  );
  const parts = await readEach(bmc, likely);
  if (!packages || unknownParts(packages, parts, vendor).length === 0) return parts;
  // A member's link should end in its id, but nothing makes it.
  const rest = links.filter((link) => !likely.includes(link));
  return [...parts, ...(await readEach(bmc, rest))];
}

/** The chassis that is still copying the last image to its second slot, if one is. */
export async function findBackgroundCopy(bmc: Bmc, { chassis, vendor }: Layout): Promise<string | undefined> {
  const { backgroundCopiers } = vendor;
  if (!backgroundCopiers) return undefined;
  for (const link of (await bmc.members(chassis)).filter((one) => backgroundCopiers.test(one))) {
    const body = await bmc.readIfThere(link, z.unknown());
    if (resource.textAt(body, ['Oem', 'Nvidia', 'BackgroundCopyStatus']) === 'InProgress') return lastSegment(link);
  }
  return undefined;
}

export function lastSegment(link: string): string {
  return unescape(link.slice(link.lastIndexOf('/') + 1));
}

/** A member that is listed and cannot be read has no version, so it matches nothing. */
async function readEach(bmc: Bmc, links: readonly string[]): Promise<InstalledPart[]> {
  const parts: InstalledPart[] = [];
  for (const link of links) {
    const part = resource.installedPart.parse(await bmc.readIfThere(link, z.unknown()));
    parts.push({ ...part, id: part.id || lastSegment(link) });
  }
  return parts;
}
