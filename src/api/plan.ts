import { checkUpdater } from '../app/check-updater.js';
import { previewQuery } from '../app/messages.js';
import { NO_OPERATION, readHealth, type SiteHealth } from '../app/site-reads.js';
import { LEDGER_ID } from '../core/names.js';
import { termsOf, type OperationInput } from '../core/operation/input.js';
import { DENIALS, explainQueueWait } from '../core/operation/reasons.js';
import { nameOf, packNodes, summaryOf } from '../core/operation/record.js';
import { ACTIVITIES } from '../core/request/request.js';
import { appliesTo } from '../core/request/work.js';
import { reportsOn, unknownToGuards } from '../core/site/guarding.js';
import { blockingAlerts, describeAlert } from '../core/site/health.js';
import { count, messageOf, someOf } from '../core/text.js';
import type { PlanMultiNodeMaintenanceResponse } from '../gen/mnme/v1/maintenance.js';
import type { Backend } from './backend.js';
import { estimateOf } from './estimate.js';
import { activityToWire, nodeToWire, skippedToWire } from './to-wire.js';

/** What an operation would take out of service, and what keeps it from starting now. It only reads. */
export async function plan(backend: Backend, input: OperationInput): Promise<PlanMultiNodeMaintenanceResponse> {
  const { impact, work } = input;
  const blockers: string[] = [];
  const unreadable = (error: unknown): undefined => void blockers.push(messageOf(error));
  const [health, queue] = await Promise.all([
    readHealth(backend, NO_OPERATION, impact).catch(unreadable),
    askLedger(backend, input),
    askUpdater(backend, input).catch(unreadable),
  ]);

  return {
    summary: summaryOf(input),
    ...impactToWire(backend, input, health),
    blockers: [...queue, ...(health ? healthBlockers(input, health) : []), ...blockers],
    skippedActivities: skippedToWire(work.skipped),
    estimate: health && estimateOf(backend, input, [impact], health.answers),
  };
}

/** Without `health`, no node shows users or alerts. */
export function impactToWire(
  { gpusPerTray }: Backend,
  { impact, work }: OperationInput,
  health?: SiteHealth,
): Pick<PlanMultiNodeMaintenanceResponse, 'nodes' | 'trays' | 'gpus'> {
  const trays = impact.filter(({ kind }) => kind === 'compute').length;
  const nodes = impact.map((node) => ({
    node: nodeToWire(node),
    impactReason: node.why,
    activities: ACTIVITIES.filter((activity) => node.target && appliesTo(work, activity, node.kind)).map(
      activityToWire,
    ),
    users: reportsOn(node.id, health?.answers ?? []).flatMap(({ guard, blocker }) =>
      blocker ? [`${guard}: ${blocker}`] : [],
    ),
    alerts: (health?.alerts.get(node.id) ?? []).map(describeAlert),
  }));
  return { nodes, trays, gpus: trays * gpusPerTray };
}

async function askLedger({ temporal }: Backend, { request, impact, accepted }: OperationInput): Promise<string[]> {
  const verdict = await temporal.workflow
    .getHandle(LEDGER_ID)
    .query(previewQuery, termsOf(request, accepted.at), packNodes(impact));
  if (verdict.kind === 'denied') return [DENIALS[verdict.why]];
  // An idle ledger counts no trays, and would do so the moment this claim came.
  if (verdict.kind === 'granted' || verdict.wait.for === 'survey') return [];
  return [explainQueueWait(verdict.wait, impact).reason];
}

async function askUpdater({ inventory, updater }: Backend, { impact }: OperationInput): Promise<void> {
  const { nodes } = await inventory.topology();
  const targets = impact.flatMap(({ id, target }) => (target && nodes.get(id)) || []);
  await checkUpdater(updater, targets);
}

function healthBlockers({ request, impact }: OperationInput, { alerts, answers }: SiteHealth): string[] {
  const ignored = request.ignoredHealthAlertClassifications;
  const unwell = impact.filter(
    ({ id }) => request.repairs.length === 0 && blockingAlerts(alerts.get(id) ?? [], ignored).length > 0,
  );
  const strays = request.dangerSkipSafeguarding ? [] : unknownToGuards(impact, answers);
  return [
    ...(unwell.length > 0
      ? [`waiting for the health of ${count(unwell.length, 'node')}: ${someOf(unwell.map(nameOf))}`]
      : []),
    ...new Set(impact.flatMap(({ id }) => reportsOn(id, answers).flatMap(({ ambiguity }) => ambiguity ?? []))),
    ...(strays.length > 0 ? [`no guard knows ${someOf(strays.map(nameOf))}`] : []),
  ];
}
