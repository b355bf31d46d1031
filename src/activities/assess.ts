import { Context } from '@temporalio/activity';
import { findLeftCheck } from '../app/binding.js';
import { calendarFor } from '../app/calendar.js';
import { checkUpdater } from '../app/check-updater.js';
import type { Drivers } from '../app/drivers.js';
import { findHeldNodes } from '../app/held-nodes.js';
import { findObjections, guardsFor } from '../app/marks.js';
import { inputQuery } from '../app/messages/operation.js';
import { inputOfWork } from '../app/open-work.js';
import { askGuards, downAmong, readHealth, readImpact } from '../app/site-reads.js';
import { aimDrain, calendarOf, closedAt, missedOpening, type Emptying } from '../core/calendar/aim.js';
import { digestOf } from '../core/hash.js';
import type { Assessment } from '../core/operation/admit.js';
import type { OperationInput, OperationRef } from '../core/operation/input.js';
import { flagReplaced, refuseOtherMachines } from '../core/operation/own-machines.js';
import { describeLackingCheck, type PromisedChecks } from '../core/operation/promised-checks.js';
import { Refusal } from '../core/refusal.js';
import { inFabricWork, type Activity } from '../core/request/activities.js';
import { fabricsOf } from '../core/request/plan-work.js';
import { impactedNodes, type ImpactedNode, type Selection } from '../core/request/scope.js';
import { errorsIn, noteOn, reportsOn, unknownToGuards, usersEndOn } from '../core/site/guarding.js';
import { knownAlertsOf, blockingAlerts, describeAlert } from '../core/site/health.js';
import { findStrangers } from '../core/site/strangers.js';
import type { Topology } from '../core/site/topology.js';
import { clip, messageOf, someOf } from '../core/text.js';
import { siteTime } from '../drivers/clock.js';
import { refuseIfReset } from './current-run.js';
import { poll, type PollOptions, type WithDigest } from './poll.js';

export interface AssessmentRequest {
  ref: OperationRef;
  /** In the queue a topology of bounded age will do. Before a mutation only the impact is in question. */
  at: 'queue' | 'grant' | 'mutation';
  selection: Selection;
  racks: string[];
  /** The digest of the impact that the operation knows. */
  known: string;
  activities: Activity[];
  ignored: string[] | 'all';
  /** The health of the nodes that these operations hold does not count. */
  repairs?: string[];
  /** Only these nodes' health counts. In the queue, the others' reboots under other work would look like sickness. */
  suspects?: string[];
  /** The grant holds only if every impacted tray is down. */
  ifDown?: boolean;
  ignoresWindows?: boolean;
  /** Without it, the drain begins only when the calendar is open. */
  drain?: Omit<Emptying, 'usersEnd'>;
  /** The opening that its drain has aimed at. */
  aimAt?: number;
  /** Nothing is drained that could not be checked afterwards. */
  promised?: PromisedChecks;
}

export interface AssessActivities {
  /** May the operation go ahead with the nodes that it knows? */
  assess(question: AssessmentRequest, polling?: PollOptions): Promise<Assessment & WithDigest>;
}

export function createAssessActivities(drivers: Drivers): AssessActivities {
  return {
    assess(question, polling) {
      refuseIfReset(question.ref);
      const { workflowId = '' } = Context.current().info.workflowExecution ?? {};
      let input: OperationInput | undefined;
      // A query would wait for the task that runs this step, so it is only for a recovery whose operation is deleted.
      const readInput = async (): Promise<OperationInput> =>
        (input ??=
          ((await inputOfWork(drivers.temporal, workflowId)) as OperationInput | undefined) ??
          (await drivers.temporal.workflow.getHandle(workflowId).query(inputQuery)));
      const look = (): Promise<Assessment> =>
        assess(drivers, question, readInput).catch((error: unknown) => {
          const text = clip(messageOf(error), 2000);
          return error instanceof Refusal && error.code !== 'UNAVAILABLE'
            ? { kind: 'refused', reason: text }
            : { kind: 'unready', unwell: [], problem: text };
        });
      return poll(polling, look, ({ kind }) => kind !== 'unready');
    },
  };
}

async function assess(
  drivers: Drivers,
  question: AssessmentRequest,
  readInput: () => Promise<OperationInput>,
): Promise<Assessment> {
  const { ref, at, ignored } = question;
  drivers.requireSiteFile();
  const { topology, impact: listed } = await findImpact(drivers, question);
  const impact = digestOf(listed) === question.known ? listed : ownImpact(await readInput(), listed, at);
  const targets = impact.flatMap(({ id, target }) => (target && topology.nodes.get(id)) || []);
  const fabrics = fabricsOf(topology, inFabricWork(question.activities, targets));
  const ids = impact.map(({ id }) => id);
  const calendar = question.ignoresWindows ? calendarOf([], []) : calendarFor(drivers.calendar(), topology, ids);
  const now = siteTime();
  const closed = at === 'mutation' ? closedAt(calendar, now) : undefined;
  if (closed)
    return { kind: 'unready', unwell: [], closed: missedOpening(calendar, question.aimAt ?? now, now) ?? closed };
  const flashed = question.activities.includes('firmware') ? targets : [];
  const [objection] = await findObjections(guardsFor(drivers, ref), impact, flashed);
  if (objection) return { kind: 'refused', reason: objection };
  // Work that skips safeguarding has no drain, in which it would see a stranger who came at the same moment.
  if (at === 'mutation' && ref.skipSafeguarding) {
    const seen = await askGuards(drivers.guards, ref.id, impact);
    const [error] = errorsIn(seen);
    if (error) throw new Error(error);
    const problem = findStrangers(impact, seen);
    if (problem) return { kind: 'unready', unwell: [], problem, givesWay: true };
  }
  if (digestOf(impact) !== question.known) return { kind: 'changed', impact, fabrics };
  if (at === 'mutation') return { kind: 'ready', knownAlerts: [], fabrics };

  const lacking = await findLeftCheck(drivers, question.promised);
  if (lacking) return { kind: 'unready', unwell: [], problem: describeLackingCheck(lacking.name) };

  // Better to learn now than after a drain that RMS is away or a password is missing.
  const [{ alerts, answers }] = await Promise.all([
    readHealth(drivers, ref.id, impact),
    question.activities.length > 0 && checkUpdater(drivers.updater, targets),
  ]);
  const [ambiguous] = impact.flatMap(({ id }) =>
    reportsOn(id, answers).flatMap(({ guard, ambiguity }) => (ambiguity ? `${guard}: ${ambiguity}` : [])),
  );
  if (ambiguous && !ref.skipSafeguarding) return { kind: 'refused', reason: ambiguous };
  const usersEnd = question.drain?.graceMs === 0 ? [] : usersEndOn(impact, answers);
  const aim = aimDrain(calendar, { graceMs: 0, isPatient: false, ...question.drain, usersEnd }, siteTime());
  if ('why' in aim) return { kind: 'unready', unwell: [], closed: aim };
  // Before health, as a stranger's restarts look like sickness.
  const stranger = findStrangers(impact, answers);
  if (stranger) return { kind: 'unready', unwell: [], problem: stranger };
  const held = await findHeldNodes(drivers.temporal, question.repairs ?? []);
  const suspects = question.suspects && new Set(question.suspects);
  const unwell = [...alerts].flatMap(([id, all]) => {
    const blocking =
      ignored === 'all' || held.has(id) || suspects?.has(id) === false ? [] : blockingAlerts(all, ignored);
    return blocking.length > 0 ? [noteOn(id, blocking.map(describeAlert))] : [];
  });
  if (unwell.length > 0) return { kind: 'unready', unwell };

  const trays = impact.filter(({ id, kind }) => kind === 'compute' && !held.has(id));
  if (question.ifDown && downAmong(trays, { alerts, answers }).length < trays.length)
    return { kind: 'unready', unwell: [], problem: 'the budget is spent, and its trays are no longer all down' };

  const strays = unknownToGuards(impact, answers);
  if (strays.length > 0 && !ref.skipSafeguarding) {
    const names = someOf(strays.map(({ id }) => id));
    return { kind: 'refused', reason: `no guard knows ${names}, so nothing could keep users off; see "mnme doctor"` };
  }
  const knownAlerts = [...alerts].flatMap(([id, all]) => (all.length > 0 ? [{ id, note: knownAlertsOf(all) }] : []));
  return { kind: 'ready', ...aim, knownAlerts, fabrics, guards: guardsFor(drivers, ref).map(({ name }) => name) };
}

/** With nodes drained, a change of machines sends the work back to the queue, where it is judged. */
function ownImpact(input: OperationInput, listed: ImpactedNode[], at: AssessmentRequest['at']): ImpactedNode[] {
  const impact = flagReplaced(input.impact, listed);
  if (at !== 'mutation') refuseOtherMachines(input, impact);
  return impact;
}

async function findImpact(
  { inventory }: Drivers,
  { at, selection, racks }: AssessmentRequest,
): Promise<{ topology: Topology; impact: ImpactedNode[] }> {
  // After a drain, one node that has left the inventory must not cost the others theirs.
  if (at !== 'queue') return readImpact(inventory, selection, racks, at === 'mutation');
  const topology = await inventory.topology();
  return { topology, impact: impactedNodes(topology, selection) };
}
