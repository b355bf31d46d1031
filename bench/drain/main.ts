// What a patient rollout idles and how long it takes, beside draining now and beside two simple rules.
import { writeFileSync } from 'node:fs';
import { basename } from 'node:path';
import { DAY, HOUR } from '../../src/core/time.js';
import { readHistory } from '../../src/rehearsal/history/read.js';
import { play } from '../../src/rehearsal/play.js';
import { drainNow, drainPatiently } from '../../src/rehearsal/strategies.js';
import { chartOf } from './chart.js';
import { bookCheapest, takeIdleTrays } from './simple-rules.js';
import { SHAPES, syntheticTrace, withLimits } from './traces.js';

const SEEDS = [1, 2, 3, 4, 5];
const SITE = { traysByDomain: Array(40).fill(18), gpusPerTray: 4, budget: 72, saturate: true, workMs: HOUR };
const ROWS = [
  { name: 'exact limits', limits: 'exact', atMost: 0.02 },
  { name: 'limits of 2 to 3 times', limits: 'padded', atMost: 0.06 },
  { name: 'half at the maximum', limits: 'half-max', atMost: 0.12 },
  { name: 'no limits', limits: 'none', atMost: 0.7 },
  { name: '2 to 3 times, --finish-by', limits: 'padded', atMost: 0.3, finishWithNow: true },
  { name: '--unit tray', limits: 'padded', atMost: 0.02, unit: 'tray' },
];

export function drain(_, { traces, chart }) {
  return traces.flatMap((trace) => {
    const jobs = Object.hasOwn(SHAPES, trace) ? syntheticTrace(SHAPES[trace]) : readHistory(trace).jobs;
    const playSeeds = ({ limits, unit = 'domain' }, strategyFor) =>
      SEEDS.map((seed, at) => play({ ...SITE, jobs: withLimits(jobs, limits, seed), seed, unit }, strategyFor(at)));
    const now = playSeeds({ limits: 'none' }, () => drainNow);

    return ROWS.flatMap((row) => {
      const { name, atMost, finishWithNow, unit } = row;
      const patient = playSeeds(row, (at) =>
        drainPatiently({ finishWithinMs: finishWithNow ? now[at].days * DAY : undefined }),
      );
      const yardstick = finishWithNow ? now : playSeeds(row, () => (unit === 'tray' ? takeIdleTrays : bookCheapest));
      if (chart && row === ROWS[1]) writeFileSync(chart, chartOf(now, patient));
      const means = (key, baseline) => ({ value: mean(patient, key), baseline: mean(baseline, key) });
      const title = `${basename(trace)}, ${name}`;
      return [
        { name: `${title}: idle; now`, unit: 'GPU-h', ...means('idleGpuHours', now), atMost },
        {
          name: `${title}: length; ${finishWithNow ? 'now' : 'simple rule'}`,
          unit: 'd',
          ...means('days', yardstick),
          atMost: 1.1,
        },
      ];
    });
  });
}

function mean(outcomes, key) {
  return outcomes.reduce((sum, outcome) => sum + outcome[key], 0) / outcomes.length;
}
