import { HOUR } from './time.js';

export interface Caller {
  name: string;
  /** False for a signal sent straight to Temporal, where anyone with write access may claim any name. */
  verified: boolean;
}

export interface AuditEntry {
  at: number;
  caller: Caller;
  action: string;
  values: Record<string, string>;
  reason: string;
  /** Why it had no effect. */
  dropped?: string;
}

const DROPPED_KEPT = 50;
const DROPPED_SHOWN_AT_ONCE = 20;

/** Adds an entry. Only so many without effect are listed, so that noise cannot grow the list; history has them all. */
export function withEntry(audit: readonly AuditEntry[], entry: AuditEntry): AuditEntry[] {
  const dropped = audit.filter(isDropped);
  const evicted = isDropped(entry) && dropped.length >= DROPPED_KEPT ? dropped[0] : undefined;
  return [...audit.filter((old) => old !== evicted), entry];
}

/**
 * Whether the newest entry can wait for the next copy of the audit. Each copy goes whole into a history, and Temporal
 * terminates a workflow whose history grows too large. So a run of refused orders is copied once an hour.
 */
export function canWaitToBeShown(audit: readonly AuditEntry[], shown: readonly AuditEntry[]): boolean {
  const [newest, lastShown] = [audit.at(-1), shown.at(-1)];
  if (!newest || !lastShown || !isDropped(newest)) return false;
  const hasMany = (entries: readonly AuditEntry[]): boolean =>
    entries.filter(isDropped).length >= DROPPED_SHOWN_AT_ONCE;
  return hasMany(audit) && hasMany(shown) && newest.at - lastShown.at < HOUR;
}

function isDropped({ dropped }: AuditEntry): boolean {
  return dropped !== undefined;
}

export const UNVERIFIED: Caller = { name: 'someone with access to Temporal', verified: false };
