// Starting and stopping the model on a whole mesh. Each step reaches every rank before the next begins.
import { OVERTAKEN } from '../../core/mesh/commands.js';
import { answersIn, describePoll, type PollResult } from '../../core/mesh/health.js';
import { MODEL_START_MS, MODEL_STOP_MS } from '../../core/mesh/timing.js';
import { messageOf } from '../../core/text.js';
import type { MeshClient } from './client.js';
import {
  generationOf,
  hasFailed,
  healthOf,
  passGate,
  pauseBetweenPolls,
  readGate,
  watchGate,
  type GateReading,
} from './gate.js';
import { randomId } from './signing.js';

const WAY_OUT = '"mnme mesh stop --reachable" stops the ranks that answer';

export interface PreparedStart {
  gate: GateReading;
  attempt: string;
}

/** Passes the gate, and starts the model on every rank or on none. */
export async function startModel(client: MeshClient, timeoutMs: number): Promise<void> {
  const prepared = await prepareStart(client, timeoutMs);
  const idle = client.ranks.filter((rank) => healthOf(prepared.gate.polls[rank])?.model === 'stopped');
  try {
    await launchModel(client, prepared, false);
  } catch (error) {
    // Part of a model serves nobody. Only what this call launched is taken back.
    await client.commandAll(idle, () => ({ action: 'quiesce' })).catch(() => undefined);
    await client.commandAll(idle, () => ({ action: 'stop' })).catch(() => undefined);
    throw error;
  }
  await waitForModel(client, client.ranks, 'running', MODEL_START_MS, hasFailed);
}

/** Passes the gate, and has `before_start` pass on every rank. It launches nothing. */
export async function prepareStart(client: MeshClient, timeoutMs: number): Promise<PreparedStart> {
  const heedStops = watchForStops();
  const gate = await passGate(client, timeoutMs, heedStops);
  const attempt = randomId();
  const isPending = async (): Promise<boolean> => {
    const answers = await client.commandAll(client.ranks, (rank) => ({
      action: 'prepare',
      generation: generationOf(gate, rank),
      attempt,
    }));
    return answers.some(({ pending }) => pending);
  };
  if (!(await isPending())) return { gate, attempt };
  do {
    await pauseBetweenPolls(client);
    heedStops(await readGate(client));
  } while (await isPending());
  // The programs may have taken minutes.
  return { gate: await passGate(client, timeoutMs, heedStops), attempt };
}

/** Throws at a reading in which a rank has had a stop since it first answered. */
function watchForStops(): (gate: GateReading) => void {
  const before = new Map<number, number>();
  return ({ polls }) => {
    for (const { rank, health } of answersIn(polls)) {
      if (health.stops > (before.get(rank) ?? Infinity)) throw new Error(`the model was not started: ${OVERTAKEN}`);
      before.set(rank, health.stops);
    }
  };
}

export async function launchModel(
  client: MeshClient,
  { gate, attempt }: PreparedStart,
  automatic: boolean,
): Promise<void> {
  await client.commandAll(client.ranks, (rank) => ({
    action: 'start',
    generation: generationOf(gate, rank),
    attempt,
    stops: healthOf(gate.polls[rank])?.stops ?? 0,
    automatic,
  }));
}

/** Asks for a planned stop of all ranks, or of those that answer. Returns the ranks that were told. */
export async function askModelToStop(client: MeshClient, reachableOnly = false): Promise<number[]> {
  const polls = await client.poll();
  const ranks = answersIn(polls).map(({ rank }) => rank);
  const missing = polls
    .filter(({ kind }) => kind !== 'answered')
    .map(describePoll)
    .join('; ');
  if (ranks.length === 0) throw new Error(`nothing was stopped, because no agent answers: ${missing}`);
  if (missing && !reachableOnly) throw new Error(`nothing was stopped, because ${missing}; ${WAY_OUT}`);
  try {
    await client.commandAll(ranks, () => ({ action: 'quiesce' }));
  } catch (error) {
    await client.commandAll(ranks, () => ({ action: 'unquiesce' })).catch(() => undefined);
    throw new Error(`nothing was stopped, because ${messageOf(error)}; ${WAY_OUT}`, { cause: error });
  }
  await client.commandAll(ranks, () => ({ action: 'stop' }));
  return ranks;
}

/** Returns the ranks on which the model is now stopped. */
export async function stopModel(client: MeshClient, reachableOnly = false): Promise<number[]> {
  const ranks = await askModelToStop(client, reachableOnly);
  await waitForModel(client, ranks, 'stopped', MODEL_STOP_MS, () => false);
  return ranks;
}

async function waitForModel(
  client: MeshClient,
  ranks: readonly number[],
  wanted: 'running' | 'stopped',
  allowedMs: number,
  hopeless: (poll: PollResult) => boolean,
): Promise<void> {
  const lagging = (poll: PollResult): boolean => ranks.includes(poll.rank) && healthOf(poll)?.model !== wanted;
  const isOver = ({ polls }: GateReading): boolean => !polls.some(lagging) || polls.some(hopeless);
  const { polls } = await watchGate(client, allowedMs + 10_000, isOver);
  const blamed = polls.some(hopeless) ? polls.filter(hopeless) : polls.filter(lagging);
  if (blamed.length > 0) throw new Error(`the model is not ${wanted}: ${blamed.map(describePoll).join('; ')}`);
}
