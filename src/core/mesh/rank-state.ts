// What one rank knows, and the changes of phase. Times are milliseconds on any one clock that does not go backward.
import { clip, printable } from '../text.js';
import {
  LATCHES,
  type AnsweredPoll,
  type LatchName,
  type ModelState,
  type Phase,
  type PollResult,
  type WantedModel,
} from './health.js';

export type FailureReason =
  | `${LatchName}_outage`
  | 'fabric_fault'
  | 'management_mismatch'
  | 'marker_exit'
  | 'peer_untrusted'
  | 'peer_restarted'
  | 'peer_not_ready'
  | 'model_exit'
  | 'model_unexpected'
  | 'model_incomplete'
  | 'model_wedged'
  | 'start_failed'
  | 'agent_error';

export interface Latch {
  since: number;
  detail: string;
}
export type Latches = Partial<Record<LatchName, Latch>>;

/** What the model is meant to be doing on this rank. `stop_expected` is the warning that comes before a `stop`. */
export type ModelIntent = 'none' | 'run' | 'stop_expected' | 'stop';

export interface RecoveryRules {
  maxTries: number;
  /** The wait before the first try. It doubles with each further one. */
  backoffMs: number;
  /** How long the gate must stay open before the model is started. */
  settleMs: number;
  /** How long the mesh must stay up before its tries are counted from zero again. */
  stableMs: number;
}

export interface LivenessRules {
  /** How long the model gets to load. */
  afterMs: number;
  failuresInARow: number;
}

export interface RankSettings {
  readonly rank: number;
  readonly graceMs: number;
  readonly recoveryRules?: RecoveryRules;
  readonly livenessRules?: LivenessRules;
}

export interface RecoveryProgress {
  /** Failures of the mesh and of tries to bring it back, since it was last stable. */
  failures: number;
  /** The latest generation whose failure has been counted. */
  countedGeneration?: string;
  /** The first generation of an agent that has counted its predecessor's death. */
  successor?: string;
  nextTryAt?: number;
  /** Whether this failed rank's host passed its latest checks. */
  hostFit?: boolean;
  hostFault?: string;
  gateOpenSince?: number;
  upSince?: number;
  waitingFor?: string;
  /** Since when it has waited for something that it cannot bring about, and whether that has been too long. */
  blocked?: { since: number; overdue: boolean };
  /** Why no further try will be made. */
  needsPerson?: string;
}

export interface PlannedOutage {
  id: string;
  reason: string;
  announcedAt: number;
  until: number;
}

export interface RankState extends RankSettings {
  /** New each time the rank starts, so that a peer can tell a restart from an outage. */
  readonly generation: string;
  readonly phase: Phase;
  /** Its network objects and markers are in place. */
  readonly ready: boolean;
  /** The generation of each peer when the rank armed. */
  readonly view: Readonly<Record<number, string>>;
  /** The addresses of each peer's ports when the rank armed. */
  readonly peerPorts: Readonly<Record<number, readonly string[]>>;
  readonly latches: Latches;
  readonly silentPeers: readonly number[];
  /** The latest time at which this rank or a peer had a latch running. */
  readonly outageSeenAt?: number;
  readonly intent: ModelIntent;
  readonly launch?: { at: number; seenOnAllRanks: boolean };
  readonly stopExpectedUntil?: number;
  readonly model: ModelState;
  /** How the container or unit differs from the one that the files name. */
  readonly containerFault?: string;
  readonly livenessFailures: number;
  /** Why the `liveness` program could not be run the last time. */
  readonly livenessFault?: string;
  /** What keeps a starting rank from arming, or a disarmed one from starting. */
  readonly waitingFor?: string;
  readonly failure?: { reason: FailureReason; detail: string };

  // These outlive a generation, and the agent too.
  readonly wanted?: WantedModel;
  readonly stops: number;
  readonly recovery: RecoveryProgress;
  readonly plannedOutage?: PlannedOutage;
}

/** `address_absent` is given only when every fabric and object check of the same round ran and passed. */
export type NetworkCheck =
  { result: 'passed' } | { result: 'address_absent' | 'management_mismatch' | 'fabric_fault'; detail: string };

/** A check without a `fault` has passed. */
export interface CheckResult {
  fault?: string;
}

/** A program that did not run says nothing about what it was to check. */
export interface ProgramResult extends CheckResult {
  didNotRun?: boolean;
}

/** What some probes found. Whatever they did not look at is left out, and changes nothing. */
export interface Observation {
  /** When the probes began, if not just now. Only one that began at the bound or later can end a grace. */
  probedAt?: number;
  network?: NetworkCheck;
  /** One poll of every other rank. */
  peers?: readonly PollResult[];
  /** What a silent peer has answered over the fabric. */
  overFabric?: AnsweredPoll;
  /** A maintenance mark is on this rank. It is read along with `peers`. */
  held?: boolean;
  model?: RankState['model'];
  container?: CheckResult;
  liveness?: ProgramResult;
  /** Whether a failed rank could come up again. It is read along with `peers`. */
  host?: CheckResult;
  markerExit?: string;
}

const DETAIL_LENGTH = 300;

/** Other programs' words, fit for one line and for a health reply of limited size. */
export function shortDetail(detail: string): string {
  return clip(printable(detail), DETAIL_LENGTH);
}

export function initialState(generation: string, settings: RankSettings): RankState {
  const { rank, graceMs, recoveryRules, livenessRules } = settings;
  const idle = { view: {}, peerPorts: {}, latches: {}, silentPeers: [], intent: 'none', model: 'stopped' } as const;
  const counts = { livenessFailures: 0, stops: 0, recovery: { failures: 0 } };
  return {
    rank,
    graceMs,
    recoveryRules,
    livenessRules,
    generation,
    phase: 'starting',
    ready: false,
    ...idle,
    ...counts,
  };
}

export function nextGeneration(state: RankState, generation: string): RankState {
  const { wanted, stops, recovery, plannedOutage, containerFault } = state;
  return { ...initialState(generation, state), wanted, stops, recovery, plannedOutage, containerFault };
}

/** The rank holds its network objects and markers, or is putting them in place. */
export function isLive({ phase }: { phase: Phase }): boolean {
  return phase === 'starting' || phase === 'armed';
}

type Grace = Pick<RankState, 'graceMs' | 'plannedOutage'>;

/** No grace ends during a planned outage, and one that would last beyond it is not cut short. */
export function deadlineOf({ since }: Pick<Latch, 'since'>, { graceMs, plannedOutage }: Grace): number {
  return Math.max(since + graceMs, plannedOutage?.until ?? -Infinity);
}

/** The running latch that reaches the bound first, and when. */
export function nextDeadline(latches: Latches, grace: Grace): { latch: LatchName; deadline: number } | undefined {
  const bounds = runningLatches(latches).map(([latch, running]) => ({ latch, deadline: deadlineOf(running, grace) }));
  return bounds.sort((one, other) => one.deadline - other.deadline)[0];
}

export function runningLatches(latches: Latches): [LatchName, Latch][] {
  return LATCHES.flatMap((name) => (latches[name] ? [[name, latches[name]] satisfies [LatchName, Latch]] : []));
}

export function isDegraded({ latches }: RankState): boolean {
  return runningLatches(latches).length > 0;
}

export function standDown(state: RankState, phase: Phase): RankState {
  return { ...state, phase, ready: false, latches: {}, silentPeers: [], intent: 'none', waitingFor: undefined };
}

/** The first failure is the one that is kept. */
export function fail(state: RankState, reason: FailureReason, detail: string): RankState {
  return isLive(state) ? { ...standDown(state, 'stopping'), failure: { reason, detail: shortDetail(detail) } } : state;
}

export function disarm(state: RankState): RankState {
  return { ...standDown(state, 'disarmed'), view: {}, failure: undefined, waitingFor: 'a poll of its peers' };
}

/** The model, the markers and the network objects are gone. */
export function finishStopping(state: RankState): RankState {
  if (state.phase !== 'stopping') return state;
  return { ...state, phase: state.failure ? 'failed' : 'stopped', model: 'stopped' };
}
