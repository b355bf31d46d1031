// The rules of `auto_recover`. Each failed rank starts itself anew, and rank 0 alone starts the model. What the ranks
// remember is shared through their health replies.
import { count } from '../text.js';
import { answersIn, describePoll, gateObjections, type PollResult, type RecoveryStatus } from './health.js';
import { isMovedGid } from './links.js';
import {
  deadlineOf,
  disarm,
  isDegraded,
  isLive,
  shortDetail,
  type FailureReason,
  type Observation,
  type RankState,
  type RecoveryProgress,
  type RecoveryRules,
} from './rank-state.js';

const STARTING_RANK = 0;
const BACKOFF_MS_MAX = 3_600_000;
const NEVER_RECOVERED: readonly FailureReason[] = ['peer_untrusted', 'management_mismatch'];

/** The model was running when the mesh failed, and nobody has stopped it since. */
function isModelOwed({ wanted, intent }: RankState): boolean {
  return wanted === 'running' && intent === 'none';
}

function isRecovering(state: RankState): boolean {
  return state.failure !== undefined || isModelOwed(state);
}

function withProgress(state: RankState, change: Partial<RecoveryProgress>): RankState {
  return { ...state, recovery: { ...state.recovery, ...change } };
}

/** The first reason is the one that is kept. It is noted without `auto_recover` too, which a restart may switch on. */
export function giveUpRecovery(state: RankState, why: string): RankState {
  return withProgress(state, { needsPerson: state.recovery.needsPerson ?? shortDetail(why) });
}

/** A wait that will end by itself. */
function waitFor(state: RankState, what: string): RankState {
  return withProgress(state, { waitingFor: shortDetail(what), blocked: undefined });
}

/** A wait for a host or a network. It gets the same time as an outage does, and then a person is asked for. */
function blockOn(state: RankState, obstacle: string, now: number): RankState {
  const { since = now } = state.recovery.blocked ?? {};
  const overdue = isMovedGid(obstacle) || now >= deadlineOf({ since }, state);
  return withProgress(state, { waitingFor: shortDetail(obstacle), blocked: { since, overdue } });
}

/** A person has started the model, or has reset the rank, so the tries are counted from zero. */
export function forgetFailures(state: RankState, now: number): RankState {
  return { ...state, recovery: { failures: 0, upSince: now } };
}

export function countFailure(state: RankState, detail: string, now: number): RankState {
  if (!state.recoveryRules) return state;
  const { maxTries, backoffMs } = state.recoveryRules;
  const failures = state.recovery.failures + 1;
  const nextTryAt = now + Math.min(backoffMs * 2 ** (failures - 1), BACKOFF_MS_MAX);
  const next = withProgress(waitFor(state, detail), { failures, nextTryAt, gateOpenSince: undefined });
  return failures > maxTries
    ? giveUpRecovery(next, `gave up after ${count(maxTries, 'try', 'tries')}: ${detail}`)
    : next;
}

/** Runs after every other rule, so that it sees a failure in the same step as the rank does. */
export function observeRecovery(state: RankState, seen: Observation, now: number): RankState {
  const rules = state.recoveryRules;
  if (!rules) return state;
  let next = noteFailure(state, now);
  if (seen.host && next.phase === 'failed')
    next = withProgress(next, { hostFit: seen.host.fault === undefined, hostFault: seen.host.fault });
  if (seen.peers) {
    next = learnFromPeers(next, seen.peers, seen.held ?? false);
    next = next.failure ? tryToStartAnew(next, seen, now) : watchGate(next, seen.peers, now);
  }
  return noteTimeUp(next, rules, now);
}

function noteFailure(state: RankState, now: number): RankState {
  const { failure, generation, rank } = state;
  if (!failure || state.recovery.countedGeneration === generation) return state;
  const cause = `${failure.reason} on rank ${rank} (${failure.detail})`;
  const next = NEVER_RECOVERED.includes(failure.reason) ? giveUpRecovery(state, `no try follows ${cause}`) : state;
  const noted = withProgress(next, { countedGeneration: generation, hostFit: false, hostFault: undefined });
  // A restarted agent may arm with peers that are about to fail over its restart. That is still the same failure.
  return state.recovery.successor === generation && !state.launch ? noted : countFailure(noted, cause, now);
}

/** If the model takes every host down with it, no peer is left to count the try. */
export function countPredecessorsDeath(state: RankState, now: number): RankState {
  const next = withProgress(state, { successor: state.generation });
  return countFailure(next, `the agent of rank ${state.rank} died under the model`, now);
}

function learnFromPeers(state: RankState, peers: readonly PollResult[], held: boolean): RankState {
  const answers = answersIn(peers).map(({ health }) => health);
  let next = state;
  if (state.intent === 'none') {
    // A stop may have reached only some of the ranks, so one rank's word is enough to leave the model off.
    const words = [state.wanted, ...answers.map((health) => health.model_wanted)];
    const stopped = words.includes('stopped') || isUnderMark(peers, held);
    next = { ...next, wanted: stopped ? 'stopped' : words.find((word) => word === 'running') };
  }
  if (isLive(state) && state.recovery.upSince === undefined) {
    // A peer that has failed has counted a failure which this rank is about to count itself.
    const counts = answers.filter(isLive).map((health) => health.recovery?.failures ?? 0);
    next = withProgress(next, { failures: Math.max(state.recovery.failures, ...counts) });
  }
  const veto = isRecovering(next) ? peers.map(vetoOf).find(Boolean) : undefined;
  return veto ? giveUpRecovery(next, veto) : next;
}

function isUnderMark(peers: readonly PollResult[], held = false): boolean {
  return held || answersIn(peers).some(({ health }) => health.held.length > 0);
}

function vetoOf(poll: PollResult): string | undefined {
  if (poll.kind === 'silent') return undefined;
  if (poll.kind === 'untrusted') return `no try follows a failed authentication: ${describePoll(poll)}`;
  const { recovery } = poll.health;
  if (!recovery) return `rank ${poll.rank} does not have auto_recover`;
  return recovery.given_up ? recovery.detail : undefined;
}

/** Waiting for a host to be mended, or for a peer to answer, uses up no try. */
function tryToStartAnew(state: RankState, { peers = [], held, host }: Observation, now: number): RankState {
  const { needsPerson, nextTryAt = now } = state.recovery;
  if (state.phase !== 'failed' || !host || needsPerson) return state;
  if (isUnderMark(peers, held)) return waitFor(state, 'the mesh is held for maintenance');
  const obstacle = host.fault ? `rank ${state.rank}: ${host.fault}` : peers.map(obstacleIn).find(Boolean);
  if (obstacle) return blockOn(state, obstacle, now);
  return now < nextTryAt ? waitFor(state, 'backing off') : disarm(waitFor(state, 'starting anew'));
}

function obstacleIn(poll: PollResult): string | undefined {
  if (poll.kind !== 'answered') return `rank ${poll.rank} does not answer`;
  const { phase, recovery } = poll.health;
  if (phase === 'failed' && recovery?.host_fault) return `rank ${poll.rank}: ${recovery.host_fault}`;
  if (phase === 'failed') return recovery?.host_fit ? undefined : `rank ${poll.rank} has yet to pass its checks`;
  return phase === 'disarmed' || phase === 'starting' ? undefined : `rank ${poll.rank} is still ${phase}`;
}

/** An outage that interrupts the settling uses up a try. Otherwise a flapping link would put off the start for ever. */
function watchGate(state: RankState, peers: readonly PollResult[], now: number): RankState {
  const { gateOpenSince, needsPerson } = state.recovery;
  const closed = withProgress(state, { gateOpenSince: undefined });
  if (!isModelOwed(state) || needsPerson) return withProgress(closed, { blocked: undefined });
  if (state.phase !== 'armed') return state.waitingFor ? blockOn(closed, state.waitingFor, now) : closed;
  const objection = objectionToSettling(state, peers);
  if (!objection)
    return withProgress(waitFor(state, 'the gate is open, and settling'), { gateOpenSince: gateOpenSince ?? now });
  const interrupted = state.rank === STARTING_RANK && gateOpenSince !== undefined && state.outageSeenAt === now;
  if (interrupted) return countFailure(state, `the gate closed while it was settling: ${objection}`, now);
  return blockOn(closed, objection, now);
}

/** The gate, as far as a rank's own poll shows it. The start itself passes the real one. */
function objectionToSettling(state: RankState, peers: readonly PollResult[]): string | undefined {
  const answers = answersIn(peers);
  const [objection] = gateObjections(peers, answers[0]?.health.view_digest ?? '');
  if (objection) return objection;
  if (isDegraded(state)) return 'this rank is degraded';
  if (state.model === 'unknown') return 'this rank cannot tell whether its model runs';
  return answers.some(({ health }) => health.model !== 'stopped') ? 'the model is starting' : state.containerFault;
}

function noteTimeUp(state: RankState, { stableMs }: RecoveryRules, now: number): RankState {
  if (state.phase !== 'armed' || isModelOwed(state)) return withProgress(state, { upSince: undefined });
  const { upSince = now, needsPerson } = state.recovery;
  // A mesh that was given up on, and is whole again, has been seen to by a person.
  if (needsPerson || now >= upSince + stableMs) return forgetFailures(state, upSince);
  return withProgress(state, { upSince });
}

/** Whether a start that nobody typed may launch this rank's part. */
export function awaitsAutomaticStart(state: RankState): boolean {
  return state.recoveryRules !== undefined && isModelOwed(state) && !state.recovery.needsPerson;
}

export function isAutomaticStartDue(state: RankState, now: number): boolean {
  const { gateOpenSince = Infinity, nextTryAt = now } = state.recovery;
  if (!state.recoveryRules || state.rank !== STARTING_RANK || state.phase !== 'armed') return false;
  return awaitsAutomaticStart(state) && now >= Math.max(nextTryAt, gateOpenSince + state.recoveryRules.settleMs);
}

export function recoveryStatusOf(state: RankState): RecoveryStatus | undefined {
  if (!state.recoveryRules) return undefined;
  const { failures, hostFit = false, hostFault, blocked, needsPerson, waitingFor = 'starting anew' } = state.recovery;
  const shared = { failures, given_up: needsPerson !== undefined, host_fit: hostFit, host_fault: hostFault };
  if (needsPerson) return { ...shared, state: 'needs_person', detail: needsPerson };
  if (!isRecovering(state)) return { ...shared, state: 'ready', detail: '' };
  if (blocked?.overdue)
    return { ...shared, state: 'needs_person', detail: `${waitingFor}; recovery goes on once that is mended` };
  const detail = `try ${Math.max(1, failures)} of ${state.recoveryRules.maxTries}: ${waitingFor}`;
  return { ...shared, state: 'recovering', detail };
}
