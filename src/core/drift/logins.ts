// Devices that have refused the baseline's login. One more try at every survey would lock their accounts.
import { shortHash } from '../hash.js';
import type { SiteNode } from '../site/node.js';
import { count } from '../text.js';
import { DAY, HOUR, MINUTE } from '../time.js';

export const MOST_REFUSALS = 4000;
/** The first is longer than any lock-out window that is known. */
const PAUSES_MS = [15 * MINUTE, HOUR, 4 * HOUR, 16 * HOUR, DAY];
/** A node that has not been tried for this long has left the site. */
const KEPT_MS = 60 * DAY;
const MOST_LOGINS = 4;

/**
 * The hints of the logins that it refused, as workers may differ in theirs; how often; and, in seconds, when first and
 * when last. It is a tuple, as thousands must fit in one record.
 */
type LoginRefusal = [hints: number[], times: number, first: number, last: number];

/** By `deviceKey`. */
export type Refusals = Record<string, LoginRefusal>;

export interface LoginsNews {
  at: number;
  refused: { key: string; hint: number }[];
  accepted: string[];
}

/** A node whose address is corrected is another device. */
export function deviceKey({ id, bmcIp, bmcPort, hostIp }: SiteNode): string {
  return shortHash([id, bmcIp, bmcPort, hostIp].join());
}

/** Says whether a device must be left alone now. `hint` tells its present login from most others. */
export function pausesOf(refusals: Refusals, now: number): (key: string, hint: () => number) => boolean {
  const standing = new Map(Object.entries(refusals).filter(([, refusal]) => now < endOfPause(refusal)));
  // A record that is full cannot learn of more devices, so a login that it knows to be refused is tried on none.
  const isFull = Object.keys(refusals).length >= MOST_REFUSALS;
  const everywhere = isFull ? [...new Set([...standing.values()].flatMap(([hints]) => hints))] : [];
  return (key, hint) => {
    const hints = Object.hasOwn(refusals, key) ? (standing.get(key)?.[0] ?? []) : everywhere;
    return hints.length > 0 && hints.includes(hint());
  };
}

/** The same news twice counts once. */
export function withLogins(refusals: Refusals, { at, refused, accepted }: LoginsNews): Refusals {
  const second = Math.floor(at / 1000);
  const kept = new Map(Object.entries(refusals).filter(([, [, , , last]]) => at - last * 1000 < KEPT_MS));
  for (const key of accepted) kept.delete(key);
  for (const { key, hint } of refused) {
    const [hints = [], times = 0, first = second, last = 0] = kept.get(key) ?? [];
    if ((last >= second && hints.includes(hint)) || (times === 0 && kept.size >= MOST_REFUSALS)) continue;
    kept.set(key, [[...new Set([hint, ...hints])].slice(0, MOST_LOGINS), times + 1, first, second]);
  }
  return Object.fromEntries(kept);
}

/**
 * When a person should first have heard of this device, if they should. A BMC that our own work restarts may refuse a good
 * password, so one refusal says nothing of a node that is being worked on.
 */
export function worthTellingSince(refusal: LoginRefusal | undefined, isWorkedOn: boolean): number | undefined {
  const [, times = 0, first = 0] = refusal ?? [];
  return times > (isWorkedOn ? 1 : 0) ? first * 1000 : undefined;
}

export function describeRefusals(devices: number): string {
  return `${count(devices, 'device')} ${devices === 1 ? 'refuses' : 'refuse'} the login`;
}

export const REFUSAL_ADVICE =
  'Surveys try it ever more rarely, to avoid a lock-out. Correct the password, or correct the device and run "mnme drift"';

function endOfPause([, times, , last]: LoginRefusal): number {
  return last * 1000 + (PAUSES_MS[times - 1] ?? DAY);
}
