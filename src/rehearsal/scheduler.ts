// The model of a batch scheduler that docs/draining.md states. It alone knows how long jobs really run.
import type { Stay } from '../core/drain/forecast.js';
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
  /** What running jobs have, on trays open or not. */
  busyGpus = 0;
  private readonly open = new Pool();
  private readonly closures = new Set<Closure>();
  private readonly endings = new Map<number, { user: Stay; trays: Tray[] }[]>();
  private readonly queue: Queued[] = [];

  constructor(
    gpusByDomain: readonly (readonly number[])[],
    private readonly workload: Workload,
  ) {
    const pool = this.open;
    this.domains = gpusByDomain.map((trays, domain) =>
      trays.map((gpus, at) => ({
        name: `${domain}-${at}`,
        domain,
        gpus,
        freeGpus: gpus,
        isSteered: false,
        users: [],
        pool,
      })),
    );
    for (const tray of this.domains.flat()) pool.add(tray);
  }

  get busyShare(): number {
    return 1 - this.open.freeGpus / this.open.gpus;
  }

  close(trays: readonly Tray[]): Closure {
    const closure = { pool: new Pool(), trays };
    moveTo(closure.pool, trays);
    this.closures.add(closure);
    return closure;
  }

  reopen(closure: Closure): void {
    moveTo(this.open, closure.trays);
    this.closures.delete(closure);
  }

  steer(tray: Tray, isSteered: boolean): void {
    if (tray.isSteered === isSteered) return;
    tray.pool.remove(tray);
    tray.isSteered = isSteered;
    tray.pool.add(tray);
  }

  endJobs(now: number): void {
    for (const { user, trays } of this.endings.get(now / TICK) ?? []) {
      for (const tray of trays) {
        tray.users.splice(tray.users.indexOf(user), 1);
        this.changeFreeGpus(tray, user.gpus ?? tray.gpus);
      }
    }
    this.endings.delete(now / TICK);
  }

  /** One pass over the queue, oldest first. */
  startJobs(now: number): void {
    this.topUpQueue(now);
    const bookings = [...this.closures].filter(({ pool, bookedFrom = now }) => bookedFrom > now && pool.freeGpus > 0);
    const longestGap = bookings.reduce((longest, { bookedFrom = now }) => Math.max(longest, bookedFrom - now), 0);
    let mayPass = true;
    let kept = 0;
    for (const job of this.queue) {
      let trays = mayPass ? this.placeOnOpenTrays(job) : undefined;
      if (!trays && job.limitMs <= longestGap) trays = backfill(bookings, job, now);
      if (trays) this.start(job, trays, now);
      else {
        this.queue[kept++] = job;
        if (now - job.since >= PASSED_FOR_AT_MOST) mayPass = false;
      }
    }
    this.queue.length = kept;
  }

  private topUpQueue(now: number): void {
    while (this.queue.length < this.workload.queueDepth) {
      const job = this.workload.next(now);
      if (!job) return;
      this.queue.push({
        since: now,
        gpus: job.gpus,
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
    // A job on several trays has them whole.
    const gpus = trays.length === 1 ? job.gpus : undefined;
    const user = { start: now, end: job.limitMs === Infinity ? undefined : now + job.limitMs, gpus };
    for (const tray of trays) {
      tray.users.push(user);
      this.changeFreeGpus(tray, -(gpus ?? tray.gpus));
    }
    const [endsAt, running] = [(now + job.durationMs) / TICK, { user, trays }];
    if (!this.endings.get(endsAt)?.push(running)) this.endings.set(endsAt, [running]);
  }

  private changeFreeGpus(tray: Tray, by: number): void {
    tray.pool.remove(tray);
    tray.freeGpus += by;
    this.busyGpus -= by;
    tray.pool.add(tray);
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

export function roundUp(amount: number, step: number): number {
  return Math.ceil(amount / step) * step;
}
