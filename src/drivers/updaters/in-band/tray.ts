// One tray's way through the steps of a recipe. It keeps nothing between calls: any worker can take the next.
import { compareInBand } from '../../../core/in-band/manifest.js';
import { inBandMoveOf, isHostUp, judgeLostInstall, judgeRecipe, type InBandMove } from '../../../core/in-band/steps.js';
import { observeFirmware, needsReading, judgeChange } from '../../../core/operation/change-outcome.js';
import { allMatch } from '../../../core/redfish/parts.js';
import type {
  ComponentVersion,
  Step,
  Reading,
  Submission,
  StepProgress,
  PowerState,
} from '../../../core/site/hardware.js';
import type { SiteNode } from '../../../core/site/node.js';
import { siteTime } from '../../clock.js';
import type { Firmware, Updater, Leave, OpenStep } from '../updater.js';
import { HostInstaller } from './installer.js';

/** A manifest, as the site's installers and a tray's own updater share it. */
export interface Recipe {
  installers: HostInstaller[];
  /** Nothing if the node's updater has no part in it. */
  firmwareFor(node: Pick<SiteNode, 'updater'>): Firmware | undefined;
  isForced: boolean;
}

/** How the tray stood before a step of ours. */
interface Snapshot {
  at: number;
  /** A match afterwards proves that the step landed. */
  differed: boolean;
}

export function readVersions({ installers }: Recipe, node: SiteNode): Promise<ComponentVersion[]> {
  return Promise.all(installers.map(async (one) => compareInBand(one.part, await one.readVersion(node))));
}

export class InBandTray {
  constructor(
    private readonly outside: Required<Updater>,
    private readonly recipe: Recipe,
    private readonly node: SiteNode,
    private readonly settleMs: number,
  ) {}

  async snapshot(step: Step): Promise<Reading<string>> {
    const { inBand, of } = inBandMoveOf(step);
    if (inBand === 'outside') return this.outside.steps.snapshot(this.node, this.#firmware, { ...step, key: of });
    let differed = true;
    if (inBand === 'flash') {
      const parts = await this.#compareFirmware();
      differed = parts.ok && observeFirmware(parts.value).matches === 'no';
    } else if (inBand === 'install') {
      const { part } = this.#installer(of);
      const installed = await this.#installer(of).readVersion(this.node);
      if (installed === undefined && (await this.#power()) === 'off') return { ok: false, error: 'the host is off' };
      differed = installed !== undefined && installed !== part.version;
    }
    return { ok: true, value: JSON.stringify({ at: siteTime(), differed } satisfies Snapshot) };
  }

  async submit(step: Step, leave: Leave): Promise<Submission> {
    const { outside, node } = this;
    const { inBand, of } = inBandMoveOf(step);
    if (inBand === 'outside') return outside.steps.submit(node, this.#firmware, { ...step, key: of }, leave);
    if (inBand === 'install') return this.#installer(of).install(node, leave);
    if (inBand !== 'flash' && (await this.#power()) === inBand) return { kind: 'done' };
    // Only a BMC's updater asks for leave by itself.
    if (!node.updater) await leave(node);
    const sent =
      inBand === 'flash' ? outside.applyFirmware([node], this.#firmware) : outside.setPower([node], inBand, leave);
    const answer = (await sent).get(node.id) ?? { kind: 'unknown', error: 'its updater says nothing of it' };
    // It is tried again once the other job has ended.
    return answer.kind === 'busy' ? { ...answer, jobId: undefined } : answer;
  }

  async follow(open: OpenStep): Promise<StepProgress> {
    const move = inBandMoveOf(open.step);
    const progress = await this.#followOwn(move, open);
    if (!('outcome' in progress) || progress.outcome !== 'succeeded' || !(move.awaits ?? move.proves)) return progress;

    const versions = await readVersions(this.recipe, this.node);
    if (move.proves) {
      const isToRead = allMatch(versions) && !progress.versions && this.recipe.firmwareFor(this.node);
      const firmware = isToRead ? await this.#compareFirmware() : undefined;
      return judgeRecipe(progress, versions, firmware);
    }
    const { wasNotRestarted } = progress;
    const isUp = isHostUp(move, versions, siteTime() - open.sentAt >= this.settleMs);
    return isUp ? progress : { stage: 'verify', detail: 'the host has not booted', mismatch: true, wasNotRestarted };
  }

  async #followOwn({ inBand, of, precedesRestart }: InBandMove, open: OpenStep): Promise<StepProgress> {
    const { stage, step, sentAt } = open;
    if (inBand === 'outside')
      return this.outside.steps.follow(this.node, this.#firmware, { ...open, step: { ...step, key: of } });
    const { at, differed } = JSON.parse(open.snapshot) as Snapshot;
    if (inBand === 'flash') return this.#followFlash(open, differed);
    if (inBand !== 'install') {
      const power = await this.#power();
      return power === inBand
        ? { outcome: 'succeeded' }
        : { stage, detail: `the host's power is ${power}`, mismatch: true };
    }

    const installer = this.#installer(of);
    const { isRepeatable, restart } = installer.settings;
    const shows = async (): Promise<boolean> => (await installer.readVersion(this.node)) === installer.part.version;
    if (stage === 'lost') {
      const end = installer.findEnd(this.node, at, sentAt);
      const isProved = end === 'cut-short' && differed && (await shows());
      const verdict = judgeLostInstall({ end, isProved, isRepeatable, precedesRestart });
      if (verdict) return verdict;
    }
    // Some programs exit with 0 when they have done nothing, and the host must not be restarted for that.
    if (restart || (await shows())) return { outcome: 'succeeded' };
    return { stage: 'verify', detail: `its version does not show ${installer.part.version}`, mismatch: true };
  }

  async #followFlash({ stage, jobId }: OpenStep, differed: boolean): Promise<StepProgress> {
    const watch = { id: this.node.id, kind: this.node.kind, stage, jobId, differed };
    const job = jobId && stage === 'job' ? (await this.outside.jobs([jobId], [this.node])).get(jobId) : undefined;
    const parts = needsReading(watch, job) ? await this.#compareFirmware() : undefined;
    const { id, after, ...verdict } = judgeChange(
      'firmware',
      watch,
      job,
      parts?.ok ? { ok: true, value: observeFirmware(parts.value) } : parts,
    );
    return verdict as StepProgress;
  }

  async #compareFirmware(): Promise<Reading<ComponentVersion[]>> {
    const firmware = this.recipe.firmwareFor(this.node);
    const readings = firmware && (await this.outside.compareFirmware([this.node], firmware));
    return readings?.get(this.node.id) ?? { ok: false, error: 'the manifest has no firmware for it' };
  }

  async #power(): Promise<PowerState> {
    const reading = (await this.outside.powerStates([this.node])).get(this.node.id);
    if (reading?.ok) return reading.value;
    throw new Error(`its power cannot be read: ${reading?.error}`);
  }

  get #firmware(): Firmware {
    const firmware = this.recipe.firmwareFor(this.node);
    if (!firmware) throw new Error("the manifest has no firmware for the node's updater");
    return firmware;
  }

  #installer(name: string): HostInstaller {
    const found = this.recipe.installers.find(({ part }) => part.name === name);
    if (!found) throw new Error(`the manifest has no part ${name}`);
    return found;
  }
}
