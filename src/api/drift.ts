import { z } from 'zod';
import { readBaseline, readSchedule } from '../app/baseline.js';
import { readDrift } from '../app/drift.js';
import { BASELINE_ID, resumeSignal } from '../app/messages/baseline.js';
import { readRefusals, tellOfAccepted } from '../app/refused-logins.js';
import { suspensionOf } from '../core/drift/baseline.js';
import type { NodeDrift } from '../core/drift/compare.js';
import { problemsOf } from '../core/drift/surveys.js';
import { VersionTally } from '../core/drift/tally.js';
import { isCovered, namesOf, wantedBy } from '../core/drift/wanted.js';
import { LIMITS } from '../core/limits.js';
import { parseOrRefuse, Refusal } from '../core/refusal.js';
import { namesIn } from '../core/request/request.js';
import { chooseTargets } from '../core/request/targets.js';
import { scopeSchema } from '../core/request/values.js';
import { ROLLOUT_LIMITS } from '../core/rollout/input.js';
import { clip } from '../core/text.js';
import { siteTime } from '../drivers/clock.js';
import { log } from '../drivers/log.js';
import type * as wire from '../gen/mnme/v1/drift.js';
import { RequestOptions } from '../gen/mnme/v1/maintenance.js';
import type { Backend } from './backend.js';
import { anyReason, scopeFrom, termsFrom } from './from-wire.js';
import { orUnavailable, type Rpcs } from './service.js';
import { orderSite } from './site.js';
import { auditToWire, nodeToWire } from './to-wire.js';

const BASELINE_ANSWER_MS = 5000;
const TIME_RANGE = 'must be from 0 to 86400';
const findSchema = z.object({
  scope: scopeSchema(ROLLOUT_LIMITS.names),
  timeLimitSeconds: z.number().min(0, TIME_RANGE).max(86_400, TIME_RANGE),
});

/** Each RPC with the role that it needs. */
export function driftRpcs(backend: Backend): Rpcs<wire.DriftService> {
  return {
    findDrift: { role: 'viewer', stream: (request, hungUp) => findDrift(backend, request, hungUp) },
    getBaseline: { role: 'viewer', answer: () => baselineStatus(backend) },
    resumeBaseline: {
      role: 'admin',
      async answer(request, { caller }) {
        const order = parseOrRefuse(anyReason, request);
        const ifAbsent = new Refusal('FAILED_PRECONDITION', 'the site has no baseline, or it has not started yet');
        await orderSite(backend, { workflowId: BASELINE_ID, signal: resumeSignal, ifAbsent }, order, caller);
        log.info({ caller: caller.name, ...order }, 'resume the baseline');
        return baselineStatus(backend);
      },
    },
  };
}

async function* findDrift(
  { inventory, updater, workDefaults, temporal, store }: Backend,
  request: wire.FindDriftRequest,
  hungUp: AbortSignal,
): AsyncGenerator<wire.FindDriftResponse> {
  const { scope, timeLimitSeconds } = parseOrRefuse(findSchema, { ...request, scope: scopeFrom(request.scope) });
  const { activities, where, exclude } = termsFrom(
    { activities: request.activities },
    undefined,
    RequestOptions.create(request),
  );
  const wanted = wantedBy(activities, workDefaults);
  const topology = await orUnavailable(inventory.topology());
  // With no names, a `where` chooses among all nodes, and an empty one takes them all.
  const inScope = chooseTargets(topology, { scope, where: where ?? {}, exclude });
  const named = new Set(namesIn({ ...scope, racks: [] }));
  const nodes = inScope.filter((node) => named.has(node.id) || isCovered(wanted, node));
  if (nodes.length === 0)
    throw new Refusal('FAILED_PRECONDITION', `scope: it has no node for ${namesOf(wanted).join(' or ')}`);

  const head = { total: nodes.length, manifests: namesOf(wanted), leftOut: inScope.length - nodes.length };
  yield { ...head, nodes: [] };
  // Drift needs no Temporal. Without it, the baseline only learns later that a device takes its login again.
  const briefly = <T>(call: () => Promise<T>): Promise<T | undefined> =>
    temporal.withDeadline(Date.now() + BASELINE_ANSWER_MS, call).catch(() => undefined);
  const refusals = briefly(() => readRefusals(temporal));
  const stop = new AbortController();
  const timer = timeLimitSeconds > 0 ? setTimeout(() => stop.abort(), timeLimitSeconds * 1000) : undefined;
  const isWholeSite = namesIn(scope).length + activities.length === 0 && !where && !exclude?.length;
  const tally = new VersionTally();
  try {
    for await (const batch of readDrift(updater, wanted, nodes, stop.signal)) {
      if (hungUp.aborted) return;
      for (const drift of isWholeSite ? batch : []) tally.add(drift);
      yield { ...head, nodes: batch.map(driftToWire) };
      await briefly(async () => tellOfAccepted(temporal, (await refusals) ?? {}, batch, siteTime()));
    }
    // The fleet page shows the last reading of the whole site.
    if (isWholeSite)
      await store.setBookmark('versions', tally.result(head.manifests, siteTime())).catch(() => undefined);
  } finally {
    clearTimeout(timer);
    stop.abort();
  }
}

function driftToWire({ node, state, parts, problem = '' }: NodeDrift): wire.NodeDrift {
  const short = (text: string): string => clip(text, LIMITS.detailLength);
  return {
    node: nodeToWire(node),
    state,
    problem,
    parts: parts.map(({ component, installed, wanted, status }) => ({
      name: short(component),
      installed: short(installed),
      wanted: short(wanted),
      status,
    })),
  };
}

async function baselineStatus({ temporal }: Backend): Promise<wire.BaselineStatus> {
  const schedule = await readSchedule(temporal);
  const record = schedule && (await readBaseline(temporal));
  const survey = record?.survey;
  return {
    everySeconds: Math.round((schedule?.everyMs ?? 0) / 1000),
    nextSurveyTime: schedule?.nextAt,
    lastSurvey: survey && {
      endTime: new Date(survey.at),
      nodes: survey.nodes,
      drifted: survey.fates,
      problem: problemsOf(survey),
    },
    suspension: (record && suspensionOf(record)?.reason) ?? '',
    rolloutIds: record?.rollouts.map(({ id }) => ({ value: id })) ?? [],
    audit: record?.audit.map((entry) => auditToWire(entry, BASELINE_ID)) ?? [],
  };
}
