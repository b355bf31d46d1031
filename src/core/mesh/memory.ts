// What a rank must still know after its agent has restarted: what people have decided, and how recovery has fared.
import { z } from 'zod';
import { wantedModelSchema } from './health.js';
import { currentPlannedOutage, planOutage } from './planned-outage.js';
import type { RankState } from './rank-state.js';
import { countPredecessorsDeath } from './recovery.js';

export const memorySchema = z.strictObject({
  model_wanted: wantedModelSchema.optional(),
  model_launched: z.boolean(),
  stops: z.int().min(0),
  failures: z.int().min(0),
  needs_person: z.string().optional(),
  planned_outage: z
    .strictObject({ id: z.string(), reason: z.string(), until: z.iso.datetime(), length_ms: z.number() })
    .optional(),
});
export type Memory = z.infer<typeof memorySchema>;

/** `now` is on the state's clock, which a restart sets back, and `date` is the same moment on the calendar's. */
export function memoryOf(state: RankState, now: number, date: number): Memory {
  const planned = currentPlannedOutage(state, now);
  return {
    model_wanted: state.wanted,
    model_launched: state.intent === 'run',
    stops: state.stops,
    failures: state.recovery.failures,
    needs_person: state.recovery.needsPerson,
    planned_outage: planned && {
      id: planned.id,
      reason: planned.reason,
      until: new Date(date + planned.until - now).toISOString(),
      length_ms: planned.until - planned.announcedAt,
    },
  };
}

export function recall(state: RankState, memory: Memory, now: number, date: number): RankState {
  const { model_wanted: wanted, stops, failures, needs_person: needsPerson, planned_outage: planned } = memory;
  let next: RankState = { ...state, wanted, stops, recovery: { failures, needsPerson } };
  // A calendar that was set back must not stretch the plan beyond what was announced.
  const leftMs = planned ? Math.min(Date.parse(planned.until) - date, planned.length_ms) : 0;
  if (planned && leftMs > 0) next = planOutage(next, planned.id, planned.reason, leftMs, now);
  return memory.model_launched ? countPredecessorsDeath(next, now) : next;
}
