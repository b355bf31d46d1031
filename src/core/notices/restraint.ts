// What a receiver's answer asks of all that is sent to it afterwards, as Standard Webhooks and Slack have it.
import { HOUR } from '../time.js';

/** `gone`: it wants nothing more. Otherwise it wants nothing before this time. */
export type Restraint = 'gone' | { until: number };

/** A mistaken header must not silence for days what calls people. */
const WAIT_MS_MAX = HOUR;
const UNSTATED_WAIT_MS = 5000;

/** `Retry-After` is a number of seconds, or a date. */
export function restraintOf(status: number, retryAfter: string | undefined, now: number): Restraint | undefined {
  if (status === 410) return 'gone';
  const text = retryAfter?.trim() ?? '';
  const statedMs = /^\d+(?:\.\d+)?$/.test(text) ? Number(text) * 1000 : Date.parse(text) - now;
  if (statedMs > 0) return { until: now + Math.min(statedMs, WAIT_MS_MAX) };
  return status === 429 ? { until: now + UNSTATED_WAIT_MS } : undefined;
}
