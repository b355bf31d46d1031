// The server behind a simulated BMC: its power, and the images that are written and wait for their restart.
import { EventEmitter } from 'node:events';
import type { Devices } from '../devices.js';
import type { SimNode } from '../fleet.js';
import type { MutationKind } from '../record.js';
import type { Tenants } from '../tenants.js';
import type { World } from '../world.js';
import { refusal, type Answer } from './answers.js';
import type { Versions } from './image.js';
import {
  addMember,
  dialectOf,
  follow,
  membersOf,
  pathOf,
  removeMember,
  type Dialect,
  type Resource,
  type Tree,
} from './tree.js';

export interface Surroundings {
  world: World;
  devices: Devices;
  tenants: Tenants;
}

/** What makes a written image run. */
export type Trigger = 'bmc-restart' | 'host-start' | 'aux-cycle';

/** After a restart a BMC is silent, then not ready, then refuses a good password, each for the `activation` time. */
const OUTAGE = ['silent', 'not-ready', 'no-logins'] as const;
const SPARE = /^(Previous|Current|Available)-|^(Backup|Golden|Staging)_|-(Backup|Pending)$|^Redundant /;

export class Machine extends EventEmitter<{ restarted: []; started: [] }> {
  readonly dialect: Dialect;
  readonly system: Resource;
  readonly manager: Resource;
  /** Requests that it accepts and does not act on. */
  readonly ignores = new Set<MutationKind>();
  outage?: (typeof OUTAGE)[number];
  readonly #written = new Map<Resource, string>();
  /** The image that power actions are for, by which the record tells a second activation from a repeat. */
  #purpose?: { image: string; hasBooted: boolean };

  constructor(
    readonly node: SimNode,
    readonly tree: Tree,
    readonly around: Surroundings,
  ) {
    super();
    this.dialect = dialectOf(tree);
    this.system =
      membersOf(tree, follow(tree, 'Systems')).find(({ Actions }) => Actions?.['#ComputerSystem.Reset']) ?? {};
    this.manager = tree[pathOf(this.system.Links?.ManagedBy?.[0])] ?? {};
  }

  /** The running images that this name stands for. On a Dell it may leave out the head of the id. */
  partsNamed(name: string): Resource[] {
    const pattern = new RegExp(`^(Installed-.*__)?${name.replace(/[^\w*]/g, '\\$&').replace(/\*+/g, '.*')}$`, 'i');
    return membersOf(this.tree, this.#inventory).filter(
      ({ Id, Name }) => pattern.test(Id) && !SPARE.test(Id) && !SPARE.test(Name),
    );
  }

  triggerOf({ Id, Name }: Resource): Trigger {
    if (/^HGX_/.test(Id)) return this.dialect === 'nvidia' ? 'aux-cycle' : 'host-start';
    return /BMC|iDRAC|iLO|XCC/.test(`${Id} ${Name}`) ? 'bmc-restart' : 'host-start';
  }

  noteUpload(versions: Versions, jobId: string): void {
    this.#purpose = { image: Object.keys(versions).join(), hasBooted: false };
    this.around.devices.noteMutation(this.node, 'firmware', {
      version: [...new Set(Object.values(versions))].join(),
      jobId,
      image: this.#purpose.image,
    });
  }

  write(part: Resource, version: string): void {
    this.#written.set(part, version);
  }

  resetHost(kind: 'power-on' | 'power-off' | 'power-cycle'): Answer {
    if (this.#purpose?.hasBooted && kind !== 'power-on') this.#purpose = undefined;
    if (!this.#carriesOut(kind)) return { status: 204 };
    if (kind === `power-${this.node.power}`)
      return this.dialect === 'dell'
        ? refusal(409, 'Base.ActionNotAllowed', 'The server is already in that state.')
        : { status: 204 };
    if (this.node.flash && kind !== 'power-on') this.node.flash.lostPower = true;
    if (kind === 'power-off') this.#setPower('off');
    else this.startHost();
    return { status: 204 };
  }

  resetBmc(): Answer {
    if (this.#carriesOut('bmc-reset')) this.restartBmc();
    return { status: 204 };
  }

  cycleStandbyPower(): Answer {
    if (this.node.power === 'on') return refusal(400, 'Base.ChassisPowerStateOffRequired', 'The host must be off.');
    if (!this.#carriesOut('aux-cycle')) return { status: 204 };
    this.#activate('aux-cycle');
    this.restartBmc();
    return { status: 204 };
  }

  startHost(): void {
    if (this.#purpose) this.#purpose.hasBooted = true;
    this.around.devices.startHost(this.node);
    this.#setPower('on');
    this.emit('started');
    // A new BIOS shows only late in the boot.
    this.around.world.after('activation', () => this.node.power === 'on' && this.#activate('host-start'));
  }

  restartBmc(): void {
    if (this.node.flash) this.node.flash.lostPower = true;
    const enter = (stage: number): void => {
      this.outage = OUTAGE[stage];
      if (this.outage) return this.around.world.after('activation', () => enter(stage + 1));
      if ('LastResetTime' in this.manager) this.manager.LastResetTime = new Date().toISOString();
      this.#activate('bmc-restart');
      this.emit('restarted');
    };
    enter(0);
  }

  get #inventory(): Resource | undefined {
    return follow(this.tree, 'UpdateService', 'FirmwareInventory');
  }

  #carriesOut(kind: MutationKind): boolean {
    const { devices, world } = this.around;
    const isRefused = this.ignores.has(kind) || world.faults.fires(`fail power ${this.node.id}`);
    devices.noteMutation(this.node, kind, { image: this.#purpose?.image, isRefused });
    return !isRefused;
  }

  #setPower(power: 'on' | 'off'): void {
    this.node.power = power;
    this.around.tenants.react(this.node);
  }

  #activate(trigger: Trigger): void {
    for (const [part, version] of this.#written) {
      if (this.triggerOf(part) !== trigger) continue;
      this.#written.delete(part);
      if (this.#inventory && /^Installed-/.test(part.Id)) {
        const { ActiveSoftwareImage, SoftwareImages = [] } = this.manager.Links ?? {};
        const links = [ActiveSoftwareImage, ...SoftwareImages].filter((link) => pathOf(link) === pathOf(part));
        removeMember(this.tree, this.#inventory, part);
        addMember(this.tree, this.#inventory, Object.assign(part, { Id: part.Id.replace(part.Version, version) }));
        for (const link of links) link['@odata.id'] = pathOf(part);
      }
      part.Version = version;
      if (trigger === 'bmc-restart') this.manager.FirmwareVersion = version;
    }
  }
}
