import { log } from '../../drivers/log.js';
import { canTellUsers } from '../../drivers/socket-owner.js';
import { findOwnNetwork, type OwnNetwork } from './own-network.js';
import { keepPrivate } from './private-folder.js';

export interface Defences {
  /** For the embedded Temporal. Without it, every user of the host can reach that. */
  network?: OwnNetwork;
  /** The system can tell no user from another, so the API takes them all for admins. */
  trustsUnknown: boolean;
}

/** Keeps the host's other users from the embedded Temporal. Only a simulated site runs unasked where that cannot be. */
export async function keepOthersOut(options: {
  site?: string;
  data: string;
  trustLocalUsers?: boolean;
}): Promise<Defences> {
  if (!options.trustLocalUsers) {
    keepPrivate(options.data);
    const network = await findOwnNetwork();
    if ('command' in network) return { network, trustsUnknown: false };
    if (options.site) throw new Error(`${describeObstacle(network)}; ${WAYS_ON}`);
  }
  log.warn('every user of this host can reach the embedded Temporal, and so change anything');
  return { trustsUnknown: !(await canTellUsers()) };
}

export function describeObstacle({ obstacle }: { obstacle: string }): string {
  return `"mnme dev --site" must keep this host's other users from its Temporal, in a network namespace, but ${obstacle}`;
}

export const WAYS_ON =
  'mend that, or use "mnme serve" with a Temporal that checks its callers, or, if every user of this host may change the site, give "mnme dev" --trust-local-users';
