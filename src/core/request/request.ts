import type { Activity } from './activities.js';
import type { Options } from './options.js';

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
  power: { isHard?: boolean };
  'cold-reboot': unknown;
  nmx: unknown;
}

export type ActivityRequest<Kind extends Activity = Activity> = {
  [Name in Kind]: { kind: Name } & Settings[Name];
}[Kind];

/** A request as it was sent: racks and defaults are not expanded yet. */
export interface Request extends Options {
  scope: Scope;
  activities: ActivityRequest[];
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
