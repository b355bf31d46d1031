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
