import { judgeRemedies } from './remedies.js';
import pMap from 'p-map';
import { setTimeout as sleep } from 'node:timers/promises';
import type { MultiNodeMaintenanceStatus as Status } from '../../src/client/index.js';
import { operationIdOf } from '../../src/core/names.js';
import { isFinal } from '../../src/core/operation/record.js';
import { checkRecord, peakMarkedTrays, UNSEEN_MS } from '../../src/sim/checker.js';
import type { SiteEvent } from '../../src/sim/record.js';
import { reasonOf, stateOf } from '../support/operator.js';
import { judgeBaseline } from './baseline.js';
import { judgeHands } from './hands.js';
import { judgeNotices } from './notices.js';
import { judgeOtherSite } from './one-site.js';
import { activitiesFor, nodesOf, type Request } from './requests.js';
import { insist, type Rig } from './rig.js';
import { judgeRollouts, requestBehind } from './rollouts.js';
import { judgeSecrets } from './secrets.js';
import { judgeRecord } from './record.js';

/** An operation that Temporal has, with the request that made it. */
export type Operation = Request & { id: string; status: Status };

/** Holds what the senders were told against what the site recorded. */
export async function judge(rig: Rig, requests: Request[], budget: number) {
  const operations = await findOperations(rig, requests);
  const idsOf = (test: (operation: Operation) => unknown) => operations.filter(test).map(({ id }) => id);
  const byId = (value: (operation: Operation) => unknown) =>
    Object.fromEntries(operations.map((operation) => [operation.id, value(operation)]));
  const repairedBy = (id: string): string[] =>
    (operations.find((known) => known.id === id)?.options.repairs ?? []).flatMap(({ value }) => [
      value,
      ...repairedBy(value),
    ]);

  // Skipped exclusion goes past the budget, and a tray that is held or down already costs none.
  const unbudgeted = idsOf(
    ({ options }) =>
      options.repairs || options.dangerSkipConflictExclusion || options.ignoredHealthAlertClassifications,
  );
  const budgeted = rig.sim.record.filter((event) => 'operation' in event && !unbudgeted.includes(event.operation));

  const violations = [
    ...checkRecord(rig.sim.record, {
      skippedSafeguarding: idsOf(({ options }) => options.dangerSkipSafeguarding),
      skippedExclusion: idsOf(({ options }) => options.dangerSkipConflictExclusion),
      urgent: idsOf(({ options }) => options.options?.priority === 'urgent'),
      repairs: byId(({ id }) => repairedBy(id)),
      authors: Object.fromEntries(operations.filter(({ isUnit }) => !isUnit).map(({ token, id }) => [token, id])),
      retries: byId(({ retries }) => retries),
    }),
    ...checkRecord(budgeted, { budget }).filter(({ rule }) => rule === 'budget'),
    ...withinDomainBudget(rig, budgeted),
    ...operations.flatMap((operation) => [...begunWhenOpen(rig, operation)]),
    ...judgeHands(rig, operations),
    ...(await judgeRollouts(rig, requests, operations)),
    ...judgeBaseline(rig),
    ...judgeRemedies(rig, operations),
    ...judgeOtherSite(rig),
    ...(await judgeRecord(rig, operations)),
    ...(await judgeNotices(rig, operations)),
    ...judgeSecrets(
      rig,
      operations.map(({ status }) => status),
    ),
    ...rig.mesh.violations(),
    ...oneOperationEach(requests, operations),
    ...operations.flatMap((operation) => [...endedAsItSays(rig, operation)]),
    ...[...rig.scheduler.bookings.keys()].map((key) => ({ rule: 'P5', message: `the booking of ${key} was left` })),
    ...(await steersAreGone(rig)),
    ...(await ledgerIsEmpty(rig)),
    ...rig.complaints,
  ];
  return { operations, violations, peakTrays: peakMarkedTrays(budgeted) };
}

async function findOperations(rig: Rig, requests: Request[]): Promise<Operation[]> {
  const ids = new Set<string>(rig.deleted.keys());
  for await (const { workflowId } of rig.temporal.workflow.list({ query: "WorkflowType = 'maintenance'" }))
    ids.add(operationIdOf(workflowId));
  const find = async (id: string) => {
    const status = await insist(() => rig.operator.status(id));
    return { ...requestBehind(rig, requests, status), id, status };
  };
  return pMap(ids, find, { concurrency: 40 });
}

function* withinDomainBudget({ sim, layout: { domainBudget = Infinity } }: Rig, record: readonly SiteEvent[]) {
  for (const domain of new Set(record.map(({ node }) => sim.node(node).domain))) {
    const peak = peakMarkedTrays(record.filter(({ node }) => sim.node(node).domain === domain));
    if (peak > domainBudget) yield { rule: 'P10', message: `${peak} trays of domain ${domain} were marked at once` };
  }
}

/** The version names the sender of a flash, which the site's own checker can only infer from the marks. */
function flashesOf({ sim }: Rig, { id, token, isUnit }: Operation) {
  return sim.mutations().filter(({ version, operations }) => version === token && (!isUnit || operations.includes(id)));
}

/** An operation that completed at its first try began with its first flash, which carries its version. */
function* begunWhenOpen(rig: Rig, operation: Operation) {
  const { id, status, retries, options } = operation;
  const [first] = flashesOf(rig, operation);
  if (
    first &&
    stateOf(status) === 'Completed' &&
    !retries &&
    !options.options?.ignoreWindows &&
    rig.calendar.forbids(first)
  )
    yield { rule: 'P10', message: `${id} began on ${first.node} while the calendar was closed` };
}

function* oneOperationEach(requests: Request[], operations: Operation[]) {
  for (const { token, id } of requests.filter(({ rollout, isUnit }) => !rollout && !isUnit)) {
    const made = operations.filter((operation) => operation.token === token).map((operation) => operation.id);
    if (id && made.join() !== id) yield { rule: 'P4', message: `token ${token} was told ${id}, and made [${made}]` };
  }
}

function* endedAsItSays(rig: Rig, operation: Operation) {
  const { id, token, status, cancelledAt } = operation;
  const state = stateOf(status);
  if (!isFinal(state)) yield { rule: 'P7', message: `${id} never ended. It is ${state}: ${reasonOf(status)}` };
  if (state === 'Completed') yield* changesLanded(rig, operation);

  for (const flash of flashesOf(rig, operation).filter(({ operations }) => !operations.includes(id)))
    if (!couldMissLifting(rig, operation, flash))
      yield { rule: 'P1', message: `${id} flashed ${flash.node} without its mark there` };
  if (cancelledAt === undefined) return;

  // One that a pause sent back to the queue had marks for a while, before the cancel.
  const effects = rig.sim.record.filter((event) =>
    event.type === 'mutation'
      ? event.version === token || event.operations.join() === id
      : 'operation' in event && event.operation === id && event.at > cancelledAt,
  );
  if (state !== 'Cancelled' || effects.length > 0)
    yield { rule: 'cancel', message: `${id} was cancelled, yet is ${state} after ${effects.length} effects` };
}

/** Another tool had lifted the mark: too late to be seen, or from an operation that was told not to look. */
function couldMissLifting({ sim }: Rig, { id, options }: Operation, flash: SiteEvent) {
  const last = sim.record
    .slice(0, sim.record.indexOf(flash))
    .findLast((event) => 'operation' in event && event.operation === id && event.node === flash.node);
  return last?.type === 'mark-lifted' && (options.dangerSkipSafeguarding || flash.at - last.at <= UNSEEN_MS);
}

function* changesLanded({ sim, versionsSeen }: Rig, operation: Operation) {
  const { id, token, activities } = operation;
  const isHard = operation.status.audit[0]?.values.activities?.startsWith('remedy hard-restart');
  for (const node of nodesOf(operation)) {
    const mutations = sim.mutations(node.id);
    const own = mutations.filter(({ operations }) => operations.includes(id));
    const before = mutations.slice(0, own.length > 0 ? mutations.indexOf(own[0]) : undefined);
    const did = (kind: string) => own.some((mutation) => mutation.kind === kind);
    const wasOff = /^power-(off|cut)$/.test(before.findLast(({ kind }) => kind.startsWith('power'))?.kind ?? '');
    const completed = (jobId?: string) =>
      sim.record.some((event) => event.type === 'job-ended' && event.jobId === jobId && event.outcome === 'completed');
    const landed = {
      firmware: () =>
        versionsSeen.has(`${node.id} firmware ${token}`) &&
        (!operation.hasDriver || node.kind !== 'compute' || versionsSeen.has(`${node.id} driver ${token}`)),
      nvos: () => versionsSeen.has(`${node.id} nvos ${token}`),
      // A tray that was off beforehand is left off, or only switched on.
      power: () => wasOff || ((did('power-off') || (isHard && did('power-cut'))) && did('power-on')),
      nmx: () => own.some(({ kind, jobId }) => kind === 'fabric' && completed(jobId)),
    };
    for (const activity of activitiesFor(node).filter((each) => activities.includes(each) && !landed[each]()))
      yield { rule: 'P12', message: `${id} is Completed, and ${node.id} never got its ${activity}` };
  }
}

/** Their owner may have been on a worker that was killed at the very end, which costs 20 s. */
async function steersAreGone({ scheduler: { steers } }: Rig) {
  for (const deadline = Date.now() + 40_000; steers.size > 0 && Date.now() < deadline;) await sleep(500);
  return [...steers].map((key) => ({ rule: 'P5', message: `the steer of ${key} was left` }));
}

async function ledgerIsEmpty({ api }: Rig) {
  const { waitingOperations, runningOperations, heldOperations } = await insist(() => api.getSiteStatus());
  const claims = waitingOperations + runningOperations + heldOperations;
  return claims === 0 ? [] : [{ rule: 'P5', message: `the ledger still has ${claims} claims` }];
}
