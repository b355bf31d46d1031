import { DAY, HOUR } from './time.js';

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

/** The record has every entry. A status has those that its workflow lists. */
export function latestOf(audit: readonly AuditEntry[]): AuditEntry[] {
  const left = new Set(audit.filter(isDropped).slice(0, -DROPPED_KEPT));
  return audit.filter((entry) => !left.has(entry));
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

/**
 * Whether an order that can have no effect is still sent, for the audit's sake. A run takes only 10,000 signals, so
 * once the audit shows that a caller keeps giving it, once a day is enough.
 */
export function isWorthAuditing(
  audit: readonly AuditEntry[],
  entry: Pick<AuditEntry, 'at' | 'caller' | 'action' | 'dropped'>,
): boolean {
  const alike = audit.filter(
    (old) =>
      old.action === entry.action && old.caller.name === entry.caller.name && isDropped(old) === isDropped(entry),
  );
  // In a full list each new entry pushes one out, so a few callers would never reach their share.
  const share = isDropped(entry) && audit.filter(isDropped).length >= DROPPED_KEPT ? 1 : DROPPED_SHOWN_AT_ONCE;
  return alike.length < share || entry.at - (alike.at(-1)?.at ?? 0) >= DAY;
}

/** What an order will come to, if it is sure to have no effect: it is refused, or what it asks for is under way. */
export interface NoEffect {
  objection?: string;
}

function isDropped({ dropped }: Pick<AuditEntry, 'dropped'>): boolean {
  return dropped !== undefined;
}

export const UNVERIFIED: Caller = { name: 'someone with access to Temporal', verified: false };

export function wasForced(audit: readonly AuditEntry[]): boolean {
  return audit.some(({ action, dropped }) => action === 'force-release' && !dropped);
}
