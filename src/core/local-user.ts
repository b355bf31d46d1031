/** An account on the server's host. */
export interface LocalUser {
  uid: number;
  /** Unless the host knows none, or could not say in time. */
  login?: string;
  /** Root, or the server's own user. Either could edit the roles, so they have them all. */
  isOwner: boolean;
}

export const USER_PREFIX = 'user:';

/** Whether a person could read this as a user's name. No certificate may have such a one. */
export function looksLikeUser(name: string): boolean {
  return /^\s*user\s*:/i.test(name);
}

/** The name in the audit. A number has a sign before it, as some sites' logins are all digits. */
export function nameOf({ uid, login }: Pick<LocalUser, 'uid' | 'login'>): string {
  return `${USER_PREFIX}${login ?? `#${uid}`}`;
}

/** A token's name in the audit begins with the first, and the groups in the roles with the second. */
export const TOKEN_PREFIX = 'oidc:';
export const GROUP_PREFIX = 'group:';

export function looksLikeToken(name: string): boolean {
  return /^\s*(?:oidc|group)\s*:/i.test(name);
}

/** Whoever can answer for the provider can sign any token. */
export function isSafeForTokens(url: string): boolean {
  return /^(?:https:\/\/[^\s/]+|http:\/\/(?:localhost|127\.0\.0\.1)(?::\d+)?)(?:\/\S*)?$/.test(url);
}
