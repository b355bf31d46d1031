// What an agent tells a rank's workflow: a report on its own rank, or what it has witnessed of a peer.
import { z } from 'zod';
import { hexDigits } from './config-files.js';
import { LATCHES, MODEL_STATES, PHASES, RECOVERY_STATES } from './health.js';

export const REPORTS_MAX = 200;
export const GRACE_MS_MAX = 86_400_000;

/** Milliseconds since 1970 on the sender's clock. */
const time = z.number().min(0).max(1e14);
const text = z.string().max(1000);
const latchSchema = z.object({ since: time, detail: text });
const envelope = {
  from: z.int().min(0).max(1023),
  /** Names the agent's process, within which `sequence` only grows. */
  run: hexDigits(32),
  sequence: z.int(),
  at: time,
  /** Of the rank that the report is about. */
  generation: hexDigits(32),
  /** From the latch's start to its deadline, so a planned outage lengthens it. */
  graceMs: z.number().positive().max(GRACE_MS_MAX),
};
const rankReportSchema = z.object({
  ...envelope,
  kind: z.literal('report'),
  phase: z.enum(PHASES),
  model: z.enum(MODEL_STATES),
  latches: z.partialRecord(z.enum(LATCHES), latchSchema),
  failure: z.object({ reason: text, detail: text }).optional(),
  recovery: z.object({ state: z.enum(RECOVERY_STATES), detail: text }).optional(),
  plannedOutage: z.object({ until: time, reason: text }).optional(),
});
const peerReportSchema = z.object({ ...envelope, kind: z.literal('witness'), silent: z.boolean() });
const reportsSchema = z.array(z.discriminatedUnion('kind', [rankReportSchema, peerReportSchema])).max(REPORTS_MAX);

export type RankReport = z.infer<typeof rankReportSchema>;
export type PeerReport = z.infer<typeof peerReportSchema>;
export type Report = RankReport | PeerReport;

/** The schema stays private: a worker freezes what its workflows' modules export, and zod cannot run frozen. */
export function parseReports(payload: unknown): Report[] | undefined {
  return reportsSchema.safeParse(payload).data;
}
