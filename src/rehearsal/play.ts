// Plays one rollout on a virtual clock, and counts the GPUs that it leaves idle.
import { DAY, HOUR } from '../core/time.js';
import type { Job } from './job.js';
import type { DomainLimits } from './limits.js';
import type { Tray } from './pool.js';
import { seededRandom } from './random.js';
import { Rollout, type Strategy } from './rollout.js';
import { roundUp, Scheduler, TICK, type Workload } from './scheduler.js';

const WARM_UP = 21 * DAY;
export const LONGEST_REHEARSAL_DAYS = 3650;

export interface Stage {
  /** For each domain, the GPUs of each of its trays. */
  gpusByDomain: readonly (readonly number[])[];
  /** How many trays may be out of service at once. */
  budget: number;
  /** In the order of their submission. None is larger than the site. */
  jobs: readonly Job[];
  /** The queue is kept full, and this share of the open GPUs may be busy. Without it, jobs come at their own times. */
  load?: number;
  seed: number;
  workMs: number;
  unit: 'domain' | 'tray';
  /** By domain, if the site has a calendar or budgets per group. */
  limits?: readonly DomainLimits[];
  /** Where the rollout begins in the calendar. */
  beginsAt?: number;
}

export interface Outcome {
  idleGpuHours: number;
  /** What jobs got while the rollout ran. */
  jobGpuHours: number;
  days: number;
  /** For each hour of the rollout, the mean number of idle GPUs. */
  idleGpusByHour: number[];
  /** The share of the site's GPUs that was busy when the rollout began. */
  busyAtStart: number;
  /** If the history had no more jobs to submit before the rollout ended, the day of the rollout on which it ran out. */
  historyEndsOnDay?: number;
}

export function play(stage: Stage, strategy: Strategy, onProgress?: (shareDone: number) => void): Outcome {
  const { scheduler, random, startedAt, historyEndsAt } = warmUp(stage);
  const busyAtStart = scheduler.busyShare;
  // The model fills low-numbered domains first, and a site's names do not follow its load.
  const domains = shuffled(scheduler.domains, random);
  const units: Tray[][] = stage.unit === 'tray' ? domains.flat().map((tray) => [tray]) : domains;
  const rollout = new Rollout(scheduler, units, stage.budget, stage.workMs, startedAt, stage.limits);
  const idleGpusByHour: number[] = [];
  let [now, jobGpuHours] = [startedAt, 0];
  for (; ; now += TICK) {
    scheduler.endJobs(now);
    rollout.finishWork(now);
    if (rollout.shareDone === 1) break;
    strategy(rollout, now);
    rollout.startWork(now);
    scheduler.startJobs(now);

    jobGpuHours += (scheduler.busyGpus * TICK) / HOUR;
    const hour = Math.floor((now - startedAt) / HOUR);
    idleGpusByHour[hour] = (idleGpusByHour[hour] ?? 0) + (rollout.idleGpus * TICK) / HOUR;
    if (hour >= LONGEST_REHEARSAL_DAYS * 24) {
      throw new Error(`the rollout would take over ${LONGEST_REHEARSAL_DAYS} days; try it with a larger budget`);
    }
    onProgress?.(rollout.shareDone);
  }
  return {
    idleGpuHours: idleGpusByHour.reduce((sum, gpus) => sum + gpus, 0),
    jobGpuHours,
    days: (now - startedAt) / DAY,
    idleGpusByHour,
    busyAtStart,
    historyEndsOnDay: historyEndsAt >= now ? undefined : Math.max(0, historyEndsAt - startedAt) / DAY,
  };
}

/** With no rollout, the GPU-hours that jobs get in each of these numbers of days from when one would begin. */
export function playNoRollout(stage: Stage, lengths: readonly number[]): number[] {
  const { scheduler, startedAt } = warmUp(stage);
  const ticks = lengths.map((days) => Math.round((days * DAY) / TICK));
  const totals = [0];
  for (let tick = 0, last = Math.max(...ticks); tick < last; tick++) {
    scheduler.endJobs(startedAt + tick * TICK);
    scheduler.startJobs(startedAt + tick * TICK);
    totals.push((totals[tick] ?? 0) + (scheduler.busyGpus * TICK) / HOUR);
  }
  return ticks.map((tick) => totals[tick] ?? 0);
}

/** The site as the rollout finds it, which is the same for every strategy. */
function warmUp(stage: Stage): {
  scheduler: Scheduler;
  random: () => number;
  startedAt: number;
  historyEndsAt: number;
} {
  const { jobs, load, beginsAt } = stage;
  const random = seededRandom(stage.seed);
  const firstRow = Math.floor(random() * jobs.length);
  const historyMs = load ? Infinity : ((jobs.at(-1)?.submitS ?? 0) - (jobs[0]?.submitS ?? 0)) * 1000;
  const warmUpMs = Math.max(TICK, roundUp(Math.min(WARM_UP, historyMs / 4), TICK));
  const startedAt = roundUp(beginsAt ?? warmUpMs, TICK);
  const origin = startedAt - warmUpMs;
  const next = load ? endlessly(jobs, firstRow) : asSubmitted(jobs, origin);
  const scheduler = new Scheduler(stage.gpusByDomain, { next, queueDepth: queueDepthOf(stage), mostBusy: load ?? 1 });
  for (let now = origin; now < startedAt; now += TICK) {
    scheduler.endJobs(now);
    scheduler.startJobs(now);
  }
  return { scheduler, random, startedAt, historyEndsAt: origin + historyMs };
}

function endlessly(jobs: readonly Job[], firstRow: number): Workload['next'] {
  let row = firstRow;
  return () => jobs[row++ % jobs.length];
}

function asSubmitted(jobs: readonly Job[], origin: number): Workload['next'] {
  const originS = jobs[0]?.submitS ?? 0;
  let row = 0;
  return (now) => ((jobs[row]?.submitS ?? Infinity) <= originS + (now - origin) / 1000 ? jobs[row++] : undefined);
}

/** A hundred jobs, and in proportion on a site of more than 720 trays. */
function queueDepthOf({ gpusByDomain }: Stage): number {
  return Math.ceil(100 * Math.max(1, gpusByDomain.flat().length / 720));
}

function shuffled<T>(items: readonly T[], random: () => number): T[] {
  return items
    .map((item) => ({ item, place: random() }))
    .sort((a, b) => a.place - b.place)
    .map(({ item }) => item);
}
