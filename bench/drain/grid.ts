// The site, loads, calendars and time limits on which the ways to drain are compared.
import { windows } from '../../src/config/calendar.js';
import { calendarOf } from '../../src/core/calendar/aim.js';
import { HOUR } from '../../src/core/time.js';
import { readHistory } from '../../src/rehearsal/history/read.js';
import { play } from '../../src/rehearsal/play.js';
import { SHAPES, syntheticTrace, withLimits } from './traces.js';

export const SEEDS = [1, 2, 3, 4, 5];
const DOMAINS = 40;
const WEEKNIGHTS = windows.parse([{ days: ['mon', 'tue', 'wed', 'thu'], from: '22:00', to: '04:00', zone: 'UTC' }]);
const SITE = {
  gpusByDomain: Array(DOMAINS).fill(Array(18).fill(4)),
  budget: 72,
  workMs: HOUR,
  beginsAt: Date.parse('2027-01-04T09:00Z'),
};
const weeknights = { groups: [], calendar: calendarOf([WEEKNIGHTS], []), graceMs: 4 * HOUR };

export function jobsOf(trace) {
  return Object.hasOwn(SHAPES, trace) ? syntheticTrace(SHAPES[trace]) : readHistory(trace).jobs;
}

/** One outcome for each seed. */
export function playSeeds(jobs, { limits, load = 0.9, hasWindows = false, unit = 'domain' }, strategyFor) {
  const site = { ...SITE, load, unit, limits: hasWindows ? Array(DOMAINS).fill(weeknights) : undefined };
  return SEEDS.map((seed, at) => play({ ...site, jobs: withLimits(jobs, limits, seed), seed }, strategyFor(at)));
}

export function mean(outcomes, key) {
  return outcomes.reduce((sum, outcome) => sum + outcome[key], 0) / outcomes.length;
}
