// The state machine of one rank. Times are milliseconds on any one clock that does not go backward.
import { clip, printable } from '../text.js';
import { describePoll, LATCHES, type LatchName, type ModelState, type Phase, type PollResult } from './health.js';
import { formatSeconds, STOP_WARNING_MS } from './timing.js';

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
  | 'start_failed'
  | 'agent_error';

export interface Latch {
  since: number;
  detail: string;
}
export type Latches = Partial<Record<LatchName, Latch>>;

/** What the model is meant to be doing. An exit is a fault only under `run`; `quiesce` is the warning of a `stop`. */
export type ModelIntent = 'none' | 'run' | 'quiesce' | 'stop';

export interface RankState {
  readonly graceMs: number;
  /** New each time the rank starts, so that a peer can tell a restart from an outage. */
  readonly generation: string;
  readonly phase: Phase;
  /** Its network objects and markers are in place. */
  readonly ready: boolean;
  /** The generation of each peer when the rank armed. */
  readonly view: Readonly<Record<number, string>>;
  readonly latches: Latches;
  readonly silentPeers: readonly number[];
  readonly intent: ModelIntent;
  readonly quiescedAt?: number;
  readonly model: Exclude<ModelState, 'starting'>;
  /** What keeps a starting rank from arming, or a disarmed one from starting. */
  readonly waitingFor?: string;
  readonly failure?: { reason: FailureReason; detail: string };
}

/** `address_absent` is given only when every fabric and object check of the same round ran and passed. */
export type NetworkCheck =
  { result: 'passed' } | { result: 'address_absent' | 'management_mismatch' | 'fabric_fault'; detail: string };

/** What some probes found. Whatever they did not look at is left out, and changes nothing. */
export interface Observation {
  /** When the probes began, if not just now. Only one that began at the bound or later can end a grace. */
  probedAt?: number;
  network?: NetworkCheck;
  /** One poll of every other rank. */
  peers?: readonly PollResult[];
  /** A maintenance mark is on this rank. It is read along with `peers`. */
  held?: boolean;
  model?: RankState['model'];
  markerExit?: string;
}

const DETAIL_LENGTH = 300;
const brief = (detail: string): string => clip(printable(detail), DETAIL_LENGTH);

export function initialState(generation: string, graceMs: number): RankState {
  const idle = { view: {}, latches: {}, silentPeers: [], intent: 'none', model: 'stopped' } as const;
  return { graceMs, generation, phase: 'starting', ready: false, ...idle };
}

/** The rank holds its network objects and markers, or is putting them in place. */
export function isLive({ phase }: { phase: Phase }): boolean {
  return phase === 'starting' || phase === 'armed';
}

export function deadlineOf(latch: Pick<Latch, 'since'>, graceMs: number): number {
  return latch.since + graceMs;
}

/** The running latch that reaches the bound first, and when. */
export function nextDeadline(latches: Latches, graceMs: number): { latch: LatchName; deadline: number } | undefined {
  const bounds = runningLatches(latches).map(([latch, running]) => ({ latch, deadline: deadlineOf(running, graceMs) }));
  return bounds.sort((one, other) => one.deadline - other.deadline)[0];
}

export function runningLatches(latches: Latches): [LatchName, Latch][] {
  return LATCHES.flatMap((name) => (latches[name] ? [[name, latches[name]] satisfies [LatchName, Latch]] : []));
}

/** A model that was asked to start is in use already, although it has not been seen yet. */
export function reportedModelState({ model, intent }: RankState): ModelState {
  return model === 'stopped' && intent === 'run' ? 'starting' : model;
}

export function observe(state: RankState, seen: Observation, now: number): RankState {
  let next = seen.model ? { ...state, model: seen.model } : state;
  if (state.phase === 'disarmed' && seen.peers) return waitFor(next, obstacleToStarting(seen.peers, seen.held));

  // Every fault that gets no grace is looked for before any latch, so that no outage can hide one.
  if (isLive(next) && seen.markerExit) next = fail(next, 'marker_exit', seen.markerExit);
  if (isLive(next) && seen.network) next = observeNetwork(next, seen.network, now);
  if (isLive(next) && seen.model) next = observeModel(next, now);
  if (isLive(next) && seen.peers) next = observePeers(next, seen.peers, seen.held ?? false, now);
  return isLive(next) ? enforceBound(next, seen, seen.probedAt ?? now) : next;
}

function observeNetwork(state: RankState, check: NetworkCheck, now: number): RankState {
  if (check.result === 'passed') return withLatch(state, 'management', undefined, now);
  if (check.result === 'address_absent') return withLatch(state, 'management', check.detail, now);
  return fail(state, check.result, check.detail);
}

function observeModel(state: RankState, now: number): RankState {
  const { model, intent, quiescedAt = now } = state;
  if (model === 'running' && intent === 'none') {
    return fail(state, 'model_unexpected', 'the model was started without passing the gate');
  }
  // A stop that was announced and never came must not leave the model unwatched.
  if (model !== 'stopped')
    return intent === 'quiesce' && now >= quiescedAt + STOP_WARNING_MS ? { ...state, intent: 'run' } : state;
  return intent === 'run' ? fail(state, 'model_exit', 'the model has exited') : { ...state, intent: 'none' };
}

function observePeers(state: RankState, peers: readonly PollResult[], held: boolean, now: number): RankState {
  if (mayDisarm(state, peers, held)) return disarm(state);
  if (state.phase === 'starting') return tryToArm(state, peers);

  // Each reply is judged by itself: a timeout from one rank must not hide a bad signature from another.
  for (const poll of peers) {
    const reason = peerFault(state, poll);
    if (reason) return fail(state, reason, explain(reason, poll));
  }
  const silentPeers = peers.filter(({ kind }) => kind === 'silent').map(({ rank }) => rank);
  const detail = `no answer from ${silentPeers.length > 1 ? 'ranks' : 'rank'} ${silentPeers.join(', ')}`;
  return withLatch({ ...state, silentPeers }, 'peer', silentPeers.length > 0 ? detail : undefined, now);
}

export function peerFault({ view }: RankState, poll: PollResult): FailureReason | undefined {
  if (poll.kind === 'silent') return undefined;
  if (poll.kind === 'untrusted') return 'peer_untrusted';
  if (poll.health.generation !== view[poll.rank]) return 'peer_restarted';
  return poll.health.local_ready ? undefined : 'peer_not_ready';
}

/** A peer that only followed another passes the cause on, so that every rank names where the failure began. */
function explain(reason: FailureReason, poll: PollResult): string {
  if (reason === 'peer_restarted') return `rank ${poll.rank} has a new generation`;
  const followed = poll.kind === 'answered' && poll.health.reason === 'peer_not_ready' && poll.health.error;
  return followed || describePoll(poll);
}

function tryToArm(state: RankState, peers: readonly PollResult[]): RankState {
  if (!state.ready) return state;
  const view: Record<number, string> = {};
  for (const poll of peers) {
    if (poll.kind !== 'answered' || !poll.health.local_ready) return waitFor(state, describePoll(poll));
    view[poll.rank] = poll.health.generation;
  }
  return { ...state, phase: 'armed', view, waitingFor: undefined };
}

/** A rank forwards for its neighbours, so under a mark it stays up until the model is gone from all of them. */
function mayDisarm(state: RankState, peers: readonly PollResult[], held: boolean): boolean {
  if (state.model !== 'stopped' || state.intent !== 'none') return false;
  const answers = peers.flatMap((poll) => (poll.kind === 'answered' ? [poll.health] : []));
  const marked = held || answers.some((health) => health.held.length > 0);
  if (state.phase === 'starting') return marked;
  if (answers.some(({ phase }) => phase === 'disarmed')) return true;
  return marked && answers.length === peers.length && answers.every(({ model }) => model === 'stopped');
}

/** Ranks start anew together: once no mark is left, and none of them still lives in the old view. */
function obstacleToStarting(peers: readonly PollResult[], held = false): string | undefined {
  if (held) return 'held for maintenance';
  for (const poll of peers) {
    if (poll.kind !== 'answered') return describePoll(poll);
    const { phase, held } = poll.health;
    if (held.length > 0) return `rank ${poll.rank} is held for maintenance`;
    if (phase !== 'disarmed' && phase !== 'starting') return `rank ${poll.rank} is still in the phase ${phase}`;
  }
  return undefined;
}

export function mayStartAnew({ phase, waitingFor, model }: RankState): boolean {
  return phase === 'disarmed' && waitingFor === undefined && model === 'stopped';
}

function waitFor(state: RankState, obstacle: string | undefined): RankState {
  return { ...state, waitingFor: obstacle && brief(obstacle) };
}

/** Starts a latch, keeps it running, or with no `detail` clears it. The other latch is never touched. */
function withLatch(state: RankState, name: LatchName, detail: string | undefined, now: number): RankState {
  const { [name]: running, ...others } = state.latches;
  if (detail === undefined) return { ...state, latches: others };
  return { ...state, latches: { ...others, [name]: { since: running?.since ?? now, detail: brief(detail) } } };
}

/** An old reading never ends a grace: the outage may have ended since, inside the bound. */
function enforceBound(state: RankState, seen: Observation, probedAt: number): RankState {
  const reached = runningLatches(state.latches).filter(([, latch]) => probedAt >= deadlineOf(latch, state.graceMs));
  const confirmed = reached.some(([name]) => (name === 'peer' ? seen.peers : seen.network));
  if (!reached[0] || !confirmed) return state;
  const [name, { detail }] = reached[0];
  return fail(state, `${name}_outage`, `${detail} for the whole grace of ${formatSeconds(state.graceMs)}`);
}

function standDown(state: RankState, phase: Phase): RankState {
  return { ...state, phase, ready: false, latches: {}, silentPeers: [], intent: 'none', waitingFor: undefined };
}

/** The first failure is the one that is kept. */
export function fail(state: RankState, reason: FailureReason, detail: string): RankState {
  return isLive(state) ? { ...standDown(state, 'stopping'), failure: { reason, detail: brief(detail) } } : state;
}

export function expectStop(state: RankState, now: number): RankState {
  return state.intent === 'run' || state.intent === 'quiesce'
    ? { ...state, intent: 'quiesce', quiescedAt: now }
    : state;
}

export function disarm(state: RankState): RankState {
  return { ...standDown(state, 'disarmed'), view: {}, failure: undefined, waitingFor: 'a poll of its peers' };
}

/** The agent was asked to exit. */
export function beginExit(state: RankState): RankState {
  return state.phase === 'failed' ? state : standDown(state, 'stopping');
}

/** The model, the markers and the network objects are gone. */
export function finishStopping(state: RankState): RankState {
  if (state.phase !== 'stopping') return state;
  return { ...state, phase: state.failure ? 'failed' : 'stopped', model: 'stopped' };
}
