// What a patient rollout idles and how long it takes, beside draining now, a reservation by hand and two simple rules.
import { writeFileSync } from 'node:fs';
import { basename } from 'node:path';
import { DAY } from '../../src/core/time.js';
import { drainPatiently, reserveByHand, drainNow } from '../../src/rehearsal/strategies.js';
import { chartOf } from './chart.js';
import { jobsOf, mean, playSeeds } from './grid.js';
import { bookAndSteer, takeIdleTrays } from './simple-rules.js';

const LIMITS = { exact: 'exact limits', padded: '2 to 3 times', 'half-max': 'half at the maximum', none: 'no limits' };
/** Each has a target for each kind of limit. */
const SETTINGS = [
  { name: '90%', against: 'now', targets: [0.008, 0.005, 0.01, 0.05] },
  { name: '90%, weeknights', hasWindows: true, against: 'now', targets: [0.012, 0.03, 0.06, 0.3] },
  { name: '97%', load: 0.97, against: 'by-hand', targets: [1, 0.5, 0.55, 0.85] },
];

export function drain(_, { traces, chart }) {
  return traces.flatMap((trace) => {
    const jobs = jobsOf(trace);
    const figure = (name, key, outcomes, baseline, atMost?) => ({
      name: `${basename(trace)}, ${name}`,
      unit: key === 'days' ? 'd' : 'GPU-h',
      value: mean(outcomes, key),
      baseline: mean(baseline, key),
      atMost,
    });

    const grid = SETTINGS.flatMap(({ name, against, targets, ...setting }) =>
      Object.entries(LIMITS).flatMap(([limits, words], column) => {
        const playAll = (strategyFor) => playSeeds(jobs, { ...setting, limits }, strategyFor);
        const [patient, byHand] = [playAll(() => drainPatiently()), playAll(() => reserveByHand)];
        const now = against === 'now' ? playAll(() => drainNow) : undefined;
        if (chart && name === '90%' && limits === 'padded') writeFileSync(chart, chartOf(now, byHand, patient));
        const title = `${name}, ${words}`;
        return [
          ...(now ? [figure(`${title}: idle; now`, 'idleGpuHours', patient, now, targets[column])] : []),
          figure(`${title}: idle; by hand`, 'idleGpuHours', patient, byHand, now ? undefined : targets[column]),
          figure(`${title}: length; simple rule`, 'days', patient, playAll(bookAndSteer), 1.1),
        ];
      }),
    );

    const hurried = SETTINGS.slice(0, 2).flatMap(({ name, hasWindows }) => {
      const playAll = (strategyFor) => playSeeds(jobs, { limits: 'padded', hasWindows }, strategyFor);
      // Sooner than it would be by itself, or the time would bind nothing.
      const allowed = playAll(() => drainPatiently()).map(({ days }) => ({ days: 0.8 * days }));
      const patient = playAll((at) => drainPatiently({ finishWithinMs: allowed[at].days * DAY }));
      return [
        figure(
          `${name}, --finish-by: idle; now`,
          'idleGpuHours',
          patient,
          playAll(() => drainNow),
        ),
        figure(`${name}, --finish-by: length; allowed`, 'days', patient, allowed, 1.1),
      ];
    });

    const byTray = (strategyFor) => playSeeds(jobs, { limits: 'padded', unit: 'tray' }, strategyFor);
    const trays = byTray(() => drainPatiently());
    return [
      ...grid,
      ...hurried,
      figure(
        '90%, --unit tray: idle; now',
        'idleGpuHours',
        trays,
        playSeeds(jobs, { limits: 'padded' }, () => drainNow),
        0.02,
      ),
      figure(
        '90%, --unit tray: length; simple rule',
        'days',
        trays,
        byTray(() => takeIdleTrays),
        1.1,
      ),
    ];
  });
}
