import type { Where } from '../site/labels.js';
import type { Activity } from './activities.js';

export const DRAIN_MODES = ['now', 'patient'] as const;
export type DrainMode = (typeof DRAIN_MODES)[number];

export interface Scope {
  machineIds: string[];
  switchIds: string[];
  powerShelfIds: string[];
  racks: string[];
}

/** What a request may say of each activity. */
interface Settings {
  firmware: { manifest: string; components: string[]; force: boolean; accessToken?: string };
  nvos: { manifest: string; accessToken?: string };
  power: unknown;
  nmx: unknown;
}

export type ActivityRequest<Kind extends Activity = Activity> = {
  [Name in Kind]: { kind: Name } & Settings[Name];
}[Kind];

/** A request as it was sent: racks and defaults are not expanded yet. */
export interface Request {
  scope: Scope;
  activities: ActivityRequest[];
  extraSafeguardNodes: Scope;
  dangerSkipSafeguarding: boolean;
  ignoredHealthAlertClassifications: string[];
  dangerSkipConflictExclusion: boolean;
  reason: string;
  /** Held operations whose nodes this one may take over. */
  repairs: string[];
  releaseOnFailure: boolean;
  startTime?: number;
  expireTime?: number;
  /** These four are the site's, unless the request has its own. */
  drain?: DrainMode;
  finishBy?: number;
  graceSeconds?: number;
  onGraceExpiry?: 'fail' | 'evict';
  /** Absent if it is normal. */
  priority?: 'urgent' | 'low';
  ignoreWindows?: boolean;
  /** These two narrow the scope. */
  where?: Where;
  exclude?: string[];
  /** It is a take, for this long, and has no activities. */
  takeSeconds?: number;
}

export function namesIn({ racks, machineIds, switchIds, powerShelfIds }: Scope): string[] {
  return [...racks, ...machineIds, ...switchIds, ...powerShelfIds];
}

export function utf8Bytes(text: string): number {
  return new TextEncoder().encode(text).length;
}

export function storedBytes(value: unknown): number {
  return utf8Bytes(JSON.stringify(value));
}

/**
 * The same text for equivalent requests. Secrets are left out, and so are empty fields, so that a request sent before
 * a field existed still equals itself afterwards.
 */
export function canonicalForm(request: object): string {
  return JSON.stringify(request, (key, value: unknown) => {
    if (key === 'accessToken' || value === false || value === '') return undefined;
    if (Array.isArray(value)) return value.length > 0 ? value : undefined;
    if (typeof value !== 'object' || value === null) return value;
    return Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)));
  });
}

/** The parts of a request that need the bypass role, by their field names, with their values. */
export function bypassesOf(request: Omit<Request, 'activities' | 'scope'>): Record<string, string> {
  const { ignoredHealthAlertClassifications: ignored, repairs } = request;
  return {
    ...(request.dangerSkipSafeguarding && { danger_skip_safeguarding: 'true' }),
    ...(request.dangerSkipConflictExclusion && { danger_skip_conflict_exclusion: 'true' }),
    ...(ignored.length > 0 && { ignored_health_alert_classifications: ignored.join(', ') }),
    ...(repairs.length > 0 && { repairs: repairs.join(', ') }),
    ...(request.releaseOnFailure && { release_on_failure: 'true' }),
    ...(request.onGraceExpiry === 'evict' && { on_grace_expiry: 'evict' }),
    ...(request.ignoreWindows && { ignore_windows: 'true' }),
  };
}
