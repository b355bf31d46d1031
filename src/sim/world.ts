import { Faults } from './faults.js';
import type { Fleet } from './fleet.js';
import type { Happening, SiteEvent } from './record.js';

/** In milliseconds. Zero is instant. */
export interface Durations {
  /** Writing an image, or configuring a fabric. */
  flash: number;
  /** The reboot after a flash, during which the device cannot be read. */
  activation: number;
  /** From a mark that blocks allocation until the tenant gives the tray up. */
  tenantLeave: number;
  /** Each step of NICo's state machine: it shows `Ready` for this long after an allocation. */
  controllerTick: number;
}

/** What the simulated NICo and RMS share: the hardware, the clock, the faults and the record. */
export class World {
  readonly record: SiteEvent[] = [];
  readonly faults = new Faults();
  readonly #timers = new Set<NodeJS.Timeout>();

  constructor(
    readonly fleet: Fleet,
    readonly durations: Durations,
  ) {}

  note(happening: Happening): void {
    this.record.push({ at: Date.now(), ...happening });
  }

  after(duration: keyof Durations, action: () => void): void {
    if (this.durations[duration] === 0) return action();
    const timer = setTimeout(() => {
      this.#timers.delete(timer);
      action();
    }, this.durations[duration]);
    this.#timers.add(timer);
  }

  stop(): void {
    for (const timer of this.#timers) clearTimeout(timer);
  }
}
