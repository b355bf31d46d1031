// The order of a tray's work when some of it is in band, and what proves an install.
import { observeFirmware } from '../operation/change-outcome.js';
import { allMatch } from '../redfish/parts.js';
import type { ComponentVersion, Plan, PowerState, Reading, Step, StepProgress } from '../site/hardware.js';
import { clip } from '../text.js';
import type { InstallerOutline } from './manifest.js';

/** What a step's key holds. `outside` is a step of the tray's own updater, and `flash` is RMS's whole job. */
export interface InBandMove {
  inBand: 'outside' | 'flash' | 'install' | 'off' | 'on';
  /** The updater's own key, or the installer's name. */
  of: string;
  /** An install, of which a restart is still to come. */
  precedesRestart?: true;
  /** The step is over when the host is up, which these installers show by answering. Any will do if none is named. */
  awaits?: string[];
  /** It is the last, so every version must show. */
  proves?: true;
}

export interface Install extends InstallerOutline {
  version: string;
}

const INSTALLED = 'its software was installed';
const POWERED_OFF = 'the host was powered off';

export const FLASH_BY_RMS: Step = stepOf(
  { inBand: 'flash', of: '' },
  { title: 'flash firmware', boots: true, mayNotBoot: true },
);
const POWER_ON: Step = stepOf(
  { inBand: 'on', of: '', awaits: [] },
  { title: 'power on', after: POWERED_OFF, boots: true },
);
const POWER_OFF = stepOf({ inBand: 'off', of: '' }, { title: 'power off', after: INSTALLED });

/** A tray as it was read. `versions` are in the order of its installs. */
interface TraySight {
  /** Its own updater's, where that takes steps. */
  steps?: Step[];
  firmware?: Reading<ComponentVersion[]>;
  versions: ComponentVersion[];
  power?: Reading<PowerState>;
}

/** What the tray lacks. One that lacks nothing, and is to be updated all the same, gets everything. */
export function planInBand(
  installs: readonly Install[],
  { steps = [FLASH_BY_RMS], firmware, versions, power }: TraySight,
  isForced: boolean,
): Plan {
  const hasFirmware = !firmware?.ok || firmware.value.length > 0;
  const lacksFirmware = hasFirmware && !(firmware?.ok && allMatch(firmware.value));
  const isWhole = isForced || (!lacksFirmware && allMatch(versions));
  return {
    steps: stepsWithInBand(
      lacksFirmware || (isWhole && hasFirmware) ? steps : [],
      installs.filter((_, at) => isWhole || versions[at]?.status !== 'matched'),
      answeringIn(versions),
    ),
    restore: power?.ok && power.value === 'off' ? POWER_ON : undefined,
    needsHost: true,
  };
}

/** `hasSettled`: the host has had time to boot, which must do where no installer can show that it has. */
export function isHostUp({ awaits }: InBandMove, versions: readonly ComponentVersion[], hasSettled: boolean): boolean {
  const answering = answeringIn(versions);
  return awaits?.length ? awaits.every((name) => answering.includes(name)) : answering.length > 0 || hasSettled;
}

function answeringIn(versions: readonly ComponentVersion[]): string[] {
  return versions.flatMap(({ component, status }) => (status === 'missing' ? [] : component));
}

/** Firmware, the wait for boot, the installs, and one restart for all that want one. `answering` showed a version before. */
export function stepsWithInBand(firmware: readonly Step[], installs: readonly Install[], answering: string[]): Step[] {
  const steps = firmware.filter(({ isShared }) => !isShared).map(asInBand);
  let shared = firmware.filter(({ isShared }) => isShared).map(asInBand);
  let owesRestart = shared.length > 0;
  const amendLast = (more: Partial<InBandMove>, flags?: Partial<Step>): void =>
    void steps.push(
      ...steps.splice(-1).map((step) => stepOf({ ...inBandMoveOf(step), ...more }, { ...step, ...flags })),
    );
  const restart = (): void => {
    steps.push(...(shared.length > 0 ? shared : [POWER_OFF, POWER_ON]));
    amendLast({ awaits: answering }, { endsRestart: true });
    [shared, owesRestart] = [[], false];
  };

  if (steps.some(({ boots }) => boots)) amendLast({ awaits: answering });
  for (const [at, { name, version, restart: wanted }] of installs.entries()) {
    owesRestart ||= wanted !== false;
    const precedesRestart = owesRestart || installs.slice(at).some((later) => later.restart) || undefined;
    steps.push(
      stepOf({ inBand: 'install', of: name, precedesRestart }, { title: `install ${name} ${clip(version, 40)}` }),
    );
    if (wanted === 'before-next') restart();
  }
  if (owesRestart) restart();
  amendLast({ proves: true });
  return steps;
}

function asInBand(step: Step): Step {
  return isInBand(step) ? step : stepOf({ inBand: 'outside', of: step.key }, step);
}

function stepOf(move: InBandMove, step: Omit<Step, 'key'>): Step {
  return { ...step, key: JSON.stringify(move) };
}

export function isInBand(step: Step): boolean {
  return 'inBand' in inBandMoveOf(step);
}

export function inBandMoveOf({ key }: Step): InBandMove {
  return JSON.parse(key) as InBandMove;
}

/** After the last step. `firmware` is read unless that step has proved it, as a restart may bring an old image back. */
export function judgeRecipe(
  last: StepProgress,
  inBand: ComponentVersion[],
  firmware: Reading<ComponentVersion[]> = { ok: true, value: [] },
): StepProgress {
  const { wasNotRestarted } = last;
  if (!firmware.ok)
    return { stage: 'verify', detail: `its firmware cannot be read: ${firmware.error}`, wasNotRestarted };
  const versions = [...(last.versions ?? firmware.value), ...inBand];
  const { matches, detail } = observeFirmware(versions);
  return matches === 'no'
    ? { stage: 'verify', detail, mismatch: true, versions, wasNotRestarted }
    : { ...last, versions };
}

/** All that can be learnt of an install whose answer was lost. */
export interface LostInstall {
  /** Only the host that ran it knows how it ended. Any other takes it to be running until its timeout. */
  end: 'running' | 'cut-short' | { failure?: string };
  /** It shows the wanted version, and did not before. */
  isProved: boolean;
  isRepeatable: boolean;
  precedesRestart?: boolean;
}

/** Nothing if the install counts as done. */
export function judgeLostInstall({
  end,
  isProved,
  isRepeatable,
  precedesRestart,
}: LostInstall): StepProgress | undefined {
  if (end === 'running') return { stage: 'lost', detail: 'it may still be running' };
  if (end !== 'cut-short') return end.failure ? { outcome: 'failed', detail: end.failure } : undefined;
  if (isProved && !precedesRestart) return undefined;
  if (isRepeatable) return { outcome: 'again', detail: 'it was cut short' };
  // A kernel that is half installed may not boot.
  if (isProved)
    return { outcome: 'unknown', detail: 'it shows the version, but was cut short, so the host is not restarted' };
  return { stage: 'lost', detail: 'it was cut short, and its version proves nothing' };
}
