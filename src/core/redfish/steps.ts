// The mutations that install packages through a BMC, and what proves each.
import type { ComponentVersion, PowerState, Step, StepProgress, StepStage } from '../site/hardware.js';
import { isProvablyNewer } from '../site/versions.js';
import { clip, someOf } from '../text.js';
import { activatorOf, type Activation, type Package } from './manifest.js';
import { allMatch, compareParts, type InstalledPart } from './parts.js';
import type { TaskVerdict } from './task.js';
import type { Vendor } from './vendors.js';

export type Action = 'upload' | 'bmc-reset' | 'off' | 'aux-cycle' | 'on';

/** What a step's key holds. */
export interface Move {
  action: Action;
  /** The package's place in the manifest. */
  index: number;
  /** For a package that shares another's activation. */
  activate?: Activation;
  /** Its versions differed beforehand, so a match proves that it landed. */
  differs: boolean;
  /** An earlier step may have restarted the BMC. */
  isLater?: boolean;
  /** The host was on beforehand, and must be on after this, the last step. */
  endsOn?: boolean;
  /** On a package's last step: the packages whose versions must then show, and how many parts they had beforehand. */
  proves?: { packages: number[]; parts: number };
}

/** A restart is off and on, each read back: one request cannot be told from none, and hangs some hosts. */
const ACTIONS: Record<Activation, Action[]> = {
  none: ['upload'],
  'bmc-reset': ['upload', 'bmc-reset'],
  'power-cycle': ['upload', 'off', 'on'],
  'aux-cycle': ['upload', 'off', 'aux-cycle', 'on'],
};

const POWERED_OFF = 'the host was powered off';

const TITLES: Record<Action, string> = {
  upload: 'upload',
  'bmc-reset': 'restart the BMC for',
  off: 'power off for',
  'aux-cycle': 'cut standby power for',
  on: 'power on for',
};

/** The packages that the node lacks. If it lacks none and is to be flashed all the same, that is all of them. */
export function packagesToInstall(
  packages: readonly Package[],
  installed: readonly InstalledPart[],
  vendor: Vendor,
  force: boolean,
): Package[] {
  const final = compareParts(packages, installed, vendor);
  const wrong = new Set(final.filter(({ status }) => status !== 'matched').map(({ component }) => component));
  // A package that is only a step toward a later one is not needed once the later one is in.
  const isBehind = ({ component, status, installed: has, wanted }: ComponentVersion): boolean =>
    status !== 'matched' && wrong.has(component) && !isProvablyNewer(has, wanted);
  const lacking = packages.filter((one) => compareParts([one], installed, vendor).some(isBehind));
  return force || lacking.length === 0 ? [...packages] : lacking;
}

/** `chosen` are those of `packages` that will be installed. The last step proves them all. `fitting` also has those that were not asked for. */
export function stepsFor(
  chosen: readonly Package[],
  packages: readonly Package[],
  installed: readonly InstalledPart[],
  vendor: Vendor,
  power: PowerState,
  fitting = packages,
): Step[] {
  const activatorIndex = (one: Package): number | undefined => activatorOf(one, fitting).index;
  return chosen.flatMap((one) => {
    const { index: activator, activate } = activatorOf(one, fitting);
    const group = chosen.filter((other) => activatorIndex(other) === activator);
    const isLast = one === chosen.at(-1);
    const proved = isLast ? packages : group;
    const ending = one === group.at(-1) && {
      proves: { packages: proved.map(({ index }) => index), parts: compareParts(proved, installed, vendor).length },
      endsOn: (isLast && power === 'on') || undefined,
    };
    const differs = !allMatch(compareParts([one], installed, vendor));
    return ACTIONS[ending ? activate : 'none'].map((action, at, all): Step => {
      const isLater = at > 0 || one !== chosen[0] || undefined;
      const own = { action, index: one.index, ...(one.activate === 'with-next' && { activate }), differs, isLater };
      const move: Move = { ...own, ...(at === all.length - 1 && ending) };
      return {
        key: JSON.stringify(move),
        title: `${TITLES[action]} ${clip(one.file.slice(one.file.lastIndexOf('/') + 1), 48)}`,
        after: at === 0 ? undefined : at === 1 ? 'the image was written' : POWERED_OFF,
        // A host may start by itself when standby power returns.
        boots: all[at - 1] === 'off' || undefined,
        isShared: (activator === undefined && at > 0) || undefined,
      };
    });
  });
}

/** The step that powers on a host which these packages may have left off. */
export function restoreStep(packages: readonly Package[], power: PowerState): Step | undefined {
  const cycled = packages.find((one) => ACTIONS[activatorOf(one, packages).activate].includes('off'));
  if (!cycled || power !== 'off') return undefined;
  const move: Move = { action: 'on', index: cycled.index, differs: false };
  return { key: JSON.stringify(move), title: 'power on', after: POWERED_OFF, boots: true };
}

export function moveOf({ key }: Step): Move {
  return JSON.parse(key) as Move;
}

/** The BMC as a step's follower reads it. Each part is read only if the judgement needs it. */
export interface Evidence {
  /** Of the upload. None if the BMC has no task for it. */
  task(): Promise<TaskVerdict | undefined>;
  power(): Promise<PowerState>;
  /** `seen`: it has restarted since the step was prepared. `overdue`: it shows no sign, and has had the time. */
  restart(): Promise<'seen' | 'overdue' | 'not-yet'>;
  versions(): Promise<ComponentVersion[]>;
}

/** An accepted request proves nothing, and neither does a finished task: only the state that is read back. */
export async function judgeStep(move: Move, stage: StepStage, bmc: Evidence): Promise<StepProgress> {
  const waitFor = (detail: string): StepProgress => ({ stage, detail, mismatch: true });
  const isProved = async (): Promise<boolean> => move.differs && allMatch(await bmc.versions());

  switch (move.action) {
    case 'upload': {
      if (stage === 'verify') break;
      const task = await bmc.task();
      if (task?.state === 'failed') return { outcome: 'failed', detail: task.detail };
      if (task && task.state !== 'written') return { stage: 'job', detail: task.detail };
      if (task || (await isProved())) break;
      return { stage: 'lost', detail: 'the BMC has no task for the upload, and its versions prove nothing' };
    }
    case 'off':
    case 'on': {
      const power = await bmc.power();
      if (power !== move.action) return waitFor(`the host's power is ${power}`);
      // A package that waited for this start is being written now.
      const task = move.action === 'on' ? await bmc.task() : undefined;
      if (task?.state === 'failed') return { outcome: 'failed', detail: task.detail };
      if (task && task.state !== 'written') return { stage: 'job', detail: task.detail };
      break;
    }
    case 'bmc-reset':
    case 'aux-cycle': {
      if (move.action === 'bmc-reset' && (await isProved())) break;
      const restart = await bmc.restart();
      // A BMC that answers may not have gone down yet. Where versions will tell in the end, a lack of signs may pass.
      if (restart === 'not-yet' || (restart === 'overdue' && (stage === 'lost' || !move.differs)))
        return waitFor('the BMC has not restarted');
    }
  }
  if (move.endsOn && move.action !== 'on' && (await bmc.power()) === 'off')
    return { stage: 'verify', detail: 'the host has gone off, and has not come on again', mismatch: true };
  return move.proves ? judgeVersions(await bmc.versions(), move.proves.parts) : { outcome: 'succeeded' };
}

function judgeVersions(versions: ComponentVersion[], partsBefore: number): StepProgress {
  if (allMatch(versions) && versions.length >= partsBefore) return { outcome: 'succeeded', versions };
  const faults = versions
    .filter(({ status }) => status !== 'matched')
    .map(({ component, installed, wanted }) => `${component} is ${installed || 'missing'}, not ${wanted}`);
  const detail = someOf(faults) || `the BMC lists only ${versions.length} of the ${partsBefore} parts that it had`;
  return { stage: 'verify', detail, mismatch: true, versions };
}
