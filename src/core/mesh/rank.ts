// The state machine of one rank: what each observation does to its state.
import { answersIn, describePoll, nameRanks, type AnsweredPoll, type LatchName, type PollResult } from './health.js';
import { beginPlannedStop, hasMissedStop, observeLiveness, observeModel, observePeerModels } from './model.js';
import { observePeerOutagePlans } from './planned-outage.js';
import {
  deadlineOf,
  disarm,
  fail,
  isDegraded,
  isLive,
  runningLatches,
  shortDetail,
  standDown,
  type FailureReason,
  type NetworkCheck,
  type Observation,
  type RankState,
} from './rank-state.js';
import { forgetFailures, giveUpRecovery, observeRecovery } from './recovery.js';
import { formatSeconds } from './timing.js';

export function observe(state: RankState, seen: Observation, now: number): RankState {
  let next = seen.model ? { ...state, model: seen.model } : state;
  const { probedAt = now, container, peers } = seen;
  if (container) next = { ...next, containerFault: container.fault && shortDetail(container.fault) };
  if (peers) next = observePeerOutagePlans(next, peers, probedAt);

  if (isLive(next)) next = observeWhileLive(next, seen, now);
  else if (next.phase === 'disarmed' && peers) next = waitFor(next, obstacleToStarting(peers, seen.held));
  return observeRecovery(next, seen, now);
}

/** Every fault that gets no grace is looked for before any latch, so that no outage can hide one. */
function observeWhileLive(state: RankState, seen: Observation, now: number): RankState {
  const { probedAt = now, peers = [] } = seen;
  let next = seen.markerExit ? fail(state, 'marker_exit', seen.markerExit) : state;
  if (isLive(next) && seen.network) next = observeNetwork(next, seen.network, now);
  if (isLive(next) && seen.model) next = observeModel(next, now);
  if (isLive(next) && seen.peers) next = observePeers(next, peers, seen.held ?? false, now);
  if (isLive(next) && seen.peers) next = observePeerModels(next, peers, probedAt);
  if (seen.overFabric) next = observeOverFabric(next, seen.overFabric, probedAt);

  const peerDegraded = answersIn(peers).some(({ health }) => health.latches.length > 0);
  if (isDegraded(state) || isDegraded(next) || peerDegraded) next = { ...next, outageSeenAt: now };
  if (isLive(next) && seen.liveness) next = observeLiveness(next, seen.liveness, probedAt);
  return isLive(next) ? enforceBound(next, seen, probedAt) : next;
}

function observeNetwork(state: RankState, check: NetworkCheck, now: number): RankState {
  if (check.result === 'passed') return withLatch(state, 'management', undefined, now);
  if (check.result === 'address_absent') return withLatch(state, 'management', check.detail, now);
  return fail(state, check.result, check.detail);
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
  const detail = `no answer from ${nameRanks(silentPeers)}`;
  return withLatch({ ...state, silentPeers }, 'peer', silentPeers.length > 0 ? detail : undefined, now);
}

export function peerFault({ view }: RankState, poll: PollResult): FailureReason | undefined {
  if (poll.kind === 'silent') return undefined;
  if (poll.kind === 'untrusted') return 'peer_untrusted';
  if (poll.health.generation !== view[poll.rank]) return 'peer_restarted';
  return poll.health.local_ready ? undefined : 'peer_not_ready';
}

/** Only bad news counts. That the fabric works says nothing of the management network, and clears no latch. */
export function observeOverFabric(state: RankState, poll: AnsweredPoll, probedAt: number): RankState {
  // A peer disarms only once the model is gone from every rank, so that can wait for the end of the outage.
  if (state.phase !== 'armed' || poll.health.phase === 'disarmed') return state;
  const reason = peerFault(state, poll);
  if (reason) return fail(state, reason, explain(reason, poll));
  return hasMissedStop(state, poll, probedAt) ? beginPlannedStop(state) : state;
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
  const peerPorts: Record<number, string[]> = {};
  for (const poll of peers) {
    if (poll.kind !== 'answered' || !poll.health.local_ready) return waitFor(state, describePoll(poll));
    view[poll.rank] = poll.health.generation;
    peerPorts[poll.rank] = poll.health.fabric_addresses;
  }
  return { ...state, phase: 'armed', view, peerPorts, waitingFor: undefined };
}

/** A rank forwards for its neighbours, so under a mark it stays up until the model is gone from all of them. */
function mayDisarm(state: RankState, peers: readonly PollResult[], held: boolean): boolean {
  if (state.model !== 'stopped' || state.intent !== 'none') return false;
  const answers = answersIn(peers).map(({ health }) => health);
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
  return { ...state, waitingFor: obstacle && shortDetail(obstacle) };
}

/** Starts a latch, keeps it running, or with no `detail` clears it. The other latch is never touched. */
function withLatch(state: RankState, name: LatchName, detail: string | undefined, now: number): RankState {
  const { [name]: running, ...others } = state.latches;
  if (detail === undefined) return { ...state, latches: others };
  return { ...state, latches: { ...others, [name]: { since: running?.since ?? now, detail: shortDetail(detail) } } };
}

/** An old reading never ends a grace: the outage may have ended since, inside the bound. */
function enforceBound(state: RankState, seen: Observation, probedAt: number): RankState {
  const reached = runningLatches(state.latches).filter(([, latch]) => probedAt >= deadlineOf(latch, state));
  const confirmed = reached.some(([name]) => (name === 'peer' ? seen.peers : seen.network));
  if (!reached[0] || !confirmed) return state;
  const [name, latch] = reached[0];
  const grace = formatSeconds(deadlineOf(latch, state) - latch.since);
  return fail(state, `${name}_outage`, `${latch.detail} for the whole grace of ${grace}`);
}

/** The agent was asked to exit. That is someone's decision, so in no phase is the model brought back after it. */
export function beginExit(state: RankState): RankState {
  const next = state.phase === 'failed' ? state : standDown(state, 'stopping');
  return state.wanted === 'running' ? giveUpRecovery(next, `the agent of rank ${state.rank} was told to exit`) : next;
}

/** A recovery that is under way goes on without its back-off. After one that gave up, a person starts the model. */
export function resetByHand(state: RankState, now: number): RankState {
  return disarm(state.recovery.needsPerson ? state : forgetFailures(state, now));
}
