// What an agent tells a rank's workflow: a report on its own rank, or what it has witnessed of a peer.
import { z } from 'zod';
import { hex } from './documents.js';
import { LATCHES, MODEL_STATES, PHASES } from './health.js';

export const NOTICES_MAX = 200;

/** Milliseconds since 1970 on the sender's clock. */
const time = z.number().min(0).max(1e14);
const text = z.string().max(1000);
const latchSchema = z.object({ since: time, detail: text });
const envelope = {
  from: z.int().min(0).max(1023),
  /** Names the agent's process, within which `sequence` only grows. */
  run: hex(32),
  sequence: z.int(),
  at: time,
  /** Of the rank that the notice is about. */
  generation: hex(32),
  graceMs: z.number().positive().max(86_400_000),
};
const reportSchema = z.object({
  ...envelope,
  kind: z.literal('report'),
  phase: z.enum(PHASES),
  model: z.enum(MODEL_STATES),
  latches: z.partialRecord(z.enum(LATCHES), latchSchema),
  failure: z.object({ reason: text, detail: text }).optional(),
});
const witnessSchema = z.object({ ...envelope, kind: z.literal('witness'), silent: z.boolean() });
const noticesSchema = z.array(z.discriminatedUnion('kind', [reportSchema, witnessSchema])).max(NOTICES_MAX);

export type Report = z.infer<typeof reportSchema>;
export type Witness = z.infer<typeof witnessSchema>;
export type Notice = Report | Witness;

/** The schema stays private: a worker freezes what its workflows' modules export, and zod cannot run frozen. */
export function parseNotices(payload: unknown): Notice[] | undefined {
  return noticesSchema.safeParse(payload).data;
}
