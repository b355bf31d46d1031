// What `mnme mesh status --check` and the alerts count as wrong with a mesh.
import { answersIn, nameRanks, type AnsweredPoll, type PollResult } from './health.js';

/** `objections` are the gate's. Under a mark the mesh is meant to be down, and the operation answers for it. */
export function meshProblems(polls: readonly PollResult[], objections: readonly string[]): string[] {
  const answers = answersIn(polls);
  if (answers.some(({ health }) => health.held.length > 0)) return [];
  const recoveries = answers.flatMap(({ health }) => health.recovery ?? []);
  const stuck = recoveries.find(({ state }) => state === 'needs_person');
  const underWay = recoveries.find(({ state }) => state === 'recovering');
  const recovery = stuck ? `a person is needed: ${stuck.detail}` : underWay && `it is recovering, ${underWay.detail}`;
  const unwatched = answers.map(
    ({ rank, health }) => health.liveness_fault && `liveness cannot be run on rank ${rank}: ${health.liveness_fault}`,
  );
  const missing = objections.length === 0 ? missingModel(answers) : undefined;
  const problems = [recovery ?? missing, ...objections, ...unwatched, recoveryGap(polls)];
  return problems.filter((problem) => typeof problem === 'string');
}

/** One rank's word is enough for a stop, as it may have reached only some. */
function missingModel(answers: readonly AnsweredPoll[]): string | undefined {
  const words = answers.map(({ health }) => health.model_wanted);
  const isOwed = words.includes('running') && !words.includes('stopped');
  if (!isOwed || answers.some(({ health }) => health.model !== 'stopped')) return undefined;
  return 'the model should run and does not; "mnme mesh start" starts it, and "mnme mesh stop" leaves it off';
}

/** Recovery takes every rank, so on only some of them it would be a promise that is not kept. */
export function recoveryGap(polls: readonly PollResult[]): string | undefined {
  const answers = answersIn(polls);
  const lacking = answers.filter(({ health }) => !health.recovery).map(({ rank }) => rank);
  if (lacking.length === 0 || lacking.length === answers.length) return undefined;
  return `auto_recover is not in force, because it is missing on ${nameRanks(lacking)}`;
}
