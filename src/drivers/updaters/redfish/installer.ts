// Installs a manifest through one BMC, a step at a time. It keeps nothing between calls: any worker can take the next.
import {
  packagesFor,
  parseRedfishManifest,
  activatorOf,
  type Package,
  type RedfishManifest,
} from '../../../core/redfish/manifest.js';
import {
  allMatch,
  compareParts,
  findSpare,
  partsOf,
  unknownParts,
  type InstalledPart,
} from '../../../core/redfish/parts.js';
import { judgeStep, moveOf, packagesToInstall, restoreStep, stepsFor, type Move } from '../../../core/redfish/steps.js';
import { hasKnownState, type TaskVerdict } from '../../../core/redfish/task.js';
import { needsRestart, restartsHost } from '../../../core/redfish/upload.js';
import type { ComponentVersion, Plan, Step, StepProgress, Submission } from '../../../core/site/hardware.js';
import { someOf } from '../../../core/text.js';
import { siteTime } from '../../clock.js';
import type { Firmware, Leave, OpenStep } from '../updater.js';
import type { Bmc } from './bmc.js';
import type { Layout } from './discover.js';
import { setForce } from './force.js';
import type { Images } from './images.js';
import { readParts } from './inventory.js';
import { resetRequest, sendReset } from './mutations.js';
import { lastSegment, readLastReset, readPower } from './reads.js';
import {
  findRunningUpdate,
  followUpload,
  isUnfinished,
  judgeServiceState,
  listRecentTasks,
  listUpdateTasks,
  markOf,
  mostTelling,
  readServiceState,
} from './tasks.js';
import { BmcError } from './transport.js';
import { Upload } from './upload.js';

/** How the BMC stood before a step, by which its effect is known even if its reply is lost. */
interface Snapshot {
  at: number;
  tasks?: string[];
  serviceState?: string;
  lastReset?: string;
  /** The inventory showed the new versions before the restart, so they cannot prove it. */
  showsEarly?: boolean;
  /** The BMC's setting for force, if the upload changes it. */
  force?: boolean;
  /** The paths of the tasks that waited for the host to start. */
  parked?: string[];
}

const MOST_PARKED = 4;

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
    const absent = partsOf(chosen, parts, layout.vendor).filter((part) => part.absent);
    const power = await readPower(bmc, layout);
    if (absent.length > 0 && !firmware.force && power === 'on') {
      const names = bmc.show(someOf(absent.map(({ id }) => id)));
      throw new BmcError(
        'unfit',
        `its BMC says that ${names} is Absent, so no version could prove an update; --force-update sends it anyway`,
      );
    }
    const forModel = packagesFor(this.#manifest, layout.model, []);
    const fitting = typeof forModel === 'string' ? this.#packages : forModel;
    for (const one of chosen) {
      const upload = this.#uploadOf({ index: one.index, activate: activatorOf(one, fitting).activate });
      await upload.check(await this.workshop.images.check(one), parts);
    }
    const odd = (await listUpdateTasks(bmc, layout)).find((task) => !hasKnownState(task));
    if (odd) {
      const task = bmc.show(`task ${lastSegment(odd.path)} is ${odd.state || 'in no state'}`);
      throw new BmcError(
        'unfit',
        `its BMC's ${task}, so it may be a running update; if it is over, delete it or restart the BMC`,
      );
    }
    const steps = stepsFor(chosen, this.#packages, parts, layout.vendor, power, fitting);
    for (const { action } of steps.map(moveOf))
      if (action !== 'upload') bmc.pathOf(resetRequest(layout, action).target);
    return { steps, restore: restoreStep(this.#packages, power) };
  }

  async snapshot(step: Step): Promise<string> {
    const { bmc, layout } = this;
    const move = moveOf(step);
    const { action, index } = move;
    const snapshot: Snapshot = { at: 0 };
    if (action === 'upload') {
      snapshot.tasks = (await listRecentTasks(bmc, layout)).map(markOf);
      snapshot.serviceState = (await readServiceState(bmc, layout)) || undefined;
      snapshot.force = await this.#uploadOf(move).forceToUndo();
    } else if (action === 'bmc-reset' || action === 'aux-cycle') {
      snapshot.lastReset = await readLastReset(bmc, layout);
      // A host that is off may hide its versions, which then prove nothing of the restart.
      snapshot.showsEarly = (await this.#versions([index]).then(allMatch, () => true)) || undefined;
    } else if (action === 'on' && this.#uploadOf(move).waitsForRestart) {
      snapshot.parked = (await listRecentTasks(bmc, layout))
        .filter(isUnfinished)
        .slice(-MOST_PARKED)
        .map(({ path }) => path);
    }
    return JSON.stringify({ ...snapshot, at: siteTime() });
  }

  /** It throws only if it has sent nothing. */
  async submit(step: Step, leave: Leave): Promise<Submission> {
    const { bmc, layout } = this;
    const move = moveOf(step);
    const { action } = move;
    const upload = this.#uploadOf(move);
    if (action === 'upload') return upload.send(await this.workshop.images.check(upload.one), leave);
    // BMCs differ in what they say to a needless request, so none is sent.
    if ((action === 'on' || action === 'off') && (await readPower(bmc, layout)) === action) return { kind: 'done' };
    const running = action !== 'on' && (await findRunningUpdate(bmc, layout));
    if (running) return { kind: 'busy', error: `its BMC is busy with ${running}` };
    await leave(bmc.access.node);
    return sendReset(bmc, layout, action);
  }

  async follow(open: OpenStep): Promise<StepProgress> {
    const { bmc, layout } = this;
    const before = JSON.parse(open.snapshot) as Snapshot;
    const move = { ...moveOf(open.step), ...(before.showsEarly && { differs: false }) };
    const isOverdue = siteTime() - open.sentAt >= this.workshop.settleMs;
    let versions: Promise<ComponentVersion[]> | undefined;
    const progress = await judgeStep(move, open.stage, {
      task: () =>
        move.action === 'upload' ? this.#uploadTask(move, open, before, isOverdue) : this.#parkedTask(move, before),
      power: () => readPower(bmc, layout),
      versions: () => (versions ??= this.#versions(move.proves?.packages ?? [move.index])),
      async restart() {
        const lastReset = await readLastReset(bmc, layout);
        const hasRestarted = lastReset !== '' && Boolean(before.lastReset) && lastReset !== before.lastReset;
        if (hasRestarted || bmc.access.known.lastSilentAt > before.at) return 'seen';
        return isOverdue ? 'overdue' : 'not-yet';
      },
    });
    const mayBeAtWork = 'stage' in progress && (progress.stage === 'job' || (progress.stage === 'lost' && !isOverdue));
    if (before.force !== undefined && !mayBeAtWork) await setForce(bmc, layout, before.force);
    return progress;
  }

  async #uploadTask(
    move: Move,
    { jobId }: OpenStep,
    before: Snapshot,
    isOverdue: boolean,
  ): Promise<TaskVerdict | undefined> {
    const { bmc, layout } = this;
    const { one, waitsForRestart } = this.#uploadOf(move);
    const hasNoTask = jobId === layout.updateService;
    const verdict = await followUpload(bmc, layout, hasNoTask ? undefined : jobId, before.tasks ?? []);
    if (verdict?.state === 'scheduled' && waitsForRestart) {
      const isActivated = restartsHost(one) || (one.activate === 'bmc-reset' && !layout.vendor.writtenAtStart);
      if (isActivated) return { ...verdict, state: 'written' };
      if (isOverdue) return { state: 'failed', detail: needsRestart(one) };
    }
    if (verdict) return verdict;
    const state = await readServiceState(bmc, layout);
    // The last update's state may be ours too. Where versions will tell in the end, time may pass for a sign.
    const isOurs = bmc.access.known.lastBusyAt > before.at || (hasNoTask && isOverdue && move.differs);
    return judgeServiceState(state, state === before.serviceState && !isOurs);
  }

  /** How an image stands that waited for the host to start. */
  async #parkedTask(move: Move, { parked = [] }: Snapshot): Promise<TaskVerdict | undefined> {
    const { bmc, layout } = this;
    if (!this.#uploadOf(move).waitsForRestart) return undefined;
    const running = await findRunningUpdate(bmc, layout);
    if (running) return { state: 'running', detail: `its BMC is at work on ${running}` };
    const verdicts = [];
    for (const path of parked) verdicts.push(await followUpload(bmc, layout, path, []));
    if (!move.differs && verdicts.includes(undefined))
      throw new BmcError(
        'silent',
        'its BMC has forgotten the task that waited for the host, and its versions prove nothing',
      );
    return mostTelling(verdicts.flatMap((verdict) => verdict ?? []));
  }

  async #readKnownParts(): Promise<InstalledPart[]> {
    const { bmc, layout } = this;
    const parts = await readParts(bmc, layout, this.#packages);
    const unknown = unknownParts(this.#packages, parts, layout.vendor);
    const spare = findSpare(this.#packages, parts, layout.vendor);
    if (unknown.length === 0 && !spare) return parts;
    const fault =
      unknown.length > 0
        ? `its firmware inventory has no part ${someOf(unknown)}`
        : `${spare} is a spare image, and only one that runs can prove a package`;
    throw new BmcError('unfit', `${fault}; "mnme doctor" lists the parts`);
  }

  async #versions(indexes: readonly number[]): Promise<ComponentVersion[]> {
    const packages = this.#manifest.packages.filter(({ index }) => indexes.includes(index));
    return compareParts(packages, await readParts(this.bmc, this.layout, packages), this.layout.vendor);
  }

  #uploadOf({ index, activate }: Pick<Move, 'index' | 'activate'>): Upload {
    const found = this.#manifest.packages[index];
    if (!found) throw new Error(`the manifest has no package ${index}`);
    return new Upload(this.bmc, this.layout, { ...found, activate: activate ?? found.activate }, this.firmware);
  }
}
