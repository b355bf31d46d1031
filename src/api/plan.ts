import { calendarFor } from '../app/calendar.js';
import { observeNodes } from '../app/changes.js';
import { checkUpdater } from '../app/check-updater.js';
import { findHeldNodes } from '../app/held-nodes.js';
import { findObjections } from '../app/marks.js';
import { previewQuery } from '../app/messages/ledger.js';
import { NO_OPERATION, readHealth } from '../app/site-reads.js';
import { updatersOf } from '../core/redfish/manifest.js';
import { withKnownGpus, type SiteHealth } from '../core/site/guarding.js';
import { askedFor, planSteps } from '../app/steps.js';
import { aimDrain, closedAt } from '../core/calendar/aim.js';
import { LEDGER_ID } from '../core/names.js';
import { faultInPlan } from '../core/operation/before-drain.js';
import type { OperationInput } from '../core/operation/input.js';
import { DENIALS, explainQueueWait } from '../core/operation/reasons.js';
import { nameOf, summaryOf } from '../core/operation/record.js';
import { claimOf } from '../core/operation/statements.js';
import { ACTIVITIES } from '../core/request/activities.js';
import { appliesTo } from '../core/request/work.js';
import { reportsOn, unknownToGuards, usersEndOn } from '../core/site/guarding.js';
import { blockingAlerts, describeAlert } from '../core/site/health.js';
import { gpusIn } from '../core/site/node.js';
import { findStrangers } from '../core/site/strangers.js';
import { TRAY_COUNT } from '../core/stored-names.js';
import { count, messageOf, someOf } from '../core/text.js';
import { siteTime } from '../drivers/clock.js';
import type { PlanMultiNodeMaintenanceResponse } from '../gen/mnme/v1/maintenance.js';
import type { Backend } from './backend.js';
import { estimateOf } from './estimate.js';
import { findOverwrites } from './overwrites.js';
import { activityToWire, nodeToWire, skippedToWire } from './to-wire.js';
import { versionNotes } from './version-notes.js';

const BLOCKERS_MAX = 10;
export const EXPIRY_NOTE =
  'the expiry bounds the start of the drain, and the flash may come later; windows in the site file bound the flash';

/** What an operation would take out of service, and what keeps it from starting now. It only reads. */
export async function plan(
  backend: Backend,
  input: OperationInput,
  { readsVersions } = { readsVersions: true },
): Promise<PlanMultiNodeMaintenanceResponse> {
  const { impact, work, request } = input;
  const blockers: string[] = [];
  const unreadable = (error: unknown): undefined => void blockers.push(messageOf(error));
  const [health, queue, warnings, { unfit = [], notes = [] } = {}, objections = []] = await Promise.all([
    readHealth(backend, NO_OPERATION, impact).catch(unreadable),
    askLedger(backend, input),
    findOverwrites(backend, input).catch((error: unknown) => [
      `whether waiting work would overwrite this is not known: ${messageOf(error)}`,
    ]),
    askUpdater(backend, input, readsVersions).catch(unreadable),
    askForObjections(backend, input).catch(unreadable),
  ]);

  return {
    summary: summaryOf(input),
    ...impactToWire(backend, input, health),
    warnings: [...warnings, ...notes, ...(request.expireTime ? [EXPIRY_NOTE] : [])],
    blockers: [
      ...queue,
      ...(await askCalendar(backend, input, health)),
      ...(health ? healthBlockers(input, health, await findHeldNodes(backend.temporal, request.repairs)) : []),
      ...unfit,
      ...objections,
      ...new Set(blockers),
    ],
    skippedActivities: skippedToWire(work.skipped),
    checks: input.promised?.checks.map(({ name }) => name) ?? [],
    estimate: health && estimateOf(backend, await backend.inventory.topology(), input, [impact], health.answers),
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
  return { nodes, trays, gpus: gpusIn(withKnownGpus(impact, health?.answers ?? []), gpusPerTray) };
}

async function askLedger({ temporal }: Backend, input: OperationInput): Promise<string[]> {
  const { terms, nodes } = claimOf(input, input.impact);
  const verdict = await temporal.workflow.getHandle(LEDGER_ID).query(previewQuery, terms, nodes);
  if (verdict.kind === 'denied') return [DENIALS[verdict.why]];
  // An idle ledger counts no trays, and would do so the moment this claim came.
  if (verdict.kind === 'granted' || verdict.wait.for === TRAY_COUNT) return [];
  return [explainQueueWait(verdict.wait, input.impact).reason];
}

async function askForObjections({ guards }: Backend, { request, impact, work }: OperationInput): Promise<string[]> {
  const flashed = impact.filter(({ target, kind }) => target && appliesTo(work, 'firmware', kind));
  return request.dangerSkipSafeguarding ? [] : findObjections(guards, impact, flashed);
}

async function askCalendar(
  backend: Backend,
  { request, impact, timings, patience }: OperationInput,
  health?: SiteHealth,
): Promise<string[]> {
  if (request.ignoreWindows) return [];
  const calendar = calendarFor(
    backend.calendar(),
    await backend.inventory.topology(),
    impact.map(({ id }) => id),
  );
  const emptying = {
    usersEnd: usersEndOn(impact, health?.answers ?? []),
    graceMs: timings.graceMs,
    isPatient: Boolean(patience),
  };
  const now = Math.max(siteTime(), request.startTime ?? 0);
  const aim = aimDrain(calendar, emptying, now);
  if ('why' in aim) return [`waiting for the calendar: ${aim.why}`];
  const closed = closedAt(calendar, now);
  return closed ? [`${patience ? 'waiting' : 'it drains now, and then waits'} for the calendar: ${closed.why}`] : [];
}

/** `unfit` is what stops the work on servers whose BMCs are asked one by one. */
async function askUpdater(
  { inventory, updater }: Backend,
  { impact, work }: OperationInput,
  readsVersions: boolean,
): Promise<{ unfit?: string[]; notes?: string[] }> {
  if (work.take) return {};
  const topology = await inventory.topology();
  const targets = impact.flatMap(({ id, target }) => (target && topology.nodes.get(id)) || []);
  await checkUpdater(updater, targets);

  const hasInstallers = work.firmware && updatersOf(work.firmware.manifest, 'manifest').inBand;
  const servers = targets.filter((node) => askedFor(node) ?? (hasInstallers && node.kind === 'compute'));
  const ids = servers.map(({ id }) => id);
  const change = appliesTo(work, 'firmware', 'compute') ? 'firmware' : 'power-off';
  const readings = await observeNodes(
    { updater, topology, work, fabrics: [] },
    change,
    work.firmware || work.power ? ids : [],
  );
  const plans = change === 'firmware' ? await planSteps({ updater, work }, servers, readings) : undefined;
  const faults = [...readings].flatMap(([id, reading]) => {
    const fault = reading.ok ? faultInPlan(work, { id, observed: reading.value, plan: plans?.get(id) }) : reading.error;
    return fault ? [`${id}: ${fault}`] : [];
  });
  const unfit =
    faults.length > BLOCKERS_MAX
      ? [...faults.slice(0, BLOCKERS_MAX), `and ${faults.length - BLOCKERS_MAX} more servers`]
      : faults;
  return { unfit, notes: readsVersions ? await versionNotes({ updater, topology, work }, targets, readings) : [] };
}

function healthBlockers(
  { request, impact, work }: OperationInput,
  { alerts, answers }: SiteHealth,
  held: ReadonlySet<string>,
): string[] {
  const ignored = request.ignoredHealthAlertClassifications;
  const unwell = impact.filter(
    ({ id }) => !held.has(id) && !work.take && blockingAlerts(alerts.get(id) ?? [], ignored).length > 0,
  );
  const stranger = findStrangers(impact, answers);
  const strays = request.dangerSkipSafeguarding ? [] : unknownToGuards(impact, answers);
  return [
    ...(unwell.length > 0
      ? [`waiting for the health of ${count(unwell.length, 'node')}: ${someOf(unwell.map(nameOf))}`]
      : []),
    ...new Set(impact.flatMap(({ id }) => reportsOn(id, answers).flatMap(({ ambiguity }) => ambiguity ?? []))),
    ...(stranger ? [`waiting to start: ${stranger}`] : []),
    ...(strays.length > 0 ? [`no guard knows ${someOf(strays.map(nameOf))}`] : []),
  ];
}
