// What a rank says of itself when it is polled, and what the gate makes of the answers.
import { z } from 'zod';
import { hexDigits } from './config-files.js';

export const PHASES = ['starting', 'armed', 'disarmed', 'stopping', 'stopped', 'failed'] as const;
export type Phase = (typeof PHASES)[number];

/** The management latch comes first: losing the address also silences the peers, so it is the better explanation. */
export const LATCHES = ['management', 'peer'] as const;
export type LatchName = (typeof LATCHES)[number];

export const MODEL_STATES = ['stopped', 'starting', 'running', 'unknown'] as const;
export type ModelState = (typeof MODEL_STATES)[number];

/** Fields that a later release adds are ignored. */
export const rankHealthSchema = z.object({
  generation: hexDigits(32),
  phase: z.enum(PHASES),
  local_ready: z.boolean(),
  view_digest: hexDigits(64).nullable(),
  peer_health_degraded: z.boolean(),
  management_degraded: z.boolean(),
  docker_status_degraded: z.boolean(),
  model: z.enum(MODEL_STATES),
  latches: z.array(z.object({ latch: z.enum(LATCHES), remaining_ms: z.number(), detail: z.string() })),
  /** The maintenance operations whose mark is on this rank. */
  held: z.array(z.string()),
  /** Those that have let go, and wait for the mesh to come back. */
  releasing: z.array(z.string()),
  waiting_for: z.string().optional(),
  reason: z.string().optional(),
  error: z.string().optional(),
});
export type RankHealth = z.infer<typeof rankHealthSchema>;

export type PollResult =
  | { rank: number; kind: 'answered'; health: RankHealth }
  /** A transport error, which says nothing about the rank itself. */
  | { rank: number; kind: 'silent'; error: string }
  /** Something answered, and it is not this mesh's rank: a wrong key, other files, or not our protocol. */
  | { rank: number; kind: 'untrusted'; error: string };

/** The phase, or for a rank that serves through an outage, the latch that explains it. */
export function conditionOf(phase: Phase, running: readonly LatchName[]): string {
  const latch = LATCHES.find((name) => running.includes(name));
  return latch ? `${latch}_degraded` : phase;
}

/** "rank 2 is silent (timed out)", "rank 1 has failed (fabric_fault: ...)" */
export function describePoll(poll: PollResult): string {
  if (poll.kind !== 'answered') return `rank ${poll.rank} is ${poll.kind} (${poll.error})`;
  const { phase, latches, reason, error, waiting_for } = poll.health;
  const detail = reason ? `${reason}: ${error}` : (latches[0]?.detail ?? waiting_for);
  const condition = conditionOf(
    phase,
    latches.map(({ latch }) => latch),
  );
  return `rank ${poll.rank} ${phase === 'failed' ? 'has' : 'is'} ${condition}${detail ? ` (${detail})` : ''}`;
}

/** Why no model may start. The gate is open when there is no reason. `viewDigest` is of the generations just seen. */
export function gateObjections(polls: readonly PollResult[], viewDigest: string): string[] {
  const everyoneAnswered = polls.every(({ kind }) => kind === 'answered');
  return polls.flatMap((poll) => {
    if (poll.kind !== 'answered') return describePoll(poll);
    const { rank, health } = poll;
    if (health.held.length > 0) return `rank ${rank} is held for maintenance ${health.held.join(', ')}`;
    const degraded = health.peer_health_degraded || health.management_degraded;
    if (health.phase !== 'armed' || !health.local_ready || degraded) return describePoll(poll);
    if (health.docker_status_degraded) return `rank ${rank} cannot tell whether its model runs`;
    if (everyoneAnswered && health.view_digest !== viewDigest) return `rank ${rank} was armed with other peers`;
    return [];
  });
}
