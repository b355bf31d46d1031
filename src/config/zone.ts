// A time zone that cannot be mistaken. Node also takes BST, for Bangladesh, and Etc/GMT+1, which is an hour behind UTC.
import { closest } from 'fastest-levenshtein';
import { IANAZone } from 'luxon';
import type { z } from 'zod';
import { text } from './values.js';

const FORM = /^(?:(?:Etc\/)?UTC|(?!Etc\/|SystemV\/)[a-z]+\/.+)$/i;

/** What people most often mean by these. */
const ABBREVIATIONS: [RegExp, string][] = [
  [/^(?:BST|GMT|GB|UK)$/, 'Europe/London'],
  [/^WES?T$/, 'Europe/Lisbon'],
  [/^(?:[CM]ES?T|MES?Z)$/, 'Europe/Berlin'],
  [/^EES?T$/, 'Europe/Helsinki'],
  [/^(?:E[SD]?T|EST5EDT|EASTERN)$/, 'America/New_York'],
  [/^(?:C[SD]?T|CST6CDT|CENTRAL)$/, 'America/Chicago or Asia/Shanghai'],
  [/^(?:M[SD]?T|MST7MDT|MOUNTAIN)$/, 'America/Denver or America/Phoenix'],
  [/^(?:P[SD]?T|PST8PDT|PACIFIC)$/, 'America/Los_Angeles'],
  [/^IST$/, 'Asia/Kolkata, Asia/Jerusalem or Europe/Dublin'],
  [/^(?:JST|JAPAN)$/, 'Asia/Tokyo'],
  [/^KST$/, 'Asia/Seoul'],
  [/^SGT$/, 'Asia/Singapore'],
  [/^AE[SD]?T$/, 'Australia/Sydney'],
];

export const zone: z.ZodType<string> = text.superRefine((name, context) => {
  if (!FORM.test(name) || !IANAZone.isValidZone(name))
    context.addIssue(`UTC or a time zone of the form Area/City, such as ${suggestionFor(name)}`);
});

function suggestionFor(name: string): string {
  const [, meant] = ABBREVIATIONS.find(([short]) => short.test(name.toUpperCase())) ?? [];
  if (meant) return meant;
  const cityOf = (zone: string): string => zone.replace(/.*\//, '').toLowerCase();
  const cities = new Map(Intl.supportedValuesOf('timeZone').map((known) => [cityOf(known), known]));
  const mayBeCity = /^[a-z_ -]{4,40}$/.test(cityOf(name));
  return (mayBeCity && cities.get(closest(cityOf(name), [...cities.keys()]))) || 'Europe/Berlin';
}
