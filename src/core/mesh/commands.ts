// What may be asked of an agent, and how it judges the requests that could cost a model.
import { z } from 'zod';
import { hexDigits } from './config-files.js';
import { LATCHES } from './health.js';
import { isLive, nextDeadline, type RankState } from './rank.js';

export const operationIdSchema: z.ZodString = z.string().regex(/^[\w.:-]{1,64}$/, 'expected an operation id');
const generation = hexDigits(32);

export const commandSchema = z.discriminatedUnion('action', [
  /** Launch the model. */
  z.object({ action: z.literal('start'), generation }),
  /** From now on the model's exit is no fault. Every rank hears this before any is told to stop. */
  z.object({ action: z.literal('quiesce') }),
  z.object({ action: z.literal('stop') }),
  /** Let a failed rank start anew. */
  z.object({ action: z.literal('reset'), generation }),
  /** The rank's workflow has seen a latch reach the bound. */
  z.object({ action: z.literal('grace-stop'), generation, latch: z.enum(LATCHES) }),
  z.object({ action: z.enum(['mark', 'release', 'forget']), operation: operationIdSchema }),
]);
export type Command = z.infer<typeof commandSchema>;

export const commandAnswerSchema = z.object({
  done: z.boolean(),
  detail: z.string(),
  /** With a declined grace stop: how long the agent's own latch has yet to run. */
  remaining_ms: z.number().optional(),
});
export type CommandAnswer = z.infer<typeof commandAnswerSchema>;

/** The agent's own last look before a launch. The gate has looked at all ranks, but a moment ago. */
export function objectionToStart(state: RankState, generation: string, held: boolean): string | undefined {
  if (held) return 'it is held for maintenance';
  if (state.generation !== generation) return 'it has restarted since the gate was open';
  if (state.phase !== 'armed') return `it is ${state.phase}`;
  if (nextDeadline(state.latches, state.graceMs)) return 'it is degraded';
  if (state.model === 'unknown') return 'it cannot tell whether its model runs';
  if (state.intent === 'quiesce' || state.intent === 'stop') return 'its model is being stopped';
  return undefined;
}

/**
 * What has come of an order to stop, or `probe` when the agent's own latch is at the bound too and a fresh probe must
 * decide. The order alone never stops anything, so a late or early timer cannot kill a healthy model.
 */
export function judgeGraceStop(state: RankState, generation: string, now: number): CommandAnswer | 'probe' {
  if (state.generation !== generation) return { done: false, detail: 'that generation has ended' };
  if (!isLive(state)) return { done: true, detail: state.failure?.reason ?? state.phase };
  const bound = nextDeadline(state.latches, state.graceMs);
  if (!bound) return { done: false, detail: 'the outage is over' };
  if (now >= bound.deadline) return 'probe';
  return { done: false, detail: 'its own latch has time left', remaining_ms: Math.ceil(bound.deadline - now) };
}
