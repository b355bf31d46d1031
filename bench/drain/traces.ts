// Seeded job histories, and the time limits that the benchmark gives to their jobs.
import { seededRandom } from '../../src/rehearsal/random.js';

const [HOUR_S, DAY_S] = [3600, 86_400];

/** Durations are log-normal around `medianS` and cut at `longestS`. `sizes` maps GPUs to their weight. */
export const SHAPES = {
  mixed: { medianS: 2 * HOUR_S, spread: 1.7, longestS: 10 * DAY_S, sizes: { 1: 2, 4: 3, 8: 4, 16: 3, 32: 2, 64: 1 } },
  small: { medianS: 300, spread: 2.7, longestS: 2 * DAY_S, sizes: { 1: 50, 2: 8, 4: 12, 8: 20, 16: 6, 32: 3, 64: 1 } },
  long: { medianS: 5 * HOUR_S, spread: 1.7, longestS: 13 * DAY_S, sizes: { 1: 4, 2: 1, 4: 4, 8: 4, 16: 2, 32: 1 } },
  large: { medianS: 4 * HOUR_S, spread: 1.3, longestS: 7 * DAY_S, sizes: { 8: 4, 32: 4, 72: 3, 144: 1 } },
};

export function syntheticTrace({ medianS, spread, longestS, sizes }, length = 20_000) {
  const random = seededRandom(2027);
  const normal = () => Math.sqrt(-2 * Math.log(1 - random())) * Math.cos(2 * Math.PI * random());
  const bag = Object.entries(sizes).flatMap(([gpus, weight]) => Array(weight).fill(Number(gpus)));
  const jobs = [];
  while (jobs.length < length) {
    const [gpus, typicalS] = [bag[Math.floor(random() * bag.length)], medianS * Math.exp(spread * normal())];
    // People submit sweeps of jobs that are much alike.
    for (let left = random() < 0.15 ? 2 + Math.floor(random() * 8) : 1; left > 0; left--) {
      const durationS = Math.ceil(Math.min(longestS, typicalS * Math.exp(0.2 * normal())));
      jobs.push({ submitS: jobs.length * 300, durationS, gpus });
    }
  }
  return jobs;
}

export const LIMITS = {
  exact: ({ durationS }) => durationS,
  padded: ({ durationS, padding }) => durationS * padding,
  'half-max': ({ durationS, padding, coin, maximumS }) => (coin ? maximumS : Math.min(maximumS, durationS * padding)),
  none: () => undefined,
};

export function withLimits(jobs, limits, seed) {
  const random = seededRandom(-seed);
  const maximumS = Math.ceil(jobs.reduce((most, job) => Math.max(most, job.durationS), 0) / DAY_S) * DAY_S;
  return jobs.map(({ submitS, durationS, gpus }) => {
    const limitS = LIMITS[limits]({ durationS, padding: 2 + random(), coin: random() < 0.5, maximumS });
    return { submitS, durationS, gpus, limitS };
  });
}
