// Plays one rollout on a virtual clock, and counts the GPUs that it leaves idle.
import { DAY, HOUR } from '../core/time.js';
import type { Job } from './job.js';
import type { DomainLimits } from './limits.js';
import type { Tray } from './pool.js';
import { seededRandom } from './random.js';
import { Rollout, type Strategy } from './rollout.js';
import { Scheduler, TICK, type Workload } from './scheduler.js';

const WARM_UP = 21 * DAY;
export const LONGEST_REHEARSAL_DAYS = 3650;

export interface Stage {
  traysByDomain: readonly number[];
  gpusPerTray: number;
  /** How many trays may be out of service at once. */
  budget: number;
  /** In the order of their submission. None is larger than the site. */
  jobs: readonly Job[];
  saturate: boolean;
  seed: number;
  workMs: number;
  unit: 'domain' | 'tray';
  /** By domain, if the site has a calendar or budgets per group. */
  limits?: readonly DomainLimits[];
}

export interface Outcome {
  idleGpuHours: number;
  days: number;
  /** For each hour of the rollout, the mean number of idle GPUs. */
  idleGpusByHour: number[];
  /** The share of the site's GPUs that was busy when the rollout began. */
  busyAtStart: number;
  /** If the history had no more jobs to submit before the rollout ended, the day of the rollout on which it ran out. */
  historyEndsOnDay?: number;
}

export function play(stage: Stage, strategy: Strategy, onProgress?: (shareDone: number) => void): Outcome {
  const random = seededRandom(stage.seed);
  const firstRow = Math.floor(random() * stage.jobs.length);
  const historyMs = ((stage.jobs.at(-1)?.submitS ?? 0) - (stage.jobs[0]?.submitS ?? 0)) * 1000;
  const workload = stage.saturate ? fullQueue(stage, firstRow) : asSubmitted(stage);
  const scheduler = new Scheduler(stage.traysByDomain, stage.gpusPerTray, workload);

  let now = 0;
  const warmUpMs = stage.saturate ? WARM_UP : Math.min(WARM_UP, historyMs / 4);
  do {
    scheduler.endJobs(now);
    scheduler.startJobs(now);
    now += TICK;
  } while (now < warmUpMs);

  const [startedAt, busyAtStart] = [now, scheduler.busyShare];
  // The model fills low-numbered domains first, and a site's names do not follow its load.
  const domains = shuffled(scheduler.domains, random);
  const units: Tray[][] = stage.unit === 'tray' ? domains.flat().map((tray) => [tray]) : domains;
  const rollout = new Rollout(scheduler, units, stage.budget, stage.workMs, startedAt, stage.limits);
  const idleGpusByHour: number[] = [];
  for (; ; now += TICK) {
    scheduler.endJobs(now);
    rollout.finishWork(now);
    if (rollout.shareDone === 1) break;
    strategy(rollout, now);
    rollout.startWork(now);
    scheduler.startJobs(now);

    const hour = Math.floor((now - startedAt) / HOUR);
    idleGpusByHour[hour] = (idleGpusByHour[hour] ?? 0) + (rollout.idleGpus * TICK) / HOUR;
    if (hour >= LONGEST_REHEARSAL_DAYS * 24) {
      throw new Error(`the rollout would take over ${LONGEST_REHEARSAL_DAYS} days; try it with a larger budget`);
    }
    onProgress?.(rollout.shareDone);
  }
  return {
    idleGpuHours: idleGpusByHour.reduce((sum, gpus) => sum + gpus, 0),
    days: (now - startedAt) / DAY,
    idleGpusByHour,
    busyAtStart,
    historyEndsOnDay: stage.saturate || historyMs >= now ? undefined : Math.max(0, historyMs - startedAt) / DAY,
  };
}

function fullQueue(stage: Stage, firstRow: number): Workload {
  let row = firstRow;
  return { next: () => stage.jobs[row++ % stage.jobs.length], queueDepth: queueDepthOf(stage), mostBusy: 0.9 };
}

function asSubmitted(stage: Stage): Workload {
  const { jobs } = stage;
  const originS = jobs[0]?.submitS ?? 0;
  let row = 0;
  return {
    next: (now) => ((jobs[row]?.submitS ?? Infinity) <= originS + now / 1000 ? jobs[row++] : undefined),
    queueDepth: queueDepthOf(stage),
    mostBusy: 1,
  };
}

/** A hundred jobs, and in proportion on a site of more than 720 trays. */
function queueDepthOf({ traysByDomain }: Stage): number {
  const trays = traysByDomain.reduce((sum, length) => sum + length, 0);
  return Math.ceil(100 * Math.max(1, trays / 720));
}

function shuffled<T>(items: readonly T[], random: () => number): T[] {
  return items
    .map((item) => ({ item, place: random() }))
    .sort((a, b) => a.place - b.place)
    .map(({ item }) => item);
}
