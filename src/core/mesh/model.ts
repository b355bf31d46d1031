// The rules of a rank's part of the model: when it is meant to run, and when its exit or its silence is a fault.
import { count } from '../text.js';
import { answersIn, type AnsweredPoll, type PollResult } from './health.js';
import { fail, type ProgramResult, type RankState } from './rank-state.js';
import { ALL_RANKS_TOLD_MS, STOP_AFTER_EXIT_MS, STOP_WARNING_MS } from './timing.js';

/** A model that was asked to start is in use already, although it has not been seen yet. */
export function beginLaunch(state: RankState, now: number): RankState {
  const launch = { at: now, seenOnAllRanks: false };
  return {
    ...state,
    intent: 'run',
    wanted: 'running',
    model: 'starting',
    launch,
    livenessFailures: 0,
    livenessFault: undefined,
  };
}

const isMeantToRun = ({ intent }: RankState): boolean => intent === 'run' || intent === 'stop_expected';

/** When one rank's part is stopped the others' may exit too, so every rank is warned before any is told to stop. */
export function expectStop(state: RankState, now: number): RankState {
  return isMeantToRun(state) ? { ...state, intent: 'stop_expected', stopExpectedUntil: now + STOP_WARNING_MS } : state;
}

export function cancelExpectedStop(state: RankState): RankState {
  return state.intent === 'stop_expected' ? { ...state, intent: 'run' } : state;
}

/** It counts in every phase: a model that was stopped on a failed mesh is not brought back with it. */
export function beginPlannedStop(state: RankState): RankState {
  return { ...state, wanted: 'stopped', intent: isMeantToRun(state) ? 'stop' : state.intent };
}

/** A stop that someone has asked for, which also ends every start that is still waiting. */
export function takeStopOrder(state: RankState): RankState {
  return { ...beginPlannedStop(state), stops: state.stops + 1 };
}

/** A model that is off when maintenance ends stays off. One that ran through it is left running. */
export function leaveOffAfterMark(state: RankState): RankState {
  return state.intent === 'none' ? beginPlannedStop(state) : state;
}

/** Judges the latest sample of the model's process. */
export function observeModel(state: RankState, now: number): RankState {
  const { model, intent, stopExpectedUntil = now } = state;
  if (intent === 'stop_expected') {
    // A stop that was announced and never came must neither leave the model unwatched nor excuse its exit.
    if (now >= stopExpectedUntil) return observeModel(cancelExpectedStop(state), now);
    if (model !== 'stopped') return state;
    return { ...state, stopExpectedUntil: Math.min(stopExpectedUntil, now + STOP_AFTER_EXIT_MS) };
  }
  if (model === 'running' && intent === 'none') {
    return fail(state, 'model_unexpected', 'the model was started without passing the gate');
  }
  if (model !== 'stopped') return state;
  return intent === 'run' ? fail(state, 'model_exit', 'the model has exited') : { ...state, intent: 'none' };
}

/** Part of a model serves nobody. A rank that missed a planned stop joins it, and any other gap is a fault. */
export function observePeerModels(state: RankState, peers: readonly PollResult[], probedAt: number): RankState {
  const { launch } = state;
  if (!launch || !isMeantToRun(state) || probedAt < launch.at) return state;
  const answers = answersIn(peers);
  const missing = answers.find(({ health }) => health.model === 'stopped');

  // Right after a launch, a peer without a model may simply not have been told yet.
  if (!launch.seenOnAllRanks && probedAt < launch.at + ALL_RANKS_TOLD_MS) {
    return { ...state, launch: { ...launch, seenOnAllRanks: !missing && answers.length === peers.length } };
  }
  if (answers.some((answer) => hasMissedStop(state, answer, probedAt))) return beginPlannedStop(state);
  if (!missing || state.intent === 'stop_expected') return state;
  return fail(state, 'model_incomplete', `the model does not run on rank ${missing.rank}`);
}

/** Whether a peer has been told to stop the model that this rank runs, rather than not yet told to start it. */
export function hasMissedStop(state: RankState, { health }: AnsweredPoll, probedAt: number): boolean {
  const { launch } = state;
  if (!launch || !isMeantToRun(state) || probedAt < launch.at || health.model_wanted !== 'stopped') return false;
  return launch.seenOnAllRanks || probedAt >= launch.at + ALL_RANKS_TOLD_MS;
}

export function hasHadTimeToLoad({ intent, launch, livenessRules }: RankState, now: number): boolean {
  return intent === 'run' && launch !== undefined && now >= launch.at + (livenessRules?.afterMs ?? Infinity);
}

/** The program may need the management network, so a run that overlapped an outage anywhere proves nothing. */
export function observeLiveness(state: RankState, { fault, didNotRun }: ProgramResult, probedAt: number): RankState {
  const { livenessRules, outageSeenAt = -Infinity } = state;
  if (!livenessRules || !hasHadTimeToLoad(state, probedAt)) return state;
  if (didNotRun) return { ...state, livenessFault: fault };
  const livenessFailures = fault === undefined || probedAt <= outageSeenAt ? 0 : state.livenessFailures + 1;
  if (livenessFailures < livenessRules.failuresInARow) return { ...state, livenessFailures, livenessFault: undefined };
  return fail(state, 'model_wedged', `liveness has failed ${count(livenessFailures, 'time')} in a row: ${fault}`);
}
