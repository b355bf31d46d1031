// Trays on which jobs are placed: the open ones of the whole site, or those of one unit that is held for maintenance.
import type { Stay } from '../core/drain/forecast.js';

export interface Tray {
  domain: number;
  gpus: number;
  freeGpus: number;
  /** All that a guard could report, and so all that a strategy sees. */
  users: Stay[];
  pool: Pool;
}

export class Pool {
  gpus = 0;
  freeGpus = 0;
  private emptyTrays = 0;
  private readonly emptyByDomain = new Map<number, Tray[]>();
  private readonly partlyUsed = new Set<Tray>();

  constructor(private readonly gpusPerTray: number) {}

  add(tray: Tray): void {
    tray.pool = this;
    this.gpus += tray.gpus;
    this.freeGpus += tray.freeGpus;
    if (tray.freeGpus === tray.gpus) {
      this.emptyTrays++;
      if (!this.emptyByDomain.get(tray.domain)?.push(tray)) this.emptyByDomain.set(tray.domain, [tray]);
    } else if (tray.freeGpus > 0) this.partlyUsed.add(tray);
  }

  remove(tray: Tray): void {
    this.gpus -= tray.gpus;
    this.freeGpus -= tray.freeGpus;
    if (tray.freeGpus === tray.gpus) {
      this.emptyTrays--;
      const empty = this.emptyByDomain.get(tray.domain) ?? [];
      empty.splice(empty.indexOf(tray), 1);
    } else if (tray.freeGpus > 0) this.partlyUsed.delete(tray);
  }

  /** The trays that fit a job best, or nothing if it does not fit. */
  place(gpus: number): Tray[] | undefined {
    if (gpus > this.freeGpus) return undefined;
    const shared = gpus < this.gpusPerTray ? this.fullestWithRoomFor(gpus) : undefined;
    if (shared) return [shared];
    const needed = Math.ceil(gpus / this.gpusPerTray);
    if (needed > this.emptyTrays) return undefined;

    let tightest: Tray[] | undefined;
    for (const empty of this.emptyByDomain.values()) {
      if (empty.length >= needed && empty.length < (tightest?.length ?? Infinity)) tightest = empty;
    }
    const emptiestFirst = (): Tray[] => [...this.emptyByDomain.values()].sort((a, b) => b.length - a.length).flat();
    return (tightest ?? emptiestFirst()).slice(0, needed);
  }

  private fullestWithRoomFor(gpus: number): Tray | undefined {
    let fullest: Tray | undefined;
    for (const tray of this.partlyUsed) {
      if (tray.freeGpus >= gpus && tray.freeGpus < (fullest?.freeGpus ?? Infinity)) fullest = tray;
    }
    return fullest;
  }
}
