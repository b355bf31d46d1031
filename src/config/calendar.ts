// Windows, freezes and budgets per group. Each message completes "expected ...".
import { DateTime } from 'luxon';
import { z } from 'zod';
import type { Freeze } from '../core/calendar/calendar.js';
import { DAYS, isEverUsable, type Window } from '../core/calendar/openings.js';
import { LIMITS } from '../core/limits.js';
import type { GroupBudget } from '../core/site/group-budgets.js';
import { BUILT_IN_COLUMNS } from '../core/site/labels.js';
import type { SiteFile } from './site-file.js';
import { countOrPercent, duration, keys, listOf, text } from './values.js';
import { zone } from './zone.js';

const MINUTES_A_DAY = 1440;
const WEEKDAYS = ['monday', 'tuesday', 'wednesday', 'thursday', 'friday', 'saturday', 'sunday'];

/** Spelt as the API spells it, so that "NVLink Domain" is the built-in column. */
export const column: z.ZodType<string> = text
  .max(LIMITS.nameLength, `at most ${LIMITS.nameLength} characters`)
  .transform((name) => BUILT_IN_COLUMNS.find((known) => known === name.toLowerCase().replace(/[ -]/g, '_')) ?? name);

const day = text.transform((name, context) => {
  const known = DAYS[WEEKDAYS.findIndex((weekday) => name.length >= 3 && weekday.startsWith(name.toLowerCase()))];
  if (!known) context.addIssue(`one of ${DAYS.join(', ')}`);
  return known ?? z.NEVER;
});

const CLOCK = "a time of day from '00:00' to '24:00'";
const clock = z
  .string(CLOCK)
  .regex(/^(?:(?:[01]?\d|2[0-3]):[0-5]\d(?::00)?|24:00)$/, CLOCK)
  .transform((time) => {
    const [hours = 0, minutes = 0] = time.split(':').map(Number);
    return hours * 60 + minutes;
  });

const value = z.union([z.string(), z.number().transform(String)], 'a value of that column');

const window: z.ZodType<Window> = keys({
  days: z
    .array(day, 'a list such as [mon, tue]')
    .min(1, 'at least one day')
    .default([...DAYS])
    .describe('The days on which it opens, such as `[mon, tue]`; all by default.'),
  from: clock
    .refine((minutes) => minutes < MINUTES_A_DAY, "a time before '24:00'")
    .describe("The opening time, such as `'22:00'`."),
  to: clock.transform((minutes) => minutes % MINUTES_A_DAY).describe('The closing time, which may be the next day.'),
  zone: zone.describe('`UTC`, or a name such as `Europe/Berlin`.'),
  needs: duration('0s', '0s', '1d').describe('No work begins with less than this left.'),
  where: z
    .record(column, value, 'columns with their values, such as { row: A }')
    .optional()
    .describe('Its nodes, such as `{ row: A }`; all by default.'),
}).transform(({ needs, ...rest }) => ({ ...rest, needsMs: needs }));

const TIME = 'a time with its zone, such as 2027-01-29T00:00Z';
const time = z
  .string(TIME)
  .regex(/\d:\d\d.*(?:Z|[+-]\d\d(?::?\d\d)?)$/i, { error: TIME, abort: true })
  .transform((written) => DateTime.fromISO(written.toUpperCase().replace(' ', 'T').replace(' ', '')).toMillis())
  .refine((ms) => !Number.isNaN(ms), TIME)
  .describe('A time with its zone, such as `2027-01-29T00:00Z`.');

const freeze: z.ZodType<Freeze> = keys({
  from: time,
  to: time,
  reason: text.max(200, 'at most 200 characters').describe('Why work must wait.'),
}).refine(({ from, to }) => from < to, { path: ['to'], message: 'a time after from' });

/** Any winter and any summer would do. They are fixed so that a file is not right on one day and wrong on the next. */
const SEASONS = [Date.UTC(2027, 0, 1), Date.UTC(2027, 6, 1)];

function requireRoom(all: Window[], context: z.RefinementCtx): Window[] {
  for (const [at, one] of all.entries()) {
    const { from, to, needsMs, where = {} } = one;
    if (needsMs < ((to - from + MINUTES_A_DAY) % MINUTES_A_DAY || MINUTES_A_DAY) * 60_000) continue;
    const mayShareNodes = (other: Window): boolean =>
      Object.entries(where).every(
        ([name, value]) => (other.where?.[name] ?? value).toLowerCase() === value.toLowerCase(),
      );
    const others = all.filter((other) => other !== one && mayShareNodes(other));
    if (!SEASONS.some((time) => isEverUsable(one, others, time)))
      context.addIssue({
        code: 'custom',
        path: [at, 'needs'],
        message: 'less than the length of the window, with those that follow it without a gap',
      });
  }
  return all;
}

export const windows: z.ZodType<Window[]> = listOf(window, 200).transform(requireRoom);
export const freezes: z.ZodType<Freeze[]> = listOf(freeze, 1000);
export const groupBudgets: z.ZodType<GroupBudget[]> = listOf(
  keys({
    by: column
      .refine((by) => by !== 'kind', 'rack, nvlink_domain or a label')
      .describe('`rack`, `nvlink_domain` or a label.'),
    maxUnavailable: countOrPercent.describe('A number, or a percentage of the group.'),
  }),
  8,
).refine((all) => new Set(all.map(({ by }) => by)).size === all.length, 'a different by for each budget');

/** The columns that the site file names, beside those that every inventory has. */
export function labelsOf({
  inventory,
  budget,
  windows: all,
}: Pick<SiteFile, 'inventory' | 'budget' | 'windows'>): string[] {
  const listed = 'file' in inventory ? (inventory.labels ?? []) : [];
  const named = [...listed, ...budget.per.map(({ by }) => by), ...all.flatMap(({ where = {} }) => Object.keys(where))];
  return [...new Set(named)].filter((name) => !BUILT_IN_COLUMNS.includes(name));
}

export function requireLabelSource(site: SiteFile, context: z.RefinementCtx): SiteFile {
  const [label] = 'file' in site.inventory ? [] : labelsOf(site);
  const path = site.budget.per.some(({ by }) => by === label) ? ['budget', 'per'] : ['windows'];
  if (label)
    context.addIssue({
      code: 'custom',
      path,
      message: `one of ${BUILT_IN_COLUMNS.join(', ')} and not "${label}", as only an inventory file has labels`,
    });
  return site;
}
