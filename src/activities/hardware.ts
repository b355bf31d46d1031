import { Context } from '@temporalio/activity';
import { requireOpenCalendar } from '../app/calendar.js';
import { observeNodes, prepareChange, type ChangeContext } from '../app/changes.js';
import type { Drivers } from '../app/drivers.js';
import { createJobFollower, type JobFollower } from '../app/follow-jobs.js';
import { mayBeInUse } from '../app/marks.js';
import { detailsQuery, type ChangeDetails } from '../app/messages/operation.js';
import { askGuards, healthSources } from '../app/site-reads.js';
import { askedFor, snapshotsOf, followSteps, planSteps, sendToEach, type AskLeave } from '../app/steps.js';
import { bootsOf } from '../core/operation/boots.js';
import { clipDetail, type ChangeProgress, type OpenChange } from '../core/operation/change-outcome.js';
import type { Readings, Submitted } from '../core/operation/change.js';
import type { OperationRef } from '../core/operation/input.js';
import type { NodeStep, StepSnapshot } from '../core/operation/steps.js';
import type { Change } from '../core/request/activities.js';
import { findMachines } from '../core/site/aliases.js';
import { errorsIn } from '../core/site/guarding.js';
import type { Reading, Submission } from '../core/site/hardware.js';
import type { Topology } from '../core/site/topology.js';
import { messageOf } from '../core/text.js';
import { callEachOnce, callOnce, createWantedCheck, refuseIfReset } from './current-run.js';
import { tellEarly } from './early-answers.js';
import { stillAllowed } from './still-allowed.js';
import { poll, type PollOptions, type WithDigest } from './poll.js';

export interface ChangeSubject {
  ref: OperationRef;
  change: Change;
  fabrics: string[][];
  details?: ChangeDetails;
  /** Nothing has begun yet, so the calendar must be open. */
  needsOpenCalendar?: boolean;
  /** Hosts that have not shut down, whose power is to be cut. */
  hung?: string[];
}

interface Findings {
  /** A node that is left out is as it was. */
  findings: ChangeProgress[];
  problem?: string;
}

export interface HardwareActivities {
  /** `mayRestart`: the nodes that RMS flashes must be seen to boot afterwards. */
  readNodes(subject: ChangeSubject & { ids: string[]; mayRestart?: true }): Promise<Readings>;
  readSnapshots(subject: ChangeSubject & { steps: NodeStep[] }): Promise<StepSnapshot[]>;
  /** These two alone change hardware, and they are never retried. */
  submitChange(subject: ChangeSubject & { ids: string[] }): Promise<Submitted>;
  /** For nodes that are not all served by one call. With `callId`, answers that come early are passed on at once. */
  submitToEach(
    subject: ChangeSubject & { ids: string[]; steps: NodeStep[]; hasBegun: boolean; callId?: string },
  ): Promise<Submitted>;
  lookAtChange(
    subject: ChangeSubject & { watches: OpenChange[] },
    polling?: PollOptions,
  ): Promise<Findings & WithDigest>;
}

export function createHardwareActivities(drivers: Drivers): HardwareActivities {
  const { inventory, updater, keyring, temporal } = drivers;
  let lastTopology: Topology | undefined;

  async function detailsOf({ details }: ChangeSubject): Promise<ChangeDetails> {
    const { workflowId = '', runId } = Context.current().info.workflowExecution ?? {};
    return details ?? temporal.workflow.getHandle(workflowId, runId).query(detailsQuery);
  }

  async function prepare(subject: ChangeSubject): Promise<ChangeContext & ChangeDetails> {
    const known = await detailsOf(subject);
    // A broken edit of the inventory stops new work. It must not strand work that is under way.
    const topology = await inventory.topology().catch((error: unknown) => lastTopology ?? Promise.reject(error));
    lastTopology = topology;
    return { ...known, updater, keyring, topology, fabrics: subject.fabrics, hung: subject.hung };
  }

  function checkCalendar(
    { needsOpenCalendar, ids }: ChangeSubject & { ids: string[] },
    { topology, guarded }: ChangeContext & ChangeDetails,
  ): void {
    if (needsOpenCalendar) requireOpenCalendar(drivers, topology, [...ids, ...guarded.map(({ id }) => id)]);
  }

  /** Without its present boot, a tray would be taken for booted as soon as its power was on. */
  async function readBoots(
    { ref }: ChangeSubject,
    context: ChangeContext,
    ids: readonly string[],
  ): Promise<(id: string) => string | undefined> {
    const trays = [...findMachines(context.topology, ids, context.aliases).values()];
    const answers = trays.length > 0 ? await askGuards(healthSources(drivers).guards, ref.id, trays) : [];
    const [error] = errorsIn(answers);
    if (error) throw new Error(error);
    return (id) => bootsOf(id, answers);
  }

  return {
    async readNodes(subject) {
      const { ref, change, ids } = subject;
      refuseIfReset(ref);
      try {
        const context = await prepare(subject);
        const readings = await observeNodes(context, change, ids);
        const listed = findMachines(context.topology, ids, context.aliases);
        const plans = change === 'firmware' ? await planSteps(context, [...listed.values()], readings) : undefined;
        const isRestarted = (id: string): boolean =>
          change === 'power-on' ||
          ((subject.mayRestart ?? change === 'cold-reboot') && listed.get(id)?.kind === 'compute' && !plans?.has(id));
        const bootsOn = await readBoots(subject, context, ids.filter(isRestarted));
        return {
          nodes: [...readings].map(([id, reading]) => ({
            id,
            ...(reading.ok && { observed: { ...reading.value, detail: undefined } }),
            ...(!reading.ok &&
              (reading.rejected || reading.loginRefused) && {
                rejection: clipDetail(reading.error),
                loginRefused: reading.loginRefused,
              }),
            boots: bootsOn(id),
            by: askedFor(listed.get(id)) ?? (plans?.has(id) ? 'its updater' : undefined),
            plan: plans?.get(id),
          })),
        };
      } catch (error) {
        return { error: clipDetail(messageOf(error)) };
      }
    },

    async readSnapshots(subject) {
      const { ref, steps } = subject;
      refuseIfReset(ref);
      const unread = (error: unknown): Reading<string> => ({ ok: false, error: clipDetail(messageOf(error)) });
      try {
        const context = await prepare(subject);
        const booting = steps.filter(({ step }) => step.boots).map(({ id }) => id);
        const bootsOn = await readBoots(subject, context, booting);
        const snapshots = await snapshotsOf(context, steps);
        return steps.map(({ id }, at) => ({ id, snapshot: snapshots[at] ?? unread('unread'), boots: bootsOn(id) }));
      } catch (error) {
        return steps.map(({ id }) => ({ id, snapshot: unread(error) }));
      }
    },

    submitChange(subject) {
      const { ref, change, ids } = subject;
      refuseIfReset(ref);
      const prepareCall = async (): Promise<() => Promise<Submitted>> => {
        const context = await prepare(subject);
        const send = prepareChange(context, change, ids);
        // Here, and not a step earlier, so that no delay can come between the check and the call.
        if (await mayBeInUse(drivers, subject.ref, context.guarded)) return async () => 'in-use';
        checkCalendar(subject, context);
        return async () => listOf(await send());
      };
      return callOnce(temporal, prepareCall, (error) => noneSent(ids, error));
    },

    submitToEach(subject) {
      const { ref, change, ids, steps } = subject;
      refuseIfReset(ref);
      return callEachOnce(temporal, async (record) => {
        let context: ChangeContext & ChangeDetails;
        try {
          context = await prepare(subject);
          if (await mayBeInUse(drivers, subject.ref, context.guarded)) return 'in-use';
        } catch (error) {
          return noneSent(ids, error);
        }
        let { hasBegun } = subject;
        const check = stillAllowed(temporal, {
          isInUse: () => mayBeInUse(drivers, subject.ref, context.guarded),
          hasBegun: () => hasBegun,
          outlivesAbort: (step) => change === 'power-on' || step?.after !== undefined,
        });
        const leave: AskLeave = async (leaving, step) => {
          await check(step);
          if (!hasBegun) checkCalendar(subject, context);
          // A stopping worker sees what it has begun to its end, and leaves the rest to another.
          Context.current().cancellationSignal.throwIfAborted();
          hasBegun = true;
          await record(leaving.map((id) => ids.indexOf(id)));
        };
        const early = subject.callId ? tellEarly(temporal, subject.callId) : undefined;
        const onAnswer = (id: string, answer: Submission): void => early?.add(listOf(new Map([[id, answer]])));
        return listOf(await sendToEach(context, change, ids, steps, leave, onAnswer).finally(early?.stop));
      });
    },

    lookAtChange(subject, polling) {
      refuseIfReset(subject.ref);
      let details: ChangeDetails | undefined;
      // A single look is a local activity, of which Temporal cannot say whether it is still wanted.
      const followJobs = createJobFollower(subject.change, polling && createWantedCheck(temporal));
      const look = async (): Promise<Findings> => {
        try {
          details ??= await detailsOf(subject);
          const context = await prepare({ ...subject, details });
          return await lookAtAll(context, subject.watches, followJobs);
        } catch (error) {
          return noFindings(error);
        }
      };
      const isOver = ({ findings }: Findings): boolean =>
        findings.filter((finding) => 'outcome' in finding).length === subject.watches.length;
      return poll(polling, look, isOver);
    },
  };
}

/** An RMS that is away must not hide how the other nodes stand. */
async function lookAtAll(
  context: ChangeContext,
  all: readonly OpenChange[],
  followJobs: JobFollower,
): Promise<Findings> {
  const [stepped, plain] = [all.filter(({ trail }) => trail), all.filter(({ trail }) => !trail)];
  const [steps, rest] = await Promise.all([
    followSteps(context, stepped),
    followJobs(context, plain).then((findings): Findings => ({ findings }), noFindings),
  ]);
  return { ...rest, findings: [...rest.findings, ...steps] };
}

function listOf(sent: ReadonlyMap<string, Submission>): Exclude<Submitted, string> {
  return [...sent].map(([id, submission]) => ({
    id,
    ...submission,
    ...('error' in submission && { error: clipDetail(submission.error) }),
  }));
}

function noneSent(ids: readonly string[], error: unknown): Submitted {
  return ids.map((id) => ({ id, kind: 'not-started', error: clipDetail(messageOf(error)) }));
}

function noFindings(error: unknown): Findings {
  return { findings: [], problem: clipDetail(messageOf(error)) };
}
