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

/** Adds an entry. Only so many without effect are listed, so that noise cannot grow the list; history has them all. */
export function withEntry(audit: readonly AuditEntry[], entry: AuditEntry): AuditEntry[] {
  const dropped = audit.filter((old) => old.dropped !== undefined);
  const evicted = entry.dropped !== undefined && dropped.length >= DROPPED_KEPT ? dropped[0] : undefined;
  return [...audit.filter((old) => old !== evicted), entry];
}

export const UNVERIFIED: Caller = { name: 'someone with access to Temporal', verified: false };
