import { createHash } from 'node:crypto';
import type { Reading } from '../../core/site/hardware.js';
import type { SiteNode } from '../../core/site/node.js';
import { messageOf } from '../../core/text.js';
import { Secrets } from './rms/secrets.js';

export interface Login {
  username: string;
  password: string;
}

/** Called anew for each request, so that passwords can change while mnme runs. It may throw. */
export type LoginSource = (nodeId?: string) => Login;

export interface DeviceCredentials {
  bmc?: LoginSource;
  nvos?: LoginSource;
  /** BMC logins, by the name in the inventory's column `login`. */
  logins?: ReadonlyMap<string, LoginSource>;
}

/** The node's login to its BMC or its NVOS. `secrets` learns the password, to keep it out of what comes back. */
export function resolveLogin(
  credentials: DeviceCredentials,
  device: 'bmc' | 'nvos',
  node: Partial<Pick<SiteNode, 'id' | 'login'>>,
  secrets: Secrets,
): Reading<Login> {
  const own = device === 'bmc' ? node.login : undefined;
  const key = own === undefined ? `credentials.${device}` : `credentials.logins.${own}`;
  try {
    const value = (own === undefined ? credentials[device] : credentials.logins?.get(own))?.(node.id);
    if (!value) return { ok: false, error: `the site file has no ${key}` };
    secrets.remember(value.password);
    return { ok: true, value };
  } catch (error) {
    return { ok: false, error: `cannot read ${key}: ${secrets.scrub(messageOf(error))}` };
  }
}

/**
 * Tells a corrected login from the one that a device refused, 255 times in 256. It is stored, so it is one byte, which
 * cannot confirm a guess at a password.
 */
export function loginHint(credentials: DeviceCredentials, node: SiteNode): number {
  const devices = node.kind === 'switch' ? (['bmc', 'nvos'] as const) : (['bmc'] as const);
  const logins = devices.map((device) => resolveLogin(credentials, device, node, new Secrets()));
  return createHash('sha256').update(JSON.stringify(logins)).digest().readUInt8();
}
