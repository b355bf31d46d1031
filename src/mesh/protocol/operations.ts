// What an operator does to a whole mesh. Each step reaches every rank before the next begins.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Command } from '../../core/mesh/commands.js';
import { describePoll, gateObjections, type PollResult, type RankHealth } from '../../core/mesh/health.js';
import { MODEL_START_MS, MODEL_STOP_MS } from '../../core/mesh/timing.js';
import { messageOf } from '../../core/text.js';
import type { MeshClient } from './client.js';
import { digest } from './signing.js';

const POLL_MS = 250;

export interface GateReading {
  open: boolean;
  objections: string[];
  viewDigest: string;
  polls: PollResult[];
}

export function healthOf(poll: PollResult | undefined): RankHealth | undefined {
  return poll?.kind === 'answered' ? poll.health : undefined;
}

export async function readGate(client: MeshClient): Promise<GateReading> {
  const polls = await client.poll();
  const viewDigest = digest(Object.fromEntries(polls.map((poll) => [poll.rank, healthOf(poll)?.generation])));
  const objections = gateObjections(polls, viewDigest);
  return { open: objections.length === 0, objections, viewDigest, polls };
}

/** Polls until `done`, or until the time is up. Either way it returns what it saw last. */
async function watch(
  client: MeshClient,
  timeoutMs: number,
  done: (gate: GateReading) => boolean,
): Promise<GateReading> {
  const deadline = performance.now() + timeoutMs;
  for (;;) {
    const gate = await readGate(client);
    if (done(gate) || performance.now() >= deadline) return gate;
    await sleep(Math.min(POLL_MS, client.mesh.timing.roundMs));
  }
}

export function waitForGate(client: MeshClient, timeoutMs: number): Promise<GateReading> {
  return watch(client, timeoutMs, ({ open }) => open);
}

export function requireOpenGate({ open, objections }: GateReading): void {
  if (!open) throw new Error(`the gate is closed: ${objections.join('; ')}`);
}

/** Tells the ranks side by side. One that fails does not keep the others from hearing. */
export async function commandRanks(
  client: MeshClient,
  ranks: readonly number[],
  commandFor: (rank: number) => Command,
): Promise<void> {
  const results = await Promise.allSettled(
    ranks.map(async (rank) => {
      const command = commandFor(rank);
      const { done, detail } = await client.command(rank, command);
      if (!done) throw new Error(`rank ${rank} refused "${command.action}": ${detail}`);
    }),
  );
  const failures = results.flatMap((result) => (result.status === 'rejected' ? [messageOf(result.reason)] : []));
  if (failures.length > 0) throw new Error(failures.join('; '));
}

function generationOf({ polls }: GateReading, rank: number): string {
  return healthOf(polls[rank])?.generation ?? '';
}

const hasFailed = (poll: PollResult): boolean => healthOf(poll)?.reason !== undefined;

/** Passes the gate, and starts the model on every rank or on none. */
export async function startModel(client: MeshClient, timeoutMs: number): Promise<void> {
  const gate = await waitForGate(client, timeoutMs);
  requireOpenGate(gate);
  const idle = client.ranks.filter((rank) => healthOf(gate.polls[rank])?.model === 'stopped');
  try {
    await commandRanks(client, client.ranks, (rank) => ({ action: 'start', generation: generationOf(gate, rank) }));
  } catch (error) {
    // Part of a model serves nobody. Only what this call launched is taken back.
    await commandRanks(client, idle, () => ({ action: 'quiesce' })).catch(() => undefined);
    await commandRanks(client, idle, () => ({ action: 'stop' })).catch(() => undefined);
    throw error;
  }
  await waitForModel(client, 'running', MODEL_START_MS, hasFailed);
}

/** Asks for a planned stop. When one rank's part exits the others' may too, so all are warned first. */
export async function askModelToStop(client: MeshClient): Promise<void> {
  await commandRanks(client, client.ranks, () => ({ action: 'quiesce' }));
  await commandRanks(client, client.ranks, () => ({ action: 'stop' }));
}

export async function stopModel(client: MeshClient): Promise<void> {
  await askModelToStop(client);
  await waitForModel(client, 'stopped', MODEL_STOP_MS, () => false);
}

async function waitForModel(
  client: MeshClient,
  wanted: 'running' | 'stopped',
  allowedMs: number,
  hopeless: (poll: PollResult) => boolean,
): Promise<void> {
  const lagging = (poll: PollResult): boolean => healthOf(poll)?.model !== wanted;
  const { polls } = await watch(
    client,
    allowedMs + 10_000,
    ({ polls }) => !polls.some(lagging) || polls.some(hopeless),
  );
  const blamed = polls.some(hopeless) ? polls.filter(hopeless) : polls.filter(lagging);
  if (blamed.length > 0) throw new Error(`the model is not ${wanted}: ${blamed.map(describePoll).join('; ')}`);
}

/**
 * Has the failed ranks start anew, and waits for the gate. It leaves the model stopped, and it cannot stop one: only a
 * rank that has failed takes a reset. Returns the ranks that it reset.
 */
export async function recoverMesh(client: MeshClient, timeoutMs: number): Promise<number[]> {
  const deadline = performance.now() + timeoutMs;
  const inPhase = (polls: PollResult[], ...phases: string[]): number[] =>
    polls.filter((poll) => phases.includes(healthOf(poll)?.phase ?? '')).map(({ rank }) => rank);

  // A failure takes a round to reach every rank, and one that was reset sooner would only be failed again.
  const spreading = ({ polls }: GateReading): boolean =>
    polls.some(hasFailed) && inPhase(polls, 'armed', 'stopping').length > 0;
  const before = await watch(client, timeoutMs, (gate) => !spreading(gate));
  const missing = before.polls.filter(({ kind }) => kind !== 'answered');
  if (missing.length > 0) throw new Error(`every agent must answer, but ${missing.map(describePoll).join('; ')}`);

  const failed = inPhase(before.polls, 'failed');
  await commandRanks(client, failed, (rank) => ({ action: 'reset', generation: generationOf(before, rank) }));

  const hopeless = (poll: PollResult): boolean => hasFailed(poll) || Boolean(healthOf(poll)?.held.length);
  requireOpenGate(await watch(client, deadline - performance.now(), ({ open, polls }) => open || polls.some(hopeless)));
  return failed;
}

/** Takes an operation's mark off these ranks. The last mark to go brings the mesh back, and waits for the gate. */
export async function releaseMarks(
  client: MeshClient,
  ranks: readonly number[],
  operation: string,
  timeoutMs: number,
): Promise<void> {
  await commandRanks(client, ranks, () => ({ action: 'release', operation }));
  const answers = (await client.poll()).map(healthOf);
  // A silent rank may still be under a mark. If it is not, the agents come back by themselves once it answers.
  const isLast = answers.every((health) => health?.held.length === 0);
  const wasOurs = answers.some((health) => health?.releasing.includes(operation));
  const wentAway = answers.some((health) => health?.phase !== 'armed');
  if (isLast && wasOurs && wentAway) await recoverMesh(client, timeoutMs);
  await commandRanks(client, ranks, () => ({ action: 'forget', operation }));
}
