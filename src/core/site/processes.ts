// What each running process says of itself, and what is amiss among them.
import prettyMs from 'pretty-ms';
import { z } from 'zod';
import { shortHash } from '../hash.js';
import type { Notice } from '../notices/notice.js';
import { someOf } from '../text.js';

export const CLOCK_OFF_MS = 60_000;

export const reportSchema = z.object({
  /** Its host and its process id. */
  name: z.string(),
  /** A digest of each key of its site file, as it is in force. */
  settings: z.record(z.string(), z.string()),
  /** A digest of the name of each check that it can run. Only a worker has any. */
  checks: z.array(z.string()).optional(),
  /** The keys that have been edited, and need a restart. */
  pending: z.string().optional(),
  /** Why its site file cannot be read. */
  broken: z.string().optional(),
  /** It has not yet seen that its inventory is the namespace's site. */
  isUnverified: z.boolean().optional(),
  /** How far its host's clock is ahead of Temporal's. */
  aheadMs: z.number(),
});
export type ProcessReport = z.infer<typeof reportSchema>;

export interface Trouble {
  about: 'site file' | 'site' | 'clock';
  /** The process starts no work. */
  stopsWork?: boolean;
  detail: string;
  fix: string;
}

/** A site file's contents as YAML gave them, so that comments, layout and the order of keys do not count. */
export type Written = Readonly<Record<string, unknown>>;

const LIVE_KEYS =
  'admission baseline breaker budget checks freezes installers manifests remediation secrets windows'.split(' ');
const LIVE_API_KEYS = ['viewers', 'admins', 'bypass'];

const isMapping = (value: unknown): value is Written =>
  typeof value === 'object' && value !== null && !Array.isArray(value);
const keysOf = (...all: object[]): string[] => [...new Set(all.flatMap(Object.keys))].sort();

function textOf(value: unknown): string {
  return JSON.stringify(value ?? null, (_, inner: unknown) =>
    isMapping(inner) ? Object.fromEntries(keysOf(inner).map((key) => [key, inner[key]])) : inner,
  );
}

function withKeysOf(base: Written, other: Written, keys: readonly string[]): Written {
  return { ...base, ...Object.fromEntries(keys.map((key) => [key, other[key]])) };
}

/** What a process runs on: the file of its start, with the keys that need no restart as they are now. */
export function inForce(atStart: Written, latest: Written): Written {
  const api = withKeysOf((atStart.api ?? {}) as Written, (latest.api ?? {}) as Written, LIVE_API_KEYS);
  return { ...withKeysOf(atStart, latest, LIVE_KEYS), api };
}

const isEmpty = (value: unknown): boolean => ['null', '[]', '{}'].includes(textOf(value));

/** Such as `safeguard.grace`. */
export function keysThatDiffer(a: Written, b: Written): string[] {
  return keysOf(a, b).flatMap((key) => {
    const [one, other] = [a[key] ?? {}, b[key] ?? {}];
    if (isMapping(one) && isMapping(other)) return keysThatDiffer(one, other).map((inner) => `${key}.${inner}`);
    return textOf(one) === textOf(other) || (isEmpty(one) && isEmpty(other)) ? [] : [key];
  });
}

/** A whole report must fit in 1,000 bytes. */
export function tinyDigest(text: string): string {
  return shortHash(text).slice(0, 4);
}

export function runsCheck({ checks = [] }: ProcessReport, name: string): boolean {
  return checks.includes(tinyDigest(name));
}

export function digestsOf(written: Written): Record<string, string> {
  const keys = keysOf(written).filter((key) => !isEmpty(written[key]));
  return Object.fromEntries(keys.map((key) => [key, tinyDigest(textOf(written[key]))]));
}

/** The processes' names, in groups that run on the same settings. */
export function bySettings(reports: readonly ProcessReport[]): string[][] {
  const groups = Map.groupBy(reports, ({ settings }) => textOf(settings));
  return [...groups.values()].map((group) => group.map(({ name }) => name));
}

export function clockTrouble(whose: string, aheadMs: number): Trouble[] {
  if (Math.abs(aheadMs) <= CLOCK_OFF_MS) return [];
  const by = `${prettyMs(Math.abs(aheadMs), { unitCount: 2, secondsDecimalDigits: 0 })} ${aheadMs > 0 ? 'ahead of' : 'behind'}`;
  const fix = "set the clocks right, with NTP; meanwhile mnme goes by Temporal's";
  return [{ about: 'clock', detail: `the clock of ${whose} is ${by} Temporal's`, fix }];
}

/** `given` is a site file that they should all run on. */
export function troublesOf(reports: readonly ProcessReport[], given?: Written): Trouble[] {
  const groups = bySettings(reports);
  const differing = keysOf(...reports.map(({ settings }) => settings)).filter(
    (key) => new Set(reports.map(({ settings }) => settings[key])).size > 1,
  );
  const split: Trouble = {
    about: 'site file',
    detail: `processes run on site files that differ in ${differing.join(', ')}: ${groups.map((names) => someOf(names)).join(' against ')}`,
    fix: 'give every process the same site file',
  };
  return [...(groups.length > 1 ? [split] : []), ...reports.flatMap((report) => [...troublesOfOne(report, given)])];
}

function* troublesOfOne(report: ProcessReport, given: Written | undefined): Iterable<Trouble> {
  const { name, settings, pending, broken, isUnverified, aheadMs } = report;
  const unlike = given ? keysThatDiffer(settings, digestsOf(given)).join(', ') : '';
  if (broken) {
    const detail = `${name} starts no new work, as its site file is broken: ${broken}`;
    yield { about: 'site file', stopsWork: true, detail, fix: 'mend the file; that needs no restart' };
  } else if (pending) yield { about: 'site file', detail: `${name} has not taken up ${pending}`, fix: 'restart it' };
  else if (unlike) {
    const detail = `${name} runs on a site file that differs from this one in ${unlike}`;
    yield { about: 'site file', detail, fix: 'give every process the same site file' };
  }
  if (isUnverified) {
    const detail = `${name} does no work, as it cannot tell yet whether its inventory is this namespace's site`;
    yield { about: 'site', stopsWork: true, detail, fix: 'bring its inventory back; that needs no restart' };
  }
  yield* clockTrouble(name, aheadMs);
}

/** `edition` is the same for every process that reads this edit of this file. */
export function noticeOfBrokenFile(path: string, why: string, edition: string, at: number): Notice {
  return {
    key: `paused-site-file-${shortHash(`${edition} ${why}`)}`,
    type: 'paused',
    subject: 'site',
    summary: 'the site file is broken, so no new work starts until it is mended',
    reason: why,
    nodes: [],
    command: `mnme doctor --site ${path}`,
    at,
  };
}
