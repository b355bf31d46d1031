import type { Caller } from '../core/audit.js';
import {
  looksLikeUser,
  nameOf,
  USER_PREFIX,
  looksLikeToken,
  TOKEN_PREFIX,
  GROUP_PREFIX,
  type LocalUser,
} from '../core/local-user.js';
import { Refusal } from '../core/refusal.js';
import { someOf } from '../core/text.js';
import { createTokenCheck, type OidcSettings } from '../drivers/oidc.js';

export type Role = 'viewer' | 'admin' | 'bypass';

/** Certificates' common names, users of the host as `user:NAME`, and a token's groups as `group:NAME`. */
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

/** For a system that cannot tell its users apart, where the site is simulated or its owner trusts them all. */
export const TRUSTED_CALLER: Access = { caller: { name: 'loopback', verified: true }, require: () => undefined };

const SITE_FILE_KEY: Record<Role, string> = {
  viewer: 'api.viewers',
  admin: 'api.admins',
  bypass: 'api.admins and api.bypass',
};

/** `name` is the common name of a certificate that the CA has signed. */
export function authorise(name: unknown, roles: Roles): Access {
  if (typeof name !== 'string' || name === '')
    throw new Refusal('UNAUTHENTICATED', 'show a certificate with one common name, or a token if the site takes them');
  if (looksLikeUser(name)) {
    throw new Refusal(
      'UNAUTHENTICATED',
      `the certificate's common name is "${name}", but "${USER_PREFIX}" begins only the names of the host's users; use a certificate with another name`,
    );
  }
  if (looksLikeToken(name))
    throw new Refusal(
      'UNAUTHENTICATED',
      `the certificate's common name is "${name}", which would pass for a token's; use a certificate with another name`,
    );
  const has = rolesOf([name], roles);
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

/** Takes a call's `authorization` header. Nothing if it has none, or if the site takes no tokens. */
export type TokenDoor = (header: unknown) => Promise<Access | undefined>;

export function tokenDoor(oidc: OidcSettings | undefined, roles: () => Roles): TokenDoor {
  const check = oidc && createTokenCheck(oidc);
  return async (header) => {
    const token = typeof header === 'string' && /^Bearer +(\S+)$/i.exec(header)?.[1];
    if (!check || !token) return undefined;
    const bearer = await check(token);
    const name = `${TOKEN_PREFIX}${bearer.name}`;
    const has = rolesOf(
      bearer.groups.map((group) => `${GROUP_PREFIX}${group}`),
      roles(),
    );
    return {
      caller: { name, verified: true },
      require(role, what) {
        if (has[role]) return;
        const groups = someOf(bearer.groups, 10) || 'it has none';
        throw new Refusal(
          'PERMISSION_DENIED',
          `${what} needs the ${role} role; the site file must list one of the token's groups (${groups}) as group:NAME in ${SITE_FILE_KEY[role]}`,
        );
      },
    };
  };
}

/** For a plaintext connection, on which anyone may read. `user` is missing if the system could not tell who it is. */
export function authoriseUser(user: LocalUser | undefined, roles: Roles): Access {
  if (!user) return UNKNOWN_USER;
  const name = nameOf(user);
  const has = rolesOf([name, nameOf({ uid: user.uid })], roles);
  return {
    caller: { name, verified: true },
    require(role, what) {
      if (role === 'viewer' || user.isOwner || has[role]) return;
      const who = user.login ? `the user ${user.login}` : `uid ${user.uid}, for which this host gave no name,`;
      throw new Refusal(
        'PERMISSION_DENIED',
        `${what} needs the ${role} role, which ${who} does not have; call as the server's own user or as root, or list "${name}" in ${SITE_FILE_KEY[role]} of the site file`,
      );
    },
  };
}

const UNKNOWN_USER: Access = {
  caller: { name: 'an unknown user', verified: false },
  require(role, what) {
    if (role === 'viewer') return;
    throw new Refusal(
      'UNAUTHENTICATED',
      `${what} needs the ${role} role, but /proc/net/tcp does not say which user has this connection open; ` +
        "call from the server's own Linux host and wait for the answer, or use certificates (api.tls in the site file)",
    );
  },
};

function rolesOf(names: readonly string[], roles: Roles): Record<Role, boolean> {
  const isIn = (list: readonly string[]): boolean => names.some((name) => list.includes(name));
  const admin = isIn(roles.admins);
  return { viewer: admin || isIn(roles.viewers), admin, bypass: admin && isIn(roles.bypass) };
}
