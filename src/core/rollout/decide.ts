// What a rollout does next, and what it says of itself.
import { withoutCommands } from '../operation/next-commands.js';
import type { State } from '../operation/record.js';
import { clipWords, count, someOf } from '../text.js';
import type { RolloutInput } from './input.js';
import {
  isBusy,
  isFailing,
  isOpen,
  isPausedByPerson,
  isPending,
  isQueued,
  ownCaller,
  provesImage,
  recordNews,
  unitsThat,
  type RolloutRecord,
  type RolloutStop,
  type UnitNews,
  type UnitProgress,
} from './record.js';
import { describeRounds } from './rounds.js';
import { describeFinding, describeSoak, type SoakSight } from './soak.js';

/** Each part of a reason is cut by itself, so that the command at its end is never lost. */
const PART_LENGTH = 3000;

export type Step =
  'abort-operations' | 'take-back' | 'give-back' | 'open-wave' | 'start' | 'round' | 'soak' | 'wait' | 'end';

export interface RolloutState {
  state: State;
  reason: string;
}

/** The stop that the rollout gives itself, when its time is up, too much has failed or its canary is done. */
export function automaticStop(input: RolloutInput, record: RolloutRecord, now: number): RolloutStop | undefined {
  const { stop, units } = record;
  if ((stop && stop.kind !== 'paused') || !units.some((unit) => isPending(unit) || isQueued(unit))) return undefined;
  const caller = ownCaller(input.id);
  if (now >= (input.request.expireTime ?? Infinity)) return { kind: 'expired', caller, reason: 'it expired' };
  if (stop) return undefined;

  const failures = units.filter((unit) => isFailing(unit) && !unit.excused);
  const { maxFailures } = input.pace;
  if (failures.some(({ wave }) => wave === 0)) return { kind: 'paused', caller, reason: 'stopped, as a canary failed' };
  if (awaitsApproval(input, record))
    return { kind: 'paused', caller, reason: 'the canary is done, and waits for a person', isAfterCanary: true };
  if (failures.length <= maxFailures) return undefined;
  const reason = `stopped, as ${count(failures.length, 'unit')} failed and max_failures is ${maxFailures}`;
  return { kind: 'paused', caller, reason };
}

function awaitsApproval({ pace }: RolloutInput, record: RolloutRecord): boolean {
  if (!pace.pauseAfterCanary || record.isCanaryApproved || record.soak?.isDue) return false;
  return unitsThat(record, provesImage).length >= pace.canary;
}

export function recordSoak(
  { id }: RolloutInput,
  record: RolloutRecord,
  { found, problem, hasPassed }: SoakSight,
  news: readonly UnitNews[],
): void {
  record.soak &&= { ...record.soak, isDue: !hasPassed, found, problem };
  if (found) record.stop = { kind: 'paused', caller: ownCaller(id), reason: describeFinding(found) };
  recordNews(record, news);
}

export function nextStep({ stop, units, room, starting, rounds, soak }: RolloutRecord): Step {
  if (starting) return 'start';
  const [busy, pending] = [units.some(isBusy), units.some(isPending)];
  if (stop?.kind === 'aborted' && !stop.passedOn) return 'abort-operations';
  // Left in the ledger's queue, these would start as soon as the budget had room.
  if (stop && units.some(isQueued)) return 'take-back';
  if (stop?.givesBack && !stop.passedOn) return 'give-back';
  if (stop && stop.kind !== 'paused') return busy ? 'wait' : 'end';
  if (!pending && !soak?.isDue) return units.some(isOpen) ? 'wait' : 'end';
  if (stop) return 'wait';

  // A unit that waits for health holds up no unit that could go, and no soak.
  const hasOthers = soak?.isDue || units.some((unit) => isPending(unit) && !unit.isAside);
  const isWaveBusy = units.some((unit) => isBusy(unit) && !(hasOthers && unit.isAside && isQueued(unit)));
  // Only a soak puts a barrier between the waves of a patient rollout.
  if (pending && rounds && (!soak || room > 0 || isWaveBusy)) return 'round';
  if (pending && room > 0) return 'start';
  if (isWaveBusy) return 'wait';
  return soak?.isDue ? 'soak' : 'open-wave';
}

export function rolloutStateOf(input: RolloutInput, record: RolloutRecord): RolloutState {
  const { stop, units, soak } = record;
  const step = nextStep(record);
  const trouble = describeUnits(input, record, isFailing);
  const busy = describeUnits(input, record, isBusy);
  const standing = (state: State, ...parts: (string | undefined)[]): RolloutState => ({
    state,
    reason: parts.flatMap((part) => (part ? clipWords(part, PART_LENGTH) : [])).join('. '),
  });

  if (step === 'end') {
    if (stop?.kind === 'aborted') return standing('Cancelled', stop.reason, tallyOf(record), trouble);
    const isWhole = units.every(({ state }) => state === 'Completed');
    return standing(
      isWhole ? 'Completed' : 'Failed',
      stop?.kind === 'expired' ? stop.reason : '',
      tallyOf(record),
      trouble,
    );
  }
  const waiting = busy && `Waiting for ${busy}`;
  // A person's pause reads the same from its first moment. In format 1 it did not, and the state is in history.
  const isPaused = input.version > 1 && isPausedByPerson(input.id, record);
  if (stop?.kind === 'paused' && (isPaused || (step === 'wait' && (units.some(isPending) || soak?.isDue))))
    return standing('Held', stop.reason, trouble, waiting, `To go on: mnme rollout resume ${input.id}`);
  if (stop && step !== 'wait') return standing('In Progress', stop.reason, 'Stopping its operations');
  if (step === 'wait' && !busy) return standing('Held', 'waiting for a retry, a repair or a forced release', trouble);

  const stage = `${record.wave === 0 ? 'canary' : `wave ${record.wave}`}: ${tallyOf(record)}`;
  const hasBegun = record.state !== 'Scheduled' || units.some(({ state }) => state !== 'Scheduled');
  return standing(
    hasBegun ? 'In Progress' : 'Scheduled',
    stop?.reason,
    stage,
    describeStep(input, record, step),
    waiting,
  );
}

function describeStep(input: RolloutInput, record: RolloutRecord, step: Step): string {
  const { soak, problem } = record;
  if (step === 'wait') return '';
  if (step === 'round') return describeRounds(input, record);
  if (step === 'soak' && soak) return describeSoak(soak);
  return problem ? `Cannot read the next unit's versions: ${problem}` : "Reading the next units' versions";
}

function tallyOf({ units }: RolloutRecord): string {
  const done = units.filter(({ state }) => state === 'Completed').length;
  const skipped = units.filter(({ without }) => without === 'skipped');
  const how = skipped.some(({ reason }) => reason) ? 'left alone' : 'already up to date';
  return `${done} of ${count(units.length, 'unit')} done${skipped.length > 0 ? `, ${skipped.length} ${how}` : ''}`;
}

/** "r1 (In Progress); r2 (Scheduled: waiting for budget)". One that has a reason is always among them. */
function describeUnits(input: RolloutInput, record: RolloutRecord, test: (unit: UnitProgress) => boolean): string {
  const lacksReason = (at: number): number => Number(!record.units[at]?.reason);
  const described = unitsThat(record, test)
    .sort((a, b) => lacksReason(a) - lacksReason(b))
    .map((at) => {
      const { state, reason } = record.units[at] ?? {};
      return `${input.units[at]?.label} (${state}${reason ? `: ${withoutCommands(reason)}` : ''})`;
    });
  return someOf(described, test === isFailing ? 20 : 3, '; ');
}
