// Bringing a mesh back on a person's word, after a failure or after maintenance.
import { describePoll, type PollResult } from '../../core/mesh/health.js';
import type { MeshClient } from './client.js';
import { generationOf, hasFailed, healthOf, requireOpenGate, watchGate, type GateReading } from './gate.js';

/**
 * Has the failed ranks start anew, and waits for the gate. It starts no model, and it cannot stop one: only a
 * rank that has failed takes a reset. Returns the ranks that it reset.
 */
export async function recoverMesh(client: MeshClient, timeoutMs: number): Promise<number[]> {
  const deadline = performance.now() + timeoutMs;
  const inPhase = (polls: PollResult[], ...phases: string[]): number[] =>
    polls.filter((poll) => phases.includes(healthOf(poll)?.phase ?? '')).map(({ rank }) => rank);

  // A failure takes a round to reach every rank, and one that was reset sooner would only be failed again.
  const spreading = ({ polls }: GateReading): boolean =>
    polls.some(hasFailed) && inPhase(polls, 'armed', 'stopping').length > 0;
  const before = await watchGate(client, timeoutMs, (gate) => !spreading(gate));
  const missing = before.polls.filter(({ kind }) => kind !== 'answered');
  if (missing.length > 0) throw new Error(`every agent must answer, but ${missing.map(describePoll).join('; ')}`);

  const failed = inPhase(before.polls, 'failed');
  await client.commandAll(failed, (rank) => ({ action: 'reset', generation: generationOf(before, rank) }));

  const hopeless = (poll: PollResult): boolean => hasFailed(poll) || Boolean(healthOf(poll)?.held.length);
  requireOpenGate(
    await watchGate(client, deadline - performance.now(), ({ open, polls }) => open || polls.some(hopeless)),
  );
  return failed;
}

/** Takes an operation's mark off these ranks. The last mark to go brings the mesh back, and waits for the gate. */
export async function releaseMarks(
  client: MeshClient,
  ranks: readonly number[],
  operation: string,
  timeoutMs: number,
): Promise<void> {
  await client.commandAll(ranks, () => ({ action: 'release', operation }));
  const polls = await client.poll();
  const lost = polls.filter(({ rank, kind }) => ranks.includes(rank) && kind !== 'answered');
  if (lost.length > 0) throw new Error(`the release is not over: ${lost.map(describePoll).join('; ')}`);
  const answers = polls.map(healthOf);
  // Another rank that is silent may still be under a mark. If it is not, the agents come back by themselves once it answers.
  const isLast = answers.every((health) => health?.held.length === 0);
  const wasOurs = answers.some((health) => health?.releasing.includes(operation));
  const wentAway = answers.some((health) => health?.phase !== 'armed');
  if (isLast && wasOurs && wentAway) await recoverMesh(client, timeoutMs);
  await client.commandAll(ranks, () => ({ action: 'forget', operation }));
}
