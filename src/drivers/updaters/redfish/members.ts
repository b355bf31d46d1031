// A BMC that is busy may leave members out of a list, with no sign of it. Only a member's own 404 or 410 proves it gone.
import { z } from 'zod';
import type { Bmc } from './bmc.js';
import { BmcError } from './transport.js';

/**
 * The members of a collection, with those that `remember` has been told of and that are still there. `witness` is the id
 * of a member that the GPU tray's own controller would list.
 */
export async function listWhole(bmc: Bmc, link: string, witness?: string): Promise<string[]> {
  let listed = await bmc.members(link);
  if (witness && !listed.some(isOnTray(witness))) {
    const isThere = await bmc.readIfThere(`${link.replace(/\/$/, '')}/${witness}`, z.unknown());
    // The controller has just answered, so it may now be in the list.
    listed = await bmc.members(link);
    if (isThere && !listed.some(isOnTray(witness)))
      throw new BmcError('silent', `its BMC leaves ${witness} out of ${bmc.show(link)}, as it does while it is busy`);
  }
  const seen = bmc.access.known.members.get(link) ?? new Set();
  for (const member of [...seen].filter((one) => !listed.includes(one))) {
    if (await bmc.readIfThere(member, z.unknown())) listed.push(member);
    else seen.delete(member);
  }
  return listed;
}

/** Only members that matter are kept, as there is a list for each BMC of the site. */
export function remember(bmc: Bmc, link: string, members: readonly string[]): void {
  const { known } = bmc.access;
  known.members.set(link, new Set([...(known.members.get(link) ?? []), ...members]));
}

export function prefixOf(witness: string): string {
  return witness.slice(0, witness.indexOf('_') + 1);
}

function isOnTray(witness: string): (member: string) => boolean {
  return (member) => member.includes(`/${prefixOf(witness)}`);
}
