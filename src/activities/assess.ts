import { Context } from '@temporalio/activity';
import { findLeftCheck } from '../app/binding.js';
import { calendarFor } from '../app/calendar.js';
import { checkUpdater } from '../app/check-updater.js';
import type { Drivers } from '../app/drivers.js';
import { findReasonToCallOff } from '../app/faults.js';
import { findHeldNodes } from '../app/held-nodes.js';
import { findObjectionToJoining } from '../app/joining.js';
import { findObjections, guardsFor } from '../app/marks.js';
import { inputQuery } from '../app/messages/operation.js';
import { inputOfWork } from '../app/open-work.js';
import { askGuards, readHealth, readImpact } from '../app/site-reads.js';
import { calendarOf } from '../core/calendar/aim.js';
import { digestOf } from '../core/hash.js';
import type { Assessment } from '../core/operation/admit.js';
import type { OperationInput } from '../core/operation/input.js';
import { flagReplaced, refuseOtherMachines } from '../core/operation/own-machines.js';
import { describeLackingCheck } from '../core/operation/promised-checks.js';
import {
  judgeReadiness,
  objectionOfCalendar,
  objectionOfStrangers,
  type AssessmentRequest,
} from '../core/operation/readiness.js';
import { Refusal } from '../core/refusal.js';
import { HOLD } from '../core/remediation/ladder.js';
import { inFabricWork } from '../core/request/activities.js';
import { fabricsOf } from '../core/request/plan-work.js';
import { impactedNodes, type ImpactedNode } from '../core/request/scope.js';
import { errorsIn } from '../core/site/guarding.js';
import type { Topology } from '../core/site/topology.js';
import { clip, messageOf } from '../core/text.js';
import { siteTime } from '../drivers/clock.js';
import { refuseIfReset } from './current-run.js';
import { poll, type PollOptions, type WithDigest } from './poll.js';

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
  const { ref, at } = question;
  drivers.requireSiteFile();
  const { topology, impact: listed } = await findImpact(drivers, question);
  const impact = digestOf(listed) === question.known ? listed : ownImpact(await readInput(), listed, at);
  const targets = impact.flatMap(({ id, target }) => (target && topology.nodes.get(id)) || []);
  const fabrics = fabricsOf(topology, inFabricWork(question.activities, targets));
  const ids = impact.map(({ id }) => id);
  const { remedy } = question;
  const calledOff = remedy && question.mayBeCalledOff && (await findReasonToCallOff(drivers, remedy, at !== 'queue'));
  if (calledOff) return { kind: 'refused', reason: calledOff, callsOff: true };
  // A rule can excuse its remedies from the windows, and never from a freeze.
  const freezes = remedy && remedy.name !== HOLD ? drivers.calendar().freezes : [];
  const calendar = question.ignoresWindows ? calendarOf([], freezes) : calendarFor(drivers.calendar(), topology, ids);
  const closed = at === 'mutation' && objectionOfCalendar(question, calendar, siteTime());
  if (closed) return closed;
  const flashed = question.activities.includes('firmware') ? targets : [];
  const [objection] = await findObjections(guardsFor(drivers, ref), impact, flashed);
  if (objection) return { kind: 'refused', reason: objection };
  if (at === 'mutation' && ref.skipSafeguarding) {
    const seen = await askGuards(drivers.guards, ref.id, impact);
    const [error] = errorsIn(seen);
    if (error) throw new Error(error);
    const stranger = objectionOfStrangers(impact, seen);
    if (stranger) return stranger;
  }
  if (digestOf(impact) !== question.known) return { kind: 'changed', impact, fabrics };
  if (at === 'mutation') return { kind: 'ready', knownAlerts: [], fabrics };

  const lacking = await findLeftCheck(drivers, question.promised);
  if (lacking) return { kind: 'unready', unwell: [], problem: describeLackingCheck(lacking.name) };

  const [patient] = at === 'grant' && (remedy ?? question.selection.withRetired) ? targets : [];
  const misfit = patient && (await findObjectionToJoining(drivers, topology, patient, (await readInput()).work));
  if (misfit) return { kind: 'refused', reason: misfit };

  // Better to learn now than after a drain that RMS is away or a password is missing.
  const [health, held] = await Promise.all([
    readHealth(drivers, ref.id, impact),
    findHeldNodes(drivers.temporal, question.repairs ?? []),
    question.activities.length > 0 && checkUpdater(drivers.updater, targets),
  ]);
  const guards = guardsFor(drivers, ref).map(({ name }) => name);
  return judgeReadiness(
    question,
    { ...health, impact, fabrics, calendar, held, guards, rules: drivers.remediation?.rules },
    siteTime(),
  );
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
