// How a request drains: by its own choices, and otherwise by the site's.
import type { Patience } from '../drain/patience.js';
import type { Timings } from '../operation/input.js';
import { Refusal } from '../refusal.js';
import type { DrainMode } from './options.js';
import type { Request } from './request.js';

export interface SiteDrain {
  drain: DrainMode;
  timings: Timings;
  gpusPerTray: number;
  /** Why the site's guards may not evict, if they may not. */
  evictionBar?: string;
}

type Bypasses = Pick<Request, 'repairs' | 'dangerSkipSafeguarding' | 'dangerSkipConflictExclusion'>;

/** Its nodes are out of service already, or it does not wait for their users. */
export function cannotWait({ repairs, dangerSkipSafeguarding, dangerSkipConflictExclusion }: Bypasses): boolean {
  return repairs.length > 0 || dangerSkipSafeguarding || dangerSkipConflictExclusion;
}

export function chooseDrain(
  request: Omit<Request, 'activities' | 'scope'>,
  site: SiteDrain,
  now: number,
): { timings: Timings; patience?: Patience } {
  const { finishBy, startTime = now, graceSeconds } = request;
  const graceMs = graceSeconds === undefined ? site.timings.graceMs : Math.round(graceSeconds * 1000);
  if (now >= (finishBy ?? Infinity)) throw new Refusal('INVALID_ARGUMENT', 'finish_by: it has already passed');
  if (request.onGraceExpiry === 'evict' && site.evictionBar)
    throw new Refusal('FAILED_PRECONDITION', `on_grace_expiry: ${site.evictionBar}`);

  const usual = finishBy === undefined ? site.drain : 'patient';
  const isPatient = (request.drain ?? usual) === 'patient' && !cannotWait(request);
  // Patient work evicts only if its own request says so.
  const onGraceExpiry = request.onGraceExpiry ?? (isPatient ? 'fail' : site.timings.onGraceExpiry);
  return {
    timings: { ...site.timings, graceMs, onGraceExpiry },
    ...(isPatient && { patience: { since: Math.max(now, startTime), finishBy, gpusPerTray: site.gpusPerTray } }),
  };
}
