// What `mnme mesh status --check` and the alerts count as wrong with a mesh.
import { answersIn, nameRanks, type PollResult } from './health.js';

/** `objections` are the gate's. Under a mark the mesh is meant to be down, and the operation answers for it. */
export function meshProblems(polls: readonly PollResult[], objections: readonly string[]): string[] {
  const answers = answersIn(polls);
  if (answers.some(({ health }) => health.held.length > 0)) return [];
  const recoveries = answers.flatMap(({ health }) => health.recovery ?? []);
  const stuck = recoveries.find(({ state }) => state === 'needs_person');
  const underWay = recoveries.find(({ state }) => state === 'recovering');
  const recovery = stuck ? `a person is needed: ${stuck.detail}` : underWay && `it is recovering, ${underWay.detail}`;
  return [recovery, ...objections, recoveryGap(polls)].filter((problem) => typeof problem === 'string');
}

/** Recovery takes every rank, so on only some of them it would be a promise that is not kept. */
export function recoveryGap(polls: readonly PollResult[]): string | undefined {
  const answers = answersIn(polls);
  const lacking = answers.filter(({ health }) => !health.recovery).map(({ rank }) => rank);
  if (lacking.length === 0 || lacking.length === answers.length) return undefined;
  return `auto_recover is not in force, because it is missing on ${nameRanks(lacking)}`;
}
