// The rollout's side of a rehearsal: which units wait, which are held, and which are being updated.
import type { NodesCalendar } from '../core/calendar/aim.js';
import { opensAt } from '../core/drain/opening.js';
import type { DomainLimits } from './limits.js';
import type { Tray } from './pool.js';
import type { Closure, Scheduler } from './scheduler.js';

/** A way to drain. It is called once a tick, and takes, books and gives back units. */
export type Strategy = (rollout: Rollout, now: number) => void;

export interface Unit {
  id: string;
  trays: readonly Tray[];
  names: readonly string[];
  calendar?: NodesCalendar;
}

export class Rollout {
  /** In the order of their names. A unit that is given back goes to the end. */
  readonly waiting: Set<Unit>;
  /** Drained or booked, and not yet empty. */
  readonly emptying = new Map<Unit, Closure>();
  readonly inWork = new Map<Unit, { closure: Closure; endsAt: number }>();
  /** How many more trays the budget allows. */
  room: number;
  traysDone = 0;
  readonly trays: number;
  private steered: readonly Tray[] = [];

  constructor(
    private readonly scheduler: Scheduler,
    units: readonly Tray[][],
    readonly budget: number,
    readonly workMs: number,
    readonly startedAt: number,
    private readonly limits: readonly DomainLimits[] = [],
  ) {
    this.waiting = new Set(
      units.map((trays, at) => ({
        id: String(at),
        trays,
        names: trays.map(({ name }) => name),
        calendar: this.limitsOn({ trays })?.calendar,
      })),
    );
    this.room = budget;
    this.trays = units.flat().length;
  }

  get shareDone(): number {
    return this.traysDone / this.trays;
  }

  get idleGpus(): number {
    let idle = 0;
    for (const { pool } of this.emptying.values()) idle += pool.freeGpus;
    return idle;
  }

  /** Whether the budgets of its groups let it be taken now. */
  fitsGroups(unit: Unit): boolean {
    const groups = this.limitsOn(unit)?.groups ?? [];
    if (groups.length === 0) return true;
    const out = [...this.emptying.keys(), ...this.inWork.keys()].flatMap((other) => this.limitsOn(other)?.groups ?? []);
    return groups.every(
      ({ key, trays, limit }) =>
        out.reduce((sum, other) => sum + (other.key === key ? other.trays : 0), trays) <= limit,
    );
  }

  limitsOn({ trays: [tray] }: Pick<Unit, 'trays'>): DomainLimits | undefined {
    return tray && this.limits[tray.domain];
  }

  /** These trays, and no others. */
  steer(trays: readonly Tray[]): void {
    const wanted = new Set(trays);
    for (const tray of [...this.steered, ...trays]) this.scheduler.steer(tray, wanted.has(tray));
    this.steered = trays;
  }

  /** Books the unit from that time or, without one, drains it. A unit that is held already is changed. */
  hold(unit: Unit, bookedFrom?: number): void {
    const closure = this.emptying.get(unit) ?? this.scheduler.close(unit.trays);
    closure.bookedFrom = bookedFrom;
    this.emptying.set(unit, closure);
    if (this.waiting.delete(unit)) this.room -= unit.trays.length;
  }

  giveBack(unit: Unit): void {
    const closure = this.emptying.get(unit);
    if (!closure) return;
    this.emptying.delete(unit);
    this.reopen(closure);
    this.waiting.add(unit);
  }

  startWork(now: number): void {
    for (const [unit, closure] of this.emptying) {
      if (closure.pool.freeGpus < closure.pool.gpus || opensAt(unit.calendar, now) > now) continue;
      closure.bookedFrom = undefined;
      this.emptying.delete(unit);
      this.inWork.set(unit, { closure, endsAt: now + this.workMs });
    }
  }

  finishWork(now: number): void {
    for (const [unit, { closure, endsAt }] of this.inWork) {
      if (endsAt > now) continue;
      this.inWork.delete(unit);
      this.reopen(closure);
      this.traysDone += unit.trays.length;
    }
  }

  private reopen(closure: Closure): void {
    this.scheduler.reopen(closure);
    this.room += closure.trays.length;
  }
}
