// What the baseline remembers from one survey to the next, and how news changes that.
import { z } from 'zod';
import { withEntry, type AuditEntry, type Caller } from '../audit.js';
import { HASH_LENGTH } from '../hash.js';
import { describeMalformed } from '../signals.js';
import { DRIFT_STATES, IMAGES } from './compare.js';
import { withLogins, type Refusals } from './logins.js';
import { FATES } from './repairs.js';
import type { ManifestKeys } from './wanted.js';

/** Together they keep the record under 1 MiB, on a site of any size. */
export const BASELINE_LIMITS = { failures: 10_000, manifests: 4, nodesNamed: 500 } as const;

/** A server looks at the manifests and at new requests this often. */
export const REVIEW_MS = 10_000;
/** Temporal's lists may be this far behind, and its clock from ours. */
export const LAG_MS = 5 * 60_000;

export const BASELINE_CALLER: Caller = { name: 'the baseline', verified: true };

const time = z.number().min(0).max(8.64e15);
const words = z.string().max(2000);
const key = z.string().length(HASH_LENGTH);
// Not z.guid(), which writes to a pattern that a workflow's sandbox has frozen.
const id = z.string().length(36);
const manifests = z.partialRecord(z.enum(IMAGES), key);
const someNodes = z
  .array(z.object({ id: z.string().max(256), hostname: z.string().max(256).optional() }))
  .max(BASELINE_LIMITS.nodesNamed);

const surveySchema = z.object({
  at: time,
  /** Empty if the site could not be read. */
  nodes: z.partialRecord(z.enum(DRIFT_STATES), z.int()),
  fates: z.partialRecord(z.enum(FATES), z.int()),
  /** The first of the drifted nodes that need a person, and a digest of them all. */
  left: someNodes,
  digest: z.string().max(HASH_LENGTH),
  problem: words.optional(),
  /** The devices that refuse the login: how many, the first of them, and when the latest began to. */
  refusing: z.object({ count: z.int(), nodes: someNodes, since: time }).optional(),
});
export type Survey = z.infer<typeof surveySchema>;

const newsSchema = z.discriminatedUnion('kind', [
  z.object({ kind: z.literal('manifests'), at: time, manifests }),
  /** `at` is when the request was accepted. */
  z.object({
    kind: z.literal('taken-back'),
    at: time,
    manifests: z.array(key).min(1).max(IMAGES.length),
    reason: words,
    nodes: someNodes,
  }),
  z.object({ kind: z.literal('failed'), at: time, manifest: key, nodes: z.array(key) }),
  z.object({ kind: z.literal('mended'), nodes: z.array(key) }),
  z.object({ kind: z.literal('rollout'), id, manifests }),
  z.object({ kind: z.literal('rollout-over'), id }),
  z.object({
    kind: z.literal('logins'),
    at: time,
    refused: z.array(z.object({ key, hint: z.int() })),
    accepted: z.array(key),
  }),
  /** Requests that were accepted before `reviewedAt` have been looked through. */
  z.object({ kind: z.literal('survey'), survey: surveySchema, reviewedAt: time }),
]);
export type News = z.infer<typeof newsSchema>;

/** Anyone with access to Temporal can send any payload. */
export function problemInNews(payload: unknown): string | undefined {
  const { error } = newsSchema.safeParse(payload);
  return error && describeMalformed(error);
}

export interface Suspension {
  at: number;
  reason: string;
  nodes: Survey['left'];
}

interface Memory {
  manifest: string;
  /** The ledger's keys of the nodes on which it failed. */
  failed: string[];
  suspension?: Suspension;
}

export interface BaselineRecord {
  version: 1;
  manifests: ManifestKeys;
  /** Those of the present manifests come first. Others are kept, as servers do not all see an edit at one moment. */
  memories: Memory[];
  /** Requests that were accepted until then suspend nothing more. */
  since: number;
  /** An earlier record was lost. */
  lost?: Suspension;
  rollouts: { id: string; manifests: ManifestKeys }[];
  /** `leftSince`: when a survey first had just these nodes, or this problem, for a person. */
  survey?: Survey & { leftSince: number };
  refusals?: Refusals;
  audit: AuditEntry[];
}

export function newBaselineRecord(at: number, isSuccessor: boolean): BaselineRecord {
  const reason = 'its workflow was terminated, so it has forgotten its failures and who took nodes back';
  const record: BaselineRecord = { version: 1, manifests: {}, memories: [], since: 0, rollouts: [], audit: [] };
  return isSuccessor ? { ...record, lost: { at, reason, nodes: [] } } : record;
}

function present({ memories, manifests }: BaselineRecord): Memory[] {
  return memories.filter(({ manifest }) => Object.values(manifests).includes(manifest));
}

export function suspensionOf(record: BaselineRecord): Suspension | undefined {
  return record.lost ?? present(record).find(({ suspension }) => suspension)?.suspension;
}

export function failedNodes(record: BaselineRecord): Set<string> {
  return new Set(present(record).flatMap(({ failed }) => failed));
}

export function hasManifests(record: BaselineRecord, manifests: ManifestKeys): boolean {
  return IMAGES.every((image) => record.manifests[image] === manifests[image]);
}

/** Why one of its rollouts must not go on, if it must not. */
export function objectionToGoingOn(record: BaselineRecord, manifests: ManifestKeys): string | undefined {
  if (suspensionOf(record)) return "the baseline's repairs are suspended";
  const isObsolete = IMAGES.some((image) => manifests[image] && manifests[image] !== record.manifests[image]);
  return isObsolete ? "the site's manifest has changed" : undefined;
}

/** Any news may come twice, and from several servers. */
export function applyNews(record: BaselineRecord, news: News): void {
  const memoryOf = (manifest: string): Memory | undefined => record.memories.find((one) => one.manifest === manifest);
  switch (news.kind) {
    case 'manifests': {
      if (hasManifests(record, news.manifests)) return;
      const now = Object.values(news.manifests).map((manifest) => memoryOf(manifest) ?? { manifest, failed: [] });
      record.memories = [...new Set([...now, ...record.memories])].slice(0, BASELINE_LIMITS.manifests);
      record.manifests = news.manifests;
      // The edit was made at some time since the last look.
      record.since = Math.max(record.since, news.at - REVIEW_MS);
      return;
    }
    case 'taken-back': {
      if (news.at <= record.since) return;
      record.since = news.at;
      const { at, reason, nodes } = news;
      for (const manifest of news.manifests) suspend(record, memoryOf(manifest), { at, reason, nodes });
      return;
    }
    case 'failed': {
      const memory = memoryOf(news.manifest);
      if (!memory) return;
      const failed = [...new Set([...memory.failed, ...news.nodes])];
      memory.failed = failed.slice(0, BASELINE_LIMITS.failures);
      const reason = `it has failed on more than the ${BASELINE_LIMITS.failures} nodes that it can remember`;
      if (failed.length > BASELINE_LIMITS.failures) suspend(record, memory, { at: news.at, reason, nodes: [] });
      return;
    }
    case 'mended': {
      const mended = new Set(news.nodes);
      for (const memory of present(record)) memory.failed = memory.failed.filter((node) => !mended.has(node));
      return;
    }
    case 'rollout':
    case 'rollout-over':
      record.rollouts = record.rollouts.filter(({ id }) => id !== news.id);
      if (news.kind === 'rollout') record.rollouts.push({ id: news.id, manifests: news.manifests });
      return;
    case 'logins':
      record.refusals = withLogins(record.refusals ?? {}, news);
      return;
    case 'survey': {
      const { survey } = news;
      const isAsBefore = record.survey?.digest === survey.digest && record.survey.problem === survey.problem;
      record.survey = { ...survey, leftSince: (isAsBefore && record.survey?.leftSince) || survey.at };
      record.since = Math.max(record.since, news.reviewedAt - LAG_MS);
    }
  }
}

function suspend(record: BaselineRecord, memory: Memory | undefined, suspension: Suspension): void {
  if (!memory || memory.suspension) return;
  memory.suspension = suspension;
  const { at, reason } = suspension;
  addToAudit(record, { at, caller: BASELINE_CALLER, action: 'suspend-baseline', values: {}, reason });
}

/** Records the order and, unless there is an objection, which it returns, carries it out. */
export function resumeRepairs(record: BaselineRecord, reason: string, caller: Caller, at: number): string | undefined {
  const dropped = suspensionOf(record) ? undefined : "the baseline's repairs are not suspended";
  addToAudit(record, { at, caller, action: 'resume-baseline', values: {}, reason, dropped });
  if (dropped) return dropped;
  delete record.lost;
  for (const memory of present(record)) delete memory.suspension;
  record.since = Math.max(record.since, at);
  return undefined;
}

export function addToAudit(record: BaselineRecord, entry: AuditEntry): void {
  record.audit = withEntry(record.audit, entry);
}
