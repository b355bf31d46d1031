// Reading the gate, and waiting for it.
import { setTimeout as sleep } from 'node:timers/promises';
import { gateObjections, type PollResult, type RankHealth } from '../../core/mesh/health.js';
import { someOf } from '../../core/text.js';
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

export function generationOf({ polls }: GateReading, rank: number): string {
  return healthOf(polls[rank])?.generation ?? '';
}

export function hasFailed(poll: PollResult): boolean {
  return healthOf(poll)?.reason !== undefined;
}

export function pauseBetweenPolls({ mesh }: MeshClient): Promise<void> {
  return sleep(Math.min(POLL_MS, mesh.timing.roundMs / 2));
}

export async function readGate(client: MeshClient): Promise<GateReading> {
  const polls = await client.poll();
  const viewDigest = digest(Object.fromEntries(polls.map((poll) => [poll.rank, healthOf(poll)?.generation])));
  const objections = gateObjections(polls, viewDigest);
  return { open: objections.length === 0, objections, viewDigest, polls };
}

/** Polls until `done`, or until the time is up. Either way it returns what it saw last. */
export async function watchGate(
  client: MeshClient,
  timeoutMs: number,
  done: (gate: GateReading) => boolean,
): Promise<GateReading> {
  const deadline = performance.now() + timeoutMs;
  for (;;) {
    const gate = await readGate(client);
    if (done(gate) || performance.now() >= deadline) return gate;
    await pauseBetweenPolls(client);
  }
}

export function waitForGate(client: MeshClient, timeoutMs: number): Promise<GateReading> {
  return watchGate(client, timeoutMs, ({ open }) => open);
}

export function requireOpenGate({ open, objections }: GateReading): void {
  if (!open) throw new Error(`the gate is closed: ${someOf(objections, 4, '; ')}`);
}

/** Waits for the gate and has every rank look afresh. `notice` is shown each reading, and may throw to end the wait. */
export async function passGate(
  client: MeshClient,
  timeoutMs: number,
  notice?: (gate: GateReading) => void,
): Promise<GateReading> {
  const deadline = performance.now() + timeoutMs;
  const isOpen = (gate: GateReading): boolean => {
    notice?.(gate);
    return gate.open;
  };
  for (;;) {
    requireOpenGate(await watchGate(client, deadline - performance.now(), isOpen));
    await client.commandAll(client.ranks, () => ({ action: 'inspect' }));
    const gate = await readGate(client);
    if (isOpen(gate)) return gate;
    if (performance.now() >= deadline) requireOpenGate(gate);
  }
}
