// The model of a batch scheduler that docs/draining.md states. It alone knows how long jobs really run.
import { type Stay } from '../core/drain/forecast.js';
import { HOUR, MINUTE } from '../core/time.js';
import type { Job } from './job.js';
import { Pool, type Tray } from './pool.js';

export const TICK = 5 * MINUTE;
/** Younger jobs may pass one that does not fit, until it has been queued for this long. */
const PASSED_FOR_AT_MOST = 2 * HOUR;

export interface Workload {
  /** The next job that has been submitted by `now`, if there is one. */
  next(now: number): Job | undefined;
  /** How many waiting jobs the scheduler looks at. */
  queueDepth: number;
  /** The share of the open GPUs that may be busy. */
  mostBusy: number;
}

/** Trays that are closed to jobs, except to those that will have ended by `bookedFrom`. */
export interface Closure {
  pool: Pool;
  trays: readonly Tray[];
  bookedFrom?: number;
}

interface Queued {
  since: number;
  gpus: number;
  durationMs: number;
  limitMs: number;
}

export class Scheduler {
  readonly domains: Tray[][];
  private readonly open: Pool;
  private readonly closures = new Set<Closure>();
  private readonly endings = new Map<number, { user: Stay; gpus: number; trays: Tray[] }[]>();
  private queue: Queued[] = [];

  constructor(
    traysByDomain: readonly number[],
    private readonly gpusPerTray: number,
    private readonly workload: Workload,
  ) {
    const pool = (this.open = new Pool(gpusPerTray));
    this.domains = traysByDomain.map((length, domain) =>
      Array.from({ length }, () => ({ domain, gpus: gpusPerTray, freeGpus: gpusPerTray, users: [], pool })),
    );
    for (const tray of this.domains.flat()) pool.add(tray);
  }

  get busyShare(): number {
    return 1 - this.open.freeGpus / this.open.gpus;
  }

  close(trays: readonly Tray[]): Closure {
    const closure = { pool: new Pool(this.gpusPerTray), trays };
    moveTo(closure.pool, trays);
    this.closures.add(closure);
    return closure;
  }

  reopen(closure: Closure): void {
    moveTo(this.open, closure.trays);
    this.closures.delete(closure);
  }

  endJobs(now: number): void {
    for (const { user, gpus, trays } of this.endings.get(now) ?? []) {
      for (const tray of trays) {
        tray.users.splice(tray.users.indexOf(user), 1);
        changeFreeGpus(tray, gpus);
      }
    }
    this.endings.delete(now);
  }

  /** One pass over the queue, oldest first. */
  startJobs(now: number): void {
    this.topUpQueue(now);
    const bookings = [...this.closures].filter(({ pool, bookedFrom = now }) => bookedFrom > now && pool.freeGpus > 0);
    const longestGap = bookings.reduce((longest, { bookedFrom = now }) => Math.max(longest, bookedFrom - now), 0);
    let mayPass = true;
    this.queue = this.queue.filter((job) => {
      let trays = mayPass ? this.placeOnOpenTrays(job) : undefined;
      if (!trays && job.limitMs <= longestGap) trays = backfill(bookings, job, now);
      if (trays) this.start(job, trays, now);
      else if (now - job.since >= PASSED_FOR_AT_MOST) mayPass = false;
      return !trays;
    });
  }

  private topUpQueue(now: number): void {
    while (this.queue.length < this.workload.queueDepth) {
      const job = this.workload.next(now);
      if (!job) return;
      this.queue.push({
        since: now,
        gpus: job.gpus > this.gpusPerTray ? roundUp(job.gpus, this.gpusPerTray) : job.gpus,
        durationMs: Math.max(TICK, roundUp(job.durationS * 1000, TICK)),
        limitMs: roundUp((job.limitS ?? Infinity) * 1000, TICK),
      });
    }
  }

  private placeOnOpenTrays({ gpus }: Queued): Tray[] | undefined {
    const busy = this.open.gpus - this.open.freeGpus;
    // A job that needs the whole site must get its turn too.
    return busy === 0 || busy + gpus <= this.workload.mostBusy * this.open.gpus ? this.open.place(gpus) : undefined;
  }

  private start(job: Queued, trays: Tray[], now: number): void {
    const gpus = Math.min(job.gpus, this.gpusPerTray);
    const user = { start: now, end: job.limitMs === Infinity ? undefined : now + job.limitMs, gpus };
    for (const tray of trays) {
      tray.users.push(user);
      changeFreeGpus(tray, -gpus);
    }
    const [endsAt, running] = [now + job.durationMs, { user, gpus, trays }];
    if (!this.endings.get(endsAt)?.push(running)) this.endings.set(endsAt, [running]);
  }
}

function backfill(bookings: readonly Closure[], job: Queued, now: number): Tray[] | undefined {
  for (const { pool, bookedFrom = now } of bookings) {
    const trays = now + job.limitMs <= bookedFrom ? pool.place(job.gpus) : undefined;
    if (trays) return trays;
  }
  return undefined;
}

function moveTo(pool: Pool, trays: readonly Tray[]): void {
  for (const tray of trays) {
    tray.pool.remove(tray);
    pool.add(tray);
  }
}

function changeFreeGpus(tray: Tray, by: number): void {
  tray.pool.remove(tray);
  tray.freeGpus += by;
  tray.pool.add(tray);
}

function roundUp(amount: number, step: number): number {
  return Math.ceil(amount / step) * step;
}
