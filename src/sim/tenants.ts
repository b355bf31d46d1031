import { randomUUID } from 'node:crypto';
import type { SimNode } from './fleet.js';
import { allocationIsBlocked, marksOn } from './reports.js';
import type { World } from './world.js';

const OCCUPIED = 'Assigned/Ready';
const RELEASING = 'Assigned/BootingWithDiscoveryImage { retry: RetryInfo { count: 0 } }';
const WIPING = 'WaitingForCleanup/HostCleanup';

/** Tenants act only when something happens to their tray, so an idle site costs nothing. */
export class Tenants {
  /** The trays whose tenants ignore marks. */
  readonly stubborn = new Set<SimNode>();
  readonly #hosts = new Map<string, SimNode>();
  /** The notice that each tenant is working out. A timer whose notice was withdrawn does nothing. */
  readonly #notices = new Map<SimNode, symbol>();

  constructor(private readonly world: World) {
    for (const tray of world.fleet.nodes.values()) {
      if (!tray.inDemand) continue;
      this.#allocate(tray);
      tray.state = OCCUPIED;
    }
  }

  hostOf(instance: string): SimNode | undefined {
    return this.#hosts.get(instance);
  }

  /** Call after anything that may change a tenant's mind. */
  react(tray: SimNode): void {
    const blocked = allocationIsBlocked(tray);
    if (tray.tenant === undefined) {
      if (tray.inDemand && !blocked && tray.state === 'Ready' && tray.power === 'on' && !tray.hung) this.arrive(tray);
    } else if (!blocked || marksOn(tray).length === 0 || this.stubborn.has(tray)) {
      this.#notices.delete(tray);
    } else if (!this.#notices.has(tray)) {
      const notice = Symbol();
      this.#notices.set(tray, notice);
      this.world.after('tenantLeave', () => {
        if (this.#notices.get(tray) === notice) this.leave(tray, 'tenant-left');
      });
    }
  }

  /** The instance exists at once, and the state follows a tick later. */
  arrive(tray: SimNode): void {
    if (tray.tenant !== undefined) return;
    const instance = this.#allocate(tray);
    tray.state = 'Ready';
    this.world.note({ type: 'tenant-arrived', node: tray.id });
    this.world.after('controllerTick', () => {
      if (tray.tenant !== instance || tray.state !== 'Ready') return;
      tray.state = OCCUPIED;
      this.react(tray);
    });
  }

  leave(tray: SimNode, how: 'tenant-left' | 'tenant-evicted'): void {
    const instance = tray.tenant;
    if (instance === undefined || tray.state === RELEASING) return;
    tray.state = RELEASING;
    this.world.after('controllerTick', () => {
      this.#hosts.delete(instance);
      this.#notices.delete(tray);
      tray.tenant = undefined;
      tray.state = WIPING;
      this.world.note({ type: how, node: tray.id });
      this.world.after('controllerTick', () => {
        if (tray.state === WIPING) tray.state = 'Ready';
        this.react(tray);
      });
    });
  }

  #allocate(tray: SimNode): string {
    tray.tenant = randomUUID();
    this.#hosts.set(tray.tenant, tray);
    return tray.tenant;
  }
}
