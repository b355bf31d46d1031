import type { Caller } from '../core/audit.js';
import { Refusal } from '../core/refusal.js';

export type Role = 'viewer' | 'admin' | 'bypass';

/** Certificates' common names. */
export interface Roles {
  viewers: readonly string[];
  admins: readonly string[];
  bypass: readonly string[];
}

export interface Access {
  caller: Caller;
  /** Refuses unless the caller has the role. `what` names the call or the fields that need it. */
  require(role: Role, what: string): void;
}

/** Plaintext is served on loopback only, where whoever can connect can also reach Temporal. */
export const LOOPBACK_CALLER: Access = { caller: { name: 'loopback', verified: true }, require: () => undefined };

const SITE_FILE_KEY: Record<Role, string> = {
  viewer: 'api.viewers',
  admin: 'api.admins',
  bypass: 'api.admins and api.bypass',
};

export function authorise(name: unknown, roles: Roles): Access {
  if (typeof name !== 'string' || name === '')
    throw new Refusal('UNAUTHENTICATED', 'the certificate must have one common name');
  const admin = roles.admins.includes(name);
  const has: Record<Role, boolean> = {
    viewer: admin || roles.viewers.includes(name),
    admin,
    bypass: admin && roles.bypass.includes(name),
  };
  return {
    caller: { name, verified: true },
    require(role, what) {
      if (has[role]) return;
      throw new Refusal(
        'PERMISSION_DENIED',
        `${what} needs the ${role} role; the site file must list "${name}" in ${SITE_FILE_KEY[role]}`,
      );
    },
  };
}
