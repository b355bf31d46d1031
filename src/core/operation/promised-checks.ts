// Work gets at least the checks that the site had when it was accepted (P13).
import type { Request } from '../request/request.js';
import type { Work } from '../request/work.js';
import type { Binding } from '../site/binding.js';
import { isCalledFor, outlineOf, type CheckOutline } from './checks.js';

export interface PromisedChecks {
  /** When the operation, or its rollout, was accepted. */
  at: number;
  checks: CheckOutline[];
}

export function promiseChecks(
  all: readonly CheckOutline[],
  at: number,
  work: Work,
  request: Pick<Request, 'repairs'>,
): PromisedChecks | undefined {
  const checks = all.filter((check) => isCalledFor(check, work, request));
  return checks.length > 0 ? { at, checks: checks.map(outlineOf) } : undefined;
}

/** The promised checks that this site file lacks, and that nobody has dropped. */
export function lackingChecks(
  { at, checks }: PromisedChecks,
  listed: readonly CheckOutline[],
  dropped: Binding['droppedChecks'] = [],
): CheckOutline[] {
  const isSettled = (name: string): boolean =>
    listed.some((one) => one.name === name) || dropped.some((one) => one.name === name && one.at >= at);
  return checks.filter(({ name }) => !isSettled(name));
}

/** The site file's checks in its order, with each that it lacks in its promised place. A promised one runs whatever its `after` has become. */
export function checksToRun(
  promised: readonly CheckOutline[],
  listed: readonly CheckOutline[],
  lacking: readonly CheckOutline[],
): CheckOutline[] {
  const all = listed.map((check) =>
    outlineOf(promised.some(({ name }) => name === check.name) ? { ...check, after: undefined } : check),
  );
  for (const check of lacking) all.splice(promised.indexOf(check), 0, check);
  return all;
}

export const WAYS_PAST_LACKING = 'put it back, or go without it by "mnme drop-check"';

export function describeLackingCheck(name: string): string {
  return `its plan promised the check ${name}, which has left the site file; ${WAYS_PAST_LACKING}`;
}
