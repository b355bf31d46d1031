// How far a rollout has come, and how events change that.
import { withEntry, type AuditEntry, type Caller, type NoEffect } from '../audit.js';
import type { Outlook } from '../drain/weigh.js';
import { LIMITS } from '../limits.js';
import { isFinal, type State } from '../operation/record.js';
import { clipWords } from '../text.js';
import type { Pace, RolloutInput } from './input.js';
import { afterSickness, type SetAside, type Sickness } from './sick-units.js';
import { acceptFinding, type Soak } from './soak.js';

export interface UnitProgress extends SetAside {
  state: State;
  /** Absent until its turn. */
  wave?: number;
  /** Why its turn made no operation. */
  without?: 'skipped' | 'refused';
  /** How many of its operations were taken back before they started. The next one's id derives from this. */
  attempt?: number;
  reason?: string;
  /** The repair that took over its held nodes, and whose outcome is now its own. */
  repair?: string;
  /** An admin resumed the rollout in spite of this failure. */
  excused?: true;
  /** It has ended without touching hardware, so a resume runs it again. */
  isUntouched?: true;
  /** When its last operation gave way. */
  gaveWayAt?: number;
}

/** What has become of the unit at this place in the list. */
export type UnitNews = Pick<UnitProgress, 'state' | 'reason' | 'without' | 'repair' | 'isUntouched'> & {
  unit: number;
  sickness?: Sickness;
  /** Its operation has ended untouched, and the unit waits for another turn. */
  gaveWayAt?: number;
};

export interface RolloutStop {
  kind: 'paused' | 'aborted' | 'expired';
  caller: Caller;
  reason: string;
  /** A pause that also returns the nodes that are only draining. */
  givesBack?: boolean;
  /** Its open operations have been told to abort, or to give back. */
  passedOn?: true;
  /** The pause that the request asked for. */
  isAfterCanary?: true;
}

export interface RolloutRecord {
  state: State;
  reason: string;
  changedAt: number;
  revision: number;
  audit: AuditEntry[];
  /** 0 is the canary. */
  wave: number;
  /** Places left in this wave. */
  room: number;
  stop?: RolloutStop;
  /** Operations may be starting that it has not heard of yet. */
  starting?: boolean;
  /** What keeps it from reading the next unit's versions. */
  problem?: string;
  /** Only of a patient rollout. */
  rounds?: Rounds;
  /** Only of a rollout that soaks. */
  soak?: Soak;
  /** A person has resumed it from the pause after its canary. */
  isCanaryApproved?: true;
  units: UnitProgress[];
}

export interface Rounds {
  /** Units before this place have been compared with the manifest. */
  compared: number;
  /** When the site was last read, and how long that took. */
  readAt: number;
  readMs: number;
  /** When a unit last went for so little that the price started again. */
  priceSince?: number;
  /** The cheapest unit that is left waiting. Without an outlook, it lacks only room. */
  next?: { unit: number; outlook?: Outlook };
  /** What keeps it from reading the site. */
  problem?: string;
}

export interface RolloutOrder {
  action: 'pause' | 'resume' | 'abort';
  reason: string;
  givesBack?: boolean;
}

/** Past this many, a unit's reason is left to its operation, so that the record fits in one payload. */
const REASONS_KEPT = 400;
/** The first failures have room to name all their nodes. */
export const LONG_REASONS = { kept: 20, length: 2500 };

export function newRolloutRecord({ units, pace, accepted, patience }: RolloutInput): RolloutRecord {
  return {
    state: 'Scheduled',
    reason: 'waiting for a worker',
    changedAt: accepted.at,
    revision: 0,
    audit: [accepted],
    wave: 0,
    room: pace.canary,
    ...(patience && { rounds: { compared: 0, readAt: 0, readMs: 0 } }),
    ...(pace.soakMs && { soak: { isDue: false, accepted: [] } }),
    units: units.map(() => ({ state: 'Scheduled' })),
  };
}

export const isPending = ({ wave }: UnitProgress): boolean => wave === undefined;
export const isOpen = (unit: UnitProgress): boolean => !isPending(unit) && !isFinal(unit.state);
export const isQueued = (unit: UnitProgress): boolean => isOpen(unit) && unit.state === 'Scheduled';
export const isBusy = (unit: UnitProgress): boolean => isOpen(unit) && unit.state !== 'Held';
export const isFailing = ({ state }: UnitProgress): boolean => ['Held', 'Failed', 'Cancelled'].includes(state);
export const provesImage = ({ state, without, isProven }: UnitProgress): boolean =>
  Boolean(isProven) || (state === 'Completed' && !without);

/** The units whose turn may come now. Those that have stepped aside wait for all the others. */
export function isNext({ units }: RolloutRecord): (unit: UnitProgress) => boolean {
  const hasOthers = units.some((unit) => isPending(unit) && !unit.isAside);
  return (unit) => isPending(unit) && !(hasOthers && unit.isAside);
}

/** A unit that waits for another turn, under a new id. */
function again(unit: UnitProgress, sickness?: Sickness): UnitProgress {
  return { state: 'Scheduled', attempt: (unit.attempt ?? 0) + 1, ...afterSickness(unit, sickness) };
}

/** The places of the units that pass the test. */
export function unitsThat({ units }: RolloutRecord, test: (unit: UnitProgress) => boolean): number[] {
  return units.flatMap((unit, at) => (test(unit) ? [at] : []));
}

/** Only an update that completed proves the image, so a canary that was skipped or failed is replaced by the next unit. */
export function openWave(record: RolloutRecord, { canary, waveSize }: Pace): void {
  const unproven = canary - unitsThat(record, provesImage).length;
  Object.assign(record, unproven > 0 ? { wave: 0, room: unproven } : { wave: record.wave + 1, room: waveSize });
}

export function recordNews(record: RolloutRecord, news: readonly UnitNews[]): void {
  let reasons = unitsThat(record, ({ reason }) => reason !== undefined).length;
  for (const { unit: at, state, reason, without, repair, gaveWayAt, sickness, isUntouched } of news) {
    const unit = record.units[at];
    if (!unit) throw new Error(`there is no unit ${at}`);
    if (gaveWayAt !== undefined) {
      // Its place in the wave is for the cheaper unit that it gave way to.
      if (record.rounds && record.soak) record.room++;
      record.units[at] = {
        ...again(unit, sickness),
        gaveWayAt,
        reason: sickness && reasons++ < REASONS_KEPT ? reason : undefined,
      };
      continue;
    }
    // A failed unit may have put some nodes back to work, but a failed canary has no image to prove.
    const hasUpdated = state === 'Completed' || (isFailing({ state }) && !isUntouched && unit.wave !== 0);
    if (record.soak && hasUpdated && !without) record.soak = { ...record.soak, isDue: true, until: undefined };
    if (state === 'Completed' && unit.later) {
      const isProven = unit.isProven ?? (without ? undefined : true);
      record.units[at] = {
        ...again({ ...unit, only: unit.later, isProven }, 'all'),
        reason: 'its sick trays wait until the end',
      };
      continue;
    }
    delete unit.gaveWayAt;
    if (isPending(unit) && without !== 'skipped') record.room = Math.max(0, record.room - 1);
    const isKept = reason !== undefined && (state === 'Scheduled' || reasons++ < REASONS_KEPT);
    const length = state !== 'Scheduled' && reasons <= LONG_REASONS.kept ? LONG_REASONS.length : LIMITS.detailLength;
    Object.assign(unit, {
      state,
      without,
      repair,
      isUntouched,
      reason: isKept ? clipWords(reason, length) : undefined,
    });
    unit.wave ??= record.wave;
    if (!isFailing(unit)) delete unit.excused;
  }
}

/** A unit whose operation the rollout cancelled before it started gets its place back. */
export function takeBack(record: RolloutRecord, news: readonly UnitNews[]): void {
  recordNews(record, news);
  for (const { unit } of news.filter(({ state, gaveWayAt }) => state === 'Cancelled' && !gaveWayAt)) {
    record.units[unit] = again(record.units[unit] ?? { state: 'Scheduled' });
    record.room++;
  }
}

/** Records an order and, unless there is an objection, which it returns, carries it out. */
export function applyRolloutOrder(
  record: RolloutRecord,
  order: RolloutOrder,
  caller: Caller,
  at: number,
  malformed?: string,
): string | undefined {
  const { action, reason, givesBack } = order;
  const dropped = malformed ?? objectionToRollout(order, record);
  record.audit = withEntry(record.audit, { at, caller, action, values: {}, reason, dropped });
  if (dropped || record.stop?.kind === 'aborted') return dropped;

  const by = `by ${caller.name}${reason ? `: ${reason}` : ''}`;
  if (action === 'resume') {
    if (record.stop?.isAfterCanary) approveCanary(record);
    if (record.soak) acceptFinding(record.soak);
    delete record.stop;
    // Busy is not broken.
    record.units = record.units.map((unit) => (unit.isUntouched ? again(unit) : unit));
    for (const unit of record.units.filter(isFailing)) unit.excused = true;
  } else {
    const kind = action === 'pause' ? 'paused' : 'aborted';
    record.stop = { kind, caller, reason: `${kind} ${by}`, givesBack };
  }
  return undefined;
}

/** It cannot know what it has been told since the point that it was reset to, so a person must say again. */
export function pauseForReset({ id }: RolloutInput, record: RolloutRecord): void {
  if (record.stop && record.stop.kind !== 'paused') return;
  record.stop = { kind: 'paused', caller: ownCaller(id), reason: 'its run was reset' };
}

/** Who a rollout is, in the stops that it gives itself. */
export function ownCaller(id: string): Caller {
  return { name: `rollout ${id}`, verified: true };
}

export function isPausedByPerson(id: string, { stop }: Pick<RolloutRecord, 'stop'>): boolean {
  return stop?.kind === 'paused' && stop.caller.name !== ownCaller(id).name;
}

function approveCanary(record: RolloutRecord): void {
  record.isCanaryApproved = true;
  // The pause may have lasted days, so a soak that has had its time takes one more look.
  if (record.soak) record.soak.isDue = true;
}

export function objectionToRollout(
  { action, givesBack }: RolloutOrder,
  { state, stop }: RolloutRecord,
): string | undefined {
  if (isFinal(state)) return action === 'abort' && state === 'Cancelled' ? undefined : `it has ended as ${state}`;
  if (action === 'abort') return undefined;
  if (stop && stop.kind !== 'paused') return `it is ending: ${stop.reason}`;
  if (action === 'resume') return stop ? undefined : 'it is not paused';
  return stop && !givesBack ? `it is paused already: ${stop.reason}` : undefined;
}

/** Nothing if the order may have an effect. */
export function foreseeRolloutOrder(order: RolloutOrder, record: RolloutRecord): NoEffect | undefined {
  const objection = objectionToRollout(order, record);
  if (objection) return { objection };
  const { stop } = record;
  return stop?.kind === 'aborted' || (order.action === 'pause' && stop?.givesBack) ? {} : undefined;
}

/** Each unit's wave. For those that wait their turn it is a forecast, which takes it that none is skipped or fails. */
export function wavesOf(record: Pick<RolloutRecord, 'wave' | 'room' | 'units'>, pace: Pace): number[] {
  const hopeful = record.units.filter((unit) => !isPending(unit) && !unit.without && !isFailing(unit)).length;
  let { wave, room } = record;
  if (wave === 0) room = Math.max(0, pace.canary - hopeful);
  return record.units.map((unit) => {
    if (unit.wave !== undefined) return unit.wave;
    if (unit.without) return wave;
    if (room === 0) [wave, room] = [wave + 1, pace.waveSize];
    room--;
    return wave;
  });
}
