// Installs a manifest through one BMC, a step at a time. It keeps nothing between calls: any worker can take the next.
import {
  packagesFor,
  parseRedfishManifest,
  type Package,
  type RedfishManifest,
} from '../../../core/redfish/manifest.js';
import { allMatch, compareParts, isNamedBy, unknownParts, type InstalledPart } from '../../../core/redfish/parts.js';
import { judgeStep, moveOf, packagesToInstall, restoreStep, stepsFor, type Move } from '../../../core/redfish/steps.js';
import type { TaskVerdict } from '../../../core/redfish/task.js';
import type { ComponentVersion, Plan, Step, StepProgress, Submission } from '../../../core/site/hardware.js';
import { messageOf, someOf } from '../../../core/text.js';
import type { Firmware, Leave, OpenStep } from '../updater.js';
import type { Bmc } from './bmc.js';
import type { Layout } from './discover.js';
import type { Images } from './images.js';
import { parametersOf, resetRequest, routeOf, sendImage, sendReset } from './mutations.js';
import { findBackgroundCopy, readLastReset, readParts, readPower } from './reads.js';
import {
  findRunningUpdate,
  followUpload,
  judgeServiceState,
  listUpdateTasks,
  markOf,
  readServiceState,
} from './tasks.js';
import { BmcError } from './transport.js';

/** How the BMC stood before a step, by which its effect is known even if its reply is lost. */
interface Baseline {
  at: number;
  tasks?: string[];
  serviceState?: string;
  lastReset?: string;
  /** The inventory showed the new versions before the restart, so they cannot prove it. */
  showsEarly?: boolean;
}

export interface Workshop {
  images: Images;
  /** How long a BMC gets to act on a request of which it shows no sign. */
  settleMs: number;
}

export class Installer {
  readonly #manifest: RedfishManifest;

  constructor(
    private readonly bmc: Bmc,
    private readonly layout: Layout,
    private readonly firmware: Firmware,
    private readonly workshop: Workshop,
  ) {
    this.#manifest = parseRedfishManifest(firmware.manifest, 'this node uses Redfish');
  }

  /** Steps name their packages and do not ask for these, as a host that is off may hide its model. */
  get #packages(): Package[] {
    const packages = packagesFor(this.#manifest, this.layout.model, this.firmware.components);
    if (typeof packages === 'string') throw new BmcError('unfit', this.bmc.show(packages));
    return packages;
  }

  async compare(): Promise<ComponentVersion[]> {
    return compareParts(this.#packages, await this.#readKnownParts(), this.layout.vendor);
  }

  /** Whatever would stop a step is found here, before the drain. */
  async plan(): Promise<Plan> {
    const { bmc, layout, firmware } = this;
    const parts = await this.#readKnownParts();
    const chosen = packagesToInstall(this.#packages, parts, layout.vendor, firmware.force);
    const absent = this.#partsOf(chosen, parts).filter((part) => part.absent);
    const power = await readPower(bmc, layout);
    if (absent.length > 0 && !firmware.force && power === 'on') {
      const names = bmc.show(someOf(absent.map(({ id }) => id)));
      throw new BmcError(
        'unfit',
        `its BMC says that ${names} is Absent, so no version could prove an update; --force-update sends it anyway`,
      );
    }
    for (const one of chosen) {
      const route = routeOf(layout, one, await this.workshop.images.check(one));
      bmc.pathOf(route === 'push' ? layout.multipartPush : (layout.simpleUpdate?.target ?? ''));
    }
    const steps = stepsFor(chosen, this.#packages, parts, layout.vendor, power);
    for (const { action } of steps.map(moveOf))
      if (action !== 'upload') bmc.pathOf(resetRequest(layout, action).target);
    return { steps, restore: restoreStep(this.#packages, power) };
  }

  async baseline(step: Step): Promise<string> {
    const { bmc, layout } = this;
    const { action, index } = moveOf(step);
    const baseline: Baseline = { at: 0 };
    if (action === 'upload') {
      baseline.tasks = (await listUpdateTasks(bmc, layout)).map(markOf);
      baseline.serviceState = (await readServiceState(bmc, layout)) || undefined;
    } else if (action === 'bmc-reset' || action === 'aux-cycle') baseline.lastReset = await readLastReset(bmc, layout);
    if (action === 'bmc-reset') baseline.showsEarly = allMatch(await this.#versions([index])) || undefined;
    return JSON.stringify({ ...baseline, at: Date.now() });
  }

  /** It throws only if it has sent nothing. */
  async submit(step: Step, leave: Leave): Promise<Submission> {
    const { bmc, layout } = this;
    const move = moveOf(step);
    const { action } = move;
    if (action === 'upload') return this.#upload(this.#packageOf(move), leave);
    // BMCs differ in what they say to a needless request, so none is sent.
    if ((action === 'on' || action === 'off') && (await readPower(bmc, layout)) === action) return { kind: 'done' };
    const running = action !== 'on' && (await findRunningUpdate(bmc, layout));
    if (running) return { kind: 'busy', error: `its BMC is busy with ${running}` };
    await leave(bmc.access.node);
    return sendReset(bmc, layout, action);
  }

  follow(open: OpenStep): Promise<StepProgress> {
    const { bmc, layout } = this;
    const before = JSON.parse(open.baseline) as Baseline;
    const move = { ...moveOf(open.step), ...(before.showsEarly && { differs: false }) };
    const isOverdue = Date.now() - open.sentAt >= this.workshop.settleMs;
    let versions: Promise<ComponentVersion[]> | undefined;
    return judgeStep(move, open.stage, {
      task: () => this.#task(move, open, before, isOverdue),
      power: () => readPower(bmc, layout),
      versions: () => (versions ??= this.#versions(move.proves?.packages ?? [move.index])),
      async restart() {
        const hasRestarted = (await readLastReset(bmc, layout)) !== before.lastReset;
        if (hasRestarted || bmc.access.known.lastSilentAt > before.at) return 'seen';
        return isOverdue ? 'overdue' : 'not-yet';
      },
    });
  }

  async #upload(one: Package, leave: Leave): Promise<Submission> {
    const { bmc, layout } = this;
    const image = await this.workshop.images.check(one);
    const running = await findRunningUpdate(bmc, layout);
    if (running) return { kind: 'busy', error: `its BMC is busy with ${running}` };
    const copier = await findBackgroundCopy(bmc, layout);
    if (copier) return { kind: 'busy', error: `${bmc.show(copier)} is still copying the last image` };
    const parts = this.#partsOf([one], await readParts(bmc, layout, [one]));
    const parameters = parametersOf(layout, one, parts, this.firmware.force);
    await leave(bmc.access.node);
    return sendImage(bmc, layout, one, image, parameters).catch((error: unknown) => ({
      kind: 'unknown',
      error: messageOf(error),
    }));
  }

  async #task(move: Move, { jobId }: OpenStep, before: Baseline, isOverdue: boolean): Promise<TaskVerdict | undefined> {
    const { bmc, layout } = this;
    const waitsForStart = this.#packageOf(move).parameters?.['@Redfish.OperationApplyTime'] === 'OnReset';
    if (move.action !== 'upload') {
      const running = waitsForStart && (await findRunningUpdate(bmc, layout));
      return running ? { state: 'running', detail: `its BMC is at work on ${running}` } : undefined;
    }
    const hasNoTask = jobId === layout.updateService;
    const verdict = await followUpload(bmc, layout, hasNoTask ? undefined : jobId, before.tasks ?? []);
    // Under any other apply time, a task that is scheduled restarts the host by itself, and must be left to.
    if (verdict) return verdict.state === 'scheduled' && waitsForStart ? { ...verdict, state: 'written' } : verdict;
    const state = await readServiceState(bmc, layout);
    return judgeServiceState(state, state === before.serviceState && !(hasNoTask && isOverdue));
  }

  async #readKnownParts(): Promise<InstalledPart[]> {
    const { bmc, layout } = this;
    const parts = await readParts(bmc, layout, this.#packages);
    const unknown = unknownParts(this.#packages, parts, layout.vendor);
    if (unknown.length === 0) return parts;
    throw new BmcError('unfit', `its firmware inventory has no part ${someOf(unknown)}; "mnme doctor" lists the parts`);
  }

  async #versions(indexes: readonly number[]): Promise<ComponentVersion[]> {
    const packages = this.#manifest.packages.filter(({ index }) => indexes.includes(index));
    return compareParts(packages, await readParts(this.bmc, this.layout, packages), this.layout.vendor);
  }

  #partsOf(packages: readonly Package[], parts: readonly InstalledPart[]): InstalledPart[] {
    const patterns = packages.flatMap(({ expect }) => Object.keys(expect));
    return parts.filter((part) => patterns.some((pattern) => isNamedBy(pattern, part, this.layout.vendor)));
  }

  #packageOf({ index }: Move): Package {
    const found = this.#manifest.packages[index];
    if (!found) throw new Error(`the manifest has no package ${index}`);
    return found;
  }
}
