// Trays on which jobs are placed: the open ones of the whole site, or those of one unit that is held for maintenance.
import type { Stay } from '../core/drain/forecast.js';

export interface Tray {
  name: string;
  domain: number;
  gpus: number;
  freeGpus: number;
  /** It is used only for a job that fits nowhere else. */
  isSteered: boolean;
  /** All that a guard could report, and so all that a strategy sees. */
  users: Stay[];
  pool: Pool;
}

/** Empty trays of one domain, all steered or all not. */
interface Empties {
  isSteered: boolean;
  gpus: number;
  trays: Tray[];
}

export class Pool {
  gpus = 0;
  freeGpus = 0;
  private emptyGpus = 0;
  private readonly empties = new Map<number, Empties>();
  private readonly partlyUsed = new Set<Tray>();

  add(tray: Tray): void {
    tray.pool = this;
    this.gpus += tray.gpus;
    this.freeGpus += tray.freeGpus;
    if (tray.freeGpus === 0) return;
    if (tray.freeGpus < tray.gpus) this.partlyUsed.add(tray);
    else this.emptiesBeside(tray, tray.gpus).push(tray);
  }

  remove(tray: Tray): void {
    this.gpus -= tray.gpus;
    this.freeGpus -= tray.freeGpus;
    if (tray.freeGpus === 0) return;
    if (tray.freeGpus < tray.gpus) return void this.partlyUsed.delete(tray);
    const trays = this.emptiesBeside(tray, -tray.gpus);
    trays.splice(trays.indexOf(tray), 1);
  }

  /** The trays that fit a job best, or nothing if it does not fit. Steering never splits a job that fits one domain. */
  place(gpus: number): Tray[] | undefined {
    if (gpus > this.freeGpus) return undefined;
    return this.inOneDomain(gpus, false) ?? this.inOneDomain(gpus, true) ?? this.acrossDomains(gpus);
  }

  private inOneDomain(gpus: number, isSteered: boolean): Tray[] | undefined {
    let fullest: Tray | undefined;
    for (const tray of this.partlyUsed) {
      if (tray.isSteered === isSteered && tray.freeGpus >= gpus && tray.freeGpus < (fullest?.freeGpus ?? Infinity))
        fullest = tray;
    }
    if (fullest) return [fullest];
    let tightest: Empties | undefined;
    for (const empty of this.empties.values()) {
      if (empty.isSteered === isSteered && empty.gpus >= gpus && empty.gpus < (tightest?.gpus ?? Infinity))
        tightest = empty;
    }
    return tightest && enoughOf([tightest], gpus);
  }

  private acrossDomains(gpus: number): Tray[] | undefined {
    if (gpus > this.emptyGpus) return undefined;
    const emptiestFirst = [...this.empties.values()].sort(
      (a, b) => Number(a.isSteered) - Number(b.isSteered) || b.gpus - a.gpus,
    );
    return enoughOf(emptiestFirst, gpus);
  }

  /** Counts so many more empty GPUs among them. */
  private emptiesBeside({ domain, isSteered }: Tray, moreGpus: number): Tray[] {
    const key = 2 * domain + Number(isSteered);
    let empty = this.empties.get(key);
    if (!empty) this.empties.set(key, (empty = { isSteered, gpus: 0, trays: [] }));
    empty.gpus += moreGpus;
    this.emptyGpus += moreGpus;
    return empty.trays;
  }
}

function enoughOf(empties: readonly Empties[], gpus: number): Tray[] {
  const taken: Tray[] = [];
  for (const { trays } of empties) {
    for (const tray of trays) {
      if (gpus <= 0) return taken;
      taken.push(tray);
      gpus -= tray.gpus;
    }
  }
  return taken;
}
