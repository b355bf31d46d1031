// Anyone with access to Temporal can send any signal with any payload. Each check here says what is wrong with one.
import { z } from 'zod';
import type { Answer, QueueWait } from './ledger/messages.js';
import { LIMITS } from './limits.js';
import { problemsIn } from './refusal.js';
import { clip } from './text.js';
import { TRAY_COUNT } from './stored-names.js';

const name = z.string().min(1).max(LIMITS.nameLength);
const time = z.number();
const reason = z.string().max(LIMITS.reasonLength);
const packedNodes = z.string().regex(/^(?:[\w@-]{8}[\da-v])*$/, 'must be packed nodes');

const terms = z.object({
  since: time,
  skipExclusion: z.boolean().optional(),
  repairs: z.array(name).max(LIMITS.repairs).optional(),
  startAt: time.optional(),
  expireAt: time.optional(),
  shares: z.boolean().optional(),
  priority: z.enum(['urgent', 'low']).optional(),
  passedAt: time.optional(),
  groups: z.record(z.string().regex(/^[\w -]{16,200}$/), packedNodes).optional(),
});
const round = z.object({ number: z.int(), failed: z.boolean() }).optional();
const sender = z.object({
  id: name,
  run: name,
  seq: z.int(),
  recovery: z.boolean().optional(),
  reset: z.boolean().optional(),
});

const queueWait = z.discriminatedUnion('for', [
  z.object({ for: z.literal('start'), at: time.min(-8.64e15).max(8.64e15) }),
  z.object({ for: z.literal('resume'), cause: z.enum(['admin', 'breaker', 'rebuild']) }),
  z.object({ for: z.enum(['held', 'holder', 'turn']), on: name, node: name }),
  z.object({ for: z.enum([TRAY_COUNT, 'rebuild', 'slot']) }),
  z.object({ for: z.literal('ride'), on: name }),
  z.object({ for: z.literal('budget'), limit: z.number() }),
]);
// A kind that is missing here would be dropped as malformed, so the compiler is made to miss it first.
type Covers<All, Parsed> = [All] extends [Parsed] ? true : never;
true satisfies Covers<QueueWait, z.input<typeof queueWait>> & Covers<Answer, z.input<typeof answer>>;

const answer = z.discriminatedUnion('kind', [
  z.object({ kind: z.enum(['granted', 'paused', 'moved', 'superseded']) }),
  z.object({ kind: z.literal('waiting'), wait: queueWait }),
  z.object({ kind: z.literal('denied'), why: z.enum(['expired', 'over-budget', 'nothing-to-repair']) }),
  z.object({ kind: z.literal('full'), claims: z.int() }),
  z.object({ kind: z.literal('go'), inherited: packedNodes.optional() }),
  z.object({ kind: z.literal('lending'), nodes: packedNodes }),
  z.object({ kind: z.literal('recalled'), by: name.optional(), passedAt: time.optional() }),
  z.object({ kind: z.literal('busy'), on: name.optional() }),
  z.object({ kind: z.literal('lent'), to: name }),
  z.object({ kind: z.literal('adopted'), nodes: packedNodes, touched: z.boolean() }),
]);

const detail = z.string().max(LIMITS.detailLength);

const PAYLOADS = {
  claim: z.discriminatedUnion('kind', [
    sender.extend({ kind: z.literal('want'), terms, nodes: packedNodes }),
    sender.extend({
      kind: z.literal('hold'),
      terms,
      nodes: packedNodes,
      held: z.boolean(),
      touched: z.boolean(),
      round,
      touch: z.enum(['first', 'retry', 'next']).optional(),
      lends: z.boolean().optional(),
    }),
    sender.extend({ kind: z.literal('end'), round }),
    sender.extend({ kind: z.literal('adopt') }),
  ]),
  policy: z.object({
    hasBudget: z.boolean(),
    budgetDigest: z.string().max(64).optional(),
    failuresInARow: z.int().min(1),
    livenessMs: z.number().min(100).max(86_400_000),
  }),
  pause: z.object({ paused: z.boolean(), reason, givesBack: z.boolean().optional() }),
  reason: z.object({ reason }),
  reply: z.object({ seq: z.int(), answer, moved: z.object({ to: name, left: packedNodes }).optional() }),
  early: z.object({
    callId: z.string().max(100),
    answers: z
      .array(
        z.object({
          id: name,
          kind: z.enum(['started', 'done', 'busy', 'not-started', 'refused', 'failed', 'unknown']),
          jobId: z.string().max(1000).optional(),
          error: z.string().max(1000).optional(),
          output: z.string().max(1000).optional(),
        }),
      )
      .max(LIMITS.nodes),
  }),
  openings: z.array(z.object({ id: name, guard: detail, user: detail.optional() })).max(LIMITS.nodes),
  order: z.discriminatedUnion('action', [
    z.object({ action: z.enum(['cancel', 'abort', 'retry', 'give-back']), reason }),
    z.object({ action: z.literal('extend'), reason, seconds: z.number().min(1).max(LIMITS.takeSeconds) }),
    z.object({
      action: z.literal('force-release'),
      reason,
      nodes: z.array(name).max(LIMITS.nodes),
      evenIfRunning: z.boolean(),
    }),
  ]),
  'rollout order': z.object({
    action: z.enum(['pause', 'resume', 'abort']),
    reason,
    givesBack: z.boolean().optional(),
  }),
  caller: z.object({ name: z.string().min(1).max(1000), verified: z.boolean() }),
};

export type PayloadKind = keyof typeof PAYLOADS;

export function problemInPayload(kind: PayloadKind, payload: unknown): string | undefined {
  const { error } = PAYLOADS[kind].safeParse(payload);
  return error && describeMalformed(error);
}

export function describeMalformed(error: z.ZodError): string {
  return clip(`malformed: ${problemsIn(error)}`, LIMITS.detailLength);
}
