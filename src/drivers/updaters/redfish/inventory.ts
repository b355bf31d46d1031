// A BMC's firmware inventory, with its word on which images run.
import { z } from 'zod';
import type { Package } from '../../../core/redfish/manifest.js';
import { isNamedBy, mayNameAnyOf, unknownParts, type InstalledPart } from '../../../core/redfish/parts.js';
import { markSpares, type Slots } from '../../../core/redfish/spares.js';
import type { Bmc } from './bmc.js';
import type { Layout } from './discover.js';
import { listWhole, prefixOf, remember } from './members.js';
import { lastSegment } from './reads.js';
import * as resource from './resources.js';
import { BmcError } from './transport.js';

/** The parts that the packages expect. An inventory can have a hundred, each a slow request. */
export async function readParts(bmc: Bmc, layout: Layout, packages: readonly Package[]): Promise<InstalledPart[]> {
  const { vendor } = layout;
  const patterns = packages.flatMap(({ expect }) => Object.keys(expect));
  const isExpected = (id: string): boolean => patterns.some((pattern) => isNamedBy(pattern, id, vendor));
  const witness = vendor.trayWitnesses?.inventory;
  const concernsTray = witness && patterns.some((pattern) => mayNameAnyOf(pattern, prefixOf(witness)));
  const links = await listWhole(bmc, inventoryOf(layout), concernsTray ? witness : undefined);

  const likely = links.filter((link) => isExpected(lastSegment(link)));
  remember(bmc, layout.inventory, likely);
  const parts: InstalledPart[] = [];
  for (const link of likely) parts.push(await readPart(bmc, link));
  // A member's link should end in its id, but nothing makes it.
  if (unknownParts(packages, parts, vendor).length > 0)
    for (const link of links.filter((one) => !likely.includes(one))) parts.push(await readPart(bmc, link));
  const expected = parts.filter(({ id }) => isExpected(id));
  return markSpares(expected, await readSlots(bmc, layout, expected));
}

/** For people to read, so a member that does not answer only lacks its version. */
export async function readAllParts(bmc: Bmc, layout: Layout): Promise<InstalledPart[]> {
  const parts: InstalledPart[] = [];
  for (const link of await bmc.members(inventoryOf(layout))) parts.push(partOf(link, (await bmc.get(link)).body));
  return markSpares(parts, await readSlots(bmc, layout, parts));
}

function inventoryOf({ inventory }: Layout): string {
  if (!inventory) throw new BmcError('unfit', 'its BMC has no firmware inventory');
  return inventory;
}

/** A member that is listed and is not there has no version, so it matches nothing. */
async function readPart(bmc: Bmc, link: string): Promise<InstalledPart> {
  return partOf(link, await bmc.readIfThere(link, z.unknown()));
}

function partOf(link: string, body: unknown): InstalledPart {
  const part = resource.installedPart.parse(body);
  return { ...part, link, id: part.id || lastSegment(link) };
}

/** Asks the devices that these parts may be the firmware of. */
async function readSlots(bmc: Bmc, layout: Layout, parts: readonly InstalledPart[]): Promise<Slots[]> {
  const { manager, bios } = layout;
  const related = parts.flatMap((part) => part.related);
  const managers = new Set([manager, ...related.filter((link) => /\/Managers\/[^/]+$/.test(link))]);
  const asksBios = related.includes(bios) || parts.some(({ id, name }) => /bios|uefi/i.test(`${id} ${name}`));
  const found = [await readNumberedSlots(bmc, layout, parts)];
  for (const device of [...managers, ...(asksBios && bios ? [bios] : [])]) {
    // A BIOS's settings may need a licence that its firmware does not.
    const said = await bmc.readIfThere(device, resource.images).catch((error: unknown) => {
      if (device !== bios || !(error instanceof BmcError) || error.kind !== 'unfit') throw error;
    });
    if (!said?.active) continue;
    const includes = ({ link = '', related }: InstalledPart): boolean =>
      link === said.active ||
      (said.all.length > 0 ? said.all.includes(link) : device !== bios && related.includes(device));
    if (!parts.some(includes)) continue;
    found.push({
      active: parts.find(({ link }) => link === said.active) ?? (await readPart(bmc, said.active)),
      includes,
    });
  }
  return found.flatMap((slots) => slots ?? []);
}

async function readNumberedSlots(
  bmc: Bmc,
  layout: Layout,
  parts: readonly InstalledPart[],
): Promise<Slots | undefined> {
  const { ids, activeAt = [] } = layout.vendor.numberedSlots ?? {};
  const includes = ({ id }: InstalledPart): boolean => ids?.test(id) ?? false;
  const slot = parts.find(includes)?.link;
  const number = slot && resource.textAt(await bmc.read(layout.updateService, z.unknown()), activeAt);
  if (!slot || !number || !/^\d$/.test(number)) return undefined;
  return { active: await readPart(bmc, slot.replace(/\d$/, number)), includes };
}
