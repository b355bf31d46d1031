// What may be asked of an agent, and how it judges the requests that could cost a model.
import { z } from 'zod';
import { hexDigits } from './config-files.js';
import { LATCHES, type RankHealth } from './health.js';
import { isDegraded, isLive, nextDeadline, type RankState } from './rank-state.js';
import { formatSeconds } from './timing.js';

export const operationIdSchema: z.ZodString = z.string().regex(/^[\w.:-]{1,64}$/, 'expected an operation id');
const generation = hexDigits(32);
const id = hexDigits(32);

export const OUTAGE_REASON_LENGTH = 200;
export const OVERTAKEN = 'a stop was asked for while this start waited';

export const commandSchema = z.discriminatedUnion('action', [
  /** Look at the network and the container now, so that the next health reply is fresh. */
  z.object({ action: z.literal('inspect') }),
  /** Run `before_start` for this attempt to start. It is repeated for as long as the answer is `pending`. */
  z.object({ action: z.literal('prepare'), generation, attempt: id }),
  /** Launch the model, unless the rank has had more than `stops` stops by now. An `automatic` start is one that a recovery makes. */
  z.object({ action: z.literal('start'), generation, attempt: id, stops: z.int(), automatic: z.boolean() }),
  /** A planned stop is coming, so the model's exit is no fault. Every rank hears this before any is told to stop. */
  z.object({ action: z.literal('quiesce') }),
  /** The planned stop is not coming after all. */
  z.object({ action: z.literal('unquiesce') }),
  z.object({ action: z.literal('stop') }),
  /** Let a failed rank start anew. */
  z.object({ action: z.literal('reset'), generation }),
  /** The rank's workflow has seen a latch reach the bound. */
  z.object({ action: z.literal('grace-stop'), generation, latch: z.enum(LATCHES) }),
  z.object({
    action: z.literal('expect-outage'),
    id,
    reason: z.string().min(1).max(OUTAGE_REASON_LENGTH),
    for_ms: z.number().positive(),
  }),
  z.object({ action: z.literal('call-off-outage'), id }),
  z.object({ action: z.enum(['mark', 'release', 'forget']), operation: operationIdSchema }),
]);
export type Command = z.infer<typeof commandSchema>;

export const commandAnswerSchema = z.object({
  done: z.boolean(),
  detail: z.string(),
  /** With a declined grace stop: how long the agent's own latch has yet to run. */
  remaining_ms: z.number().optional(),
  /** With `prepare`: the program is still running. */
  pending: z.boolean().optional(),
});
export type CommandAnswer = z.infer<typeof commandAnswerSchema>;

/** The agent's own last look before a launch. The gate has looked at all ranks, but a moment ago. */
export function objectionToStart(state: RankState, generation: string, held: boolean): string | undefined {
  if (held) return 'it is held for maintenance';
  if (state.generation !== generation) return 'it has restarted since the gate was open';
  if (state.phase !== 'armed') return `it is ${state.phase}`;
  if (isDegraded(state)) return 'it is degraded';
  if (state.model === 'unknown') return 'it cannot tell whether its model runs';
  if (state.containerFault) return state.containerFault;
  if (state.intent === 'stop_expected' || state.intent === 'stop') return 'its model is being stopped';
  return undefined;
}

/** Whether a rank takes a planned outage. The command asks this of every rank's health first, and each agent again. */
export function objectionToOutage(health: RankHealth, id: string, forMs: number): string | undefined {
  const { planned_outage: planned, planned_outage_limit_ms: limitMs } = health;
  if (!limitMs) return 'its service config has no max_planned_outage_seconds';
  if (forMs > limitMs) return `its max_planned_outage_seconds allows ${formatSeconds(limitMs)}`;
  if (planned && planned.id !== id) return `an outage is planned already (${planned.reason}); --cancel calls it off`;
  // Otherwise one announcement after another could stretch a running grace past the limit.
  return !planned && health.latches.length > 0 ? 'it is in an outage already' : undefined;
}

/**
 * What has come of an order to stop, or `probe` when the agent's own latch is at the bound too and a fresh probe must
 * decide. The order alone never stops anything, so a late or early timer cannot kill a healthy model.
 */
export function judgeGraceStop(state: RankState, generation: string, now: number): CommandAnswer | 'probe' {
  if (state.generation !== generation) return { done: false, detail: 'that generation has ended' };
  const unconfirmed = state.phase === 'stopping' ? '; that it is gone is yet to be confirmed' : '';
  if (!isLive(state)) return { done: true, detail: `${state.failure?.reason ?? state.phase}${unconfirmed}` };
  const bound = nextDeadline(state.latches, state);
  if (!bound) return { done: false, detail: 'the outage is over' };
  if (now >= bound.deadline) return 'probe';
  return { done: false, detail: 'its own latch has time left', remaining_ms: Math.ceil(bound.deadline - now) };
}
