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

/** What the latest start or planned stop asked for. */
export const wantedModelSchema = z.enum(['running', 'stopped']);
export type WantedModel = z.infer<typeof wantedModelSchema>;

export const RECOVERY_STATES = ['ready', 'recovering', 'needs_person'] as const;
export type RecoveryState = (typeof RECOVERY_STATES)[number];

const recoveryStatusSchema = z.object({
  state: z.enum(RECOVERY_STATES),
  detail: z.string(),
  failures: z.int(),
  /** Without this, `needs_person` is a wait that has lasted too long, and recovery goes on if it ends. */
  given_up: z.boolean(),
  host_fit: z.boolean(),
  host_fault: z.string().optional(),
});
export type RecoveryStatus = z.infer<typeof recoveryStatusSchema>;

export const rankHealthSchema = z.object({
  generation: hexDigits(32),
  phase: z.enum(PHASES),
  local_ready: z.boolean(),
  view_digest: hexDigits(64).nullable(),
  model: z.enum(MODEL_STATES),
  latches: z.array(z.object({ latch: z.enum(LATCHES), remaining_ms: z.number(), detail: z.string() })),
  /** The maintenance operations whose mark is on this rank. */
  held: z.array(z.string()),
  /** Those that have let go, and wait for the mesh to come back. */
  releasing: z.array(z.string()),
  waiting_for: z.string().optional(),
  reason: z.string().optional(),
  error: z.string().optional(),
  model_wanted: wantedModelSchema.optional(),
  /** How many stops it has been asked for. A start is void if this rises while it waits. */
  stops: z.int(),
  container_fault: z.string().optional(),
  /** Why the `liveness` program cannot be run. */
  liveness_fault: z.string().optional(),
  fabric_addresses: z.array(z.ipv4()),
  /** Given by a rank that has `auto_recover`. */
  recovery: recoveryStatusSchema.optional(),
  planned_outage: z.object({ id: z.string(), reason: z.string(), remaining_ms: z.number() }).optional(),
  planned_outage_limit_ms: z.number(),
});
export type RankHealth = z.infer<typeof rankHealthSchema>;

export interface AnsweredPoll {
  rank: number;
  kind: 'answered';
  health: RankHealth;
}

export type PollResult =
  | AnsweredPoll
  /** A transport error, which says nothing about the rank itself. */
  | { rank: number; kind: 'silent'; error: string }
  /** Something answered, and it is not this mesh's rank: a wrong key, other files, or not our protocol. */
  | { rank: number; kind: 'untrusted'; error: string };

export function answersIn(polls: readonly PollResult[]): AnsweredPoll[] {
  return polls.filter((poll) => poll.kind === 'answered');
}

/** "rank 1", "ranks 1, 3" */
export function nameRanks(ranks: readonly (number | string)[]): string {
  return `${ranks.length > 1 ? 'ranks' : 'rank'} ${ranks.join(', ')}`;
}

/** The one word that says most about a rank: its phase, unless a latch runs or a recovery has something to say. */
export function conditionOf(phase: Phase, running: readonly LatchName[], recovery?: RecoveryState): string {
  if (recovery === 'needs_person') return recovery;
  const latch = LATCHES.find((name) => running.includes(name));
  if (latch) return `${latch}_degraded`;
  return recovery === 'recovering' ? recovery : phase;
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
  const objections = polls.flatMap((poll) => {
    if (poll.kind !== 'answered') return describePoll(poll);
    const { rank, health } = poll;
    if (health.held.length > 0) return `rank ${rank} is held for maintenance ${health.held.join(', ')}`;
    if (health.phase !== 'armed' || !health.local_ready || health.latches.length > 0) return describePoll(poll);
    if (health.model === 'unknown') return `rank ${rank} cannot tell whether its model runs`;
    if (health.container_fault) return `rank ${rank} has the wrong container or unit (${health.container_fault})`;
    if (everyoneAnswered && health.view_digest !== viewDigest) return `rank ${rank} was armed with other peers`;
    return [];
  });
  return objections.length > 0 ? objections : halfRunning(polls);
}

function halfRunning(polls: readonly PollResult[]): string[] {
  const idle = answersIn(polls).filter(({ health }) => health.model === 'stopped');
  if (idle.length === 0 || idle.length === polls.length) return [];
  const ranks = nameRanks(idle.map(({ rank }) => rank));
  return [`the model is half running: it is stopped on ${ranks} only, and "mnme mesh stop" stops the rest`];
}
