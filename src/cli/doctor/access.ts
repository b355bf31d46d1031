// Who may change things, at the API and at the embedded Temporal.
import pMap from 'p-map';
import type { SiteFile } from '../../config/site-file.js';
import { USER_PREFIX } from '../../core/local-user.js';
import { someOf } from '../../core/text.js';
import { lookUpLogin } from '../../drivers/local-users.js';
import { canTellUsers } from '../../drivers/socket-owner.js';
import { describeObstacle, WAYS_ON } from '../../server/dev/keep-others-out.js';
import { findOwnNetwork } from '../../server/dev/own-network.js';
import { ok, warning, type Finding, type Verdict } from './finding.js';

export async function judgeAccess({ api: { tls, admins, bypass } }: SiteFile): Promise<Verdict> {
  const users = admins.filter((name) => name.startsWith(USER_PREFIX));
  if (tls && admins.length === users.length)
    return warning('nobody may schedule work', 'list a common name in api.admins');
  if (!tls && !(await canTellUsers()))
    return warning('this system cannot tell who calls in plaintext, so nobody may schedule work', 'set api.tls');
  const idle = bypass.filter((name) => !admins.includes(name));
  if (idle.length > 0)
    return warning(`the bypass role of ${idle.join(', ')} has no effect`, 'list them in api.admins too');
  const unknown = (await pMap(users, unknownAmong, { concurrency: 8 })).flat();
  if (unknown.length > 0)
    return warning(`this host has no ${someOf(unknown, 10)}`, 'write each as "id -un" prints it, or as user:#UID');
  if (tls) return ok('mutual TLS');
  const who = someOf(["the server's own user", 'root', ...users], 12);
  return ok(`plaintext on loopback, where anyone may read; these may change things: ${who}`);
}

async function unknownAmong(name: string): Promise<string[]> {
  const login = name.slice(USER_PREFIX.length);
  // getent would take a login of digits for a uid.
  return /^#?\d+$/.test(login) || (await lookUpLogin(login)) === login ? [] : [name];
}

/** Says nothing unless `mnme dev` would refuse the site on this host. */
export async function checkEmbeddedTemporal(): Promise<Finding[]> {
  const network = await findOwnNetwork();
  return 'command' in network ? [] : [{ check: 'embedded Temporal', ...warning(describeObstacle(network), WAYS_ON) }];
}
