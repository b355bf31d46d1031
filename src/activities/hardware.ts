import { Context } from '@temporalio/activity';
import { requireOpenCalendar } from '../app/calendar.js';
import { observeNodes, prepareChange, scrubberOf, type ChangeContext } from '../app/changes.js';
import type { Drivers } from '../app/drivers.js';
import { findMissingGuard, guardsFor } from '../app/marks.js';
import { briefQuery, type ChangeDetails } from '../app/messages.js';
import { askGuards } from '../app/site-reads.js';
import {
  clipDetail,
  judgeChange,
  needsReading,
  type Change,
  type ChangeProgress,
  type Observed,
  type OpenChange,
} from '../core/operation/change-outcome.js';
import type { Readings, Submitted } from '../core/operation/change.js';
import type { OperationRef } from '../core/operation/input.js';
import { findMachines } from '../core/site/aliases.js';
import { bootsOf, errorsIn, unguarded } from '../core/site/guarding.js';
import type { Job, Reading } from '../core/site/hardware.js';
import type { Topology } from '../core/site/topology.js';
import { messageOf } from '../core/text.js';
import { callOnce, refuseIfReset } from './current-run.js';
import { poll, type PollOptions, type WithDigest } from './poll.js';

export interface ChangeSubject {
  ticket: OperationRef;
  change: Change;
  fabrics: string[][];
  brief?: ChangeDetails;
  /** Nothing has begun yet, so the calendar must be open. */
  needsOpenCalendar?: boolean;
}

interface Findings {
  /** A node that is left out is as it was. */
  findings: ChangeProgress[];
  problem?: string;
}

export interface HardwareActivities {
  readNodes(subject: ChangeSubject & { ids: string[] }): Promise<Readings>;
  /** The one activity that changes hardware, and the one that is never retried. */
  submitChange(subject: ChangeSubject & { ids: string[] }): Promise<Submitted>;
  lookAtChange(
    subject: ChangeSubject & { watches: OpenChange[] },
    polling?: PollOptions,
  ): Promise<Findings & WithDigest>;
}

export function createHardwareActivities(drivers: Drivers): HardwareActivities {
  const { inventory, guards, updater, keyring, temporal } = drivers;
  let lastTopology: Topology | undefined;

  async function detailsOf({ brief }: ChangeSubject): Promise<ChangeDetails> {
    const { workflowId = '', runId } = Context.current().info.workflowExecution ?? {};
    return brief ?? temporal.workflow.getHandle(workflowId, runId).query(briefQuery);
  }

  async function prepare(subject: ChangeSubject): Promise<ChangeContext & ChangeDetails> {
    const known = await detailsOf(subject);
    // A broken edit of the inventory stops new work. It must not strand work that is under way.
    const topology = await inventory.topology().catch((error: unknown) => lastTopology ?? Promise.reject(error));
    lastTopology = topology;
    return { ...known, updater, keyring, topology, fabrics: subject.fabrics };
  }

  async function lookAt(
    subject: ChangeSubject,
    watches: readonly OpenChange[],
    context: ChangeContext,
  ): Promise<Findings> {
    const polled = watches.filter(({ stage }) => stage === 'job' || stage === 'blocked');
    const jobs =
      polled.length > 0
        ? await updater.jobs([...new Set(polled.flatMap(({ jobId }) => jobId ?? []))])
        : new Map<string, Job>();
    const jobOf = ({ jobId }: OpenChange): Job | undefined => jobs.get(jobId ?? '');
    const ids = watches.filter((watch) => needsReading(watch, jobOf(watch))).map(({ id }) => id);
    const readings = await observeNodes(context, subject.change, ids).catch(
      (error: unknown) =>
        new Map(ids.map((id): [string, Reading<Observed>] => [id, { ok: false, error: messageOf(error) }])),
    );

    const scrub = scrubberOf(context);
    const findings = watches.flatMap((watch) => {
      const job = jobOf(watch);
      const finding = judgeChange(
        subject.change,
        watch,
        job?.state === 'failed' ? { ...job, error: scrub(job.error) } : job,
        readings.get(watch.id),
      );
      return 'stage' in finding && finding.stage === watch.stage && !finding.detail ? [] : [finding];
    });
    return { findings };
  }

  return {
    async readNodes(subject) {
      const { ticket, change, ids } = subject;
      refuseIfReset(ticket);
      try {
        const context = await prepare(subject);
        const readings = await observeNodes(context, change, ids);
        const trays = change === 'power-on' ? [...findMachines(context.topology, ids, context.aliases).values()] : [];
        const answers = trays.length > 0 ? await askGuards(guardsFor(drivers, ticket), ticket.id, trays) : [];
        // Without its present boot, a tray would be taken for booted as soon as its power was on.
        const [error] = errorsIn(answers);
        if (error) return { error: clipDetail(error) };
        return {
          nodes: [...readings].map(([id, reading]) => ({
            id,
            ...(reading.ok && { observed: { ...reading.value, detail: undefined } }),
            ...(!reading.ok &&
              (reading.rejected || reading.loginRefused) && {
                rejection: clipDetail(reading.error),
                loginRefused: reading.loginRefused,
              }),
            boots: bootsOf(id, answers),
          })),
        };
      } catch (error) {
        return { error: clipDetail(messageOf(error)) };
      }
    },

    submitChange(subject) {
      const { ticket, change, ids } = subject;
      refuseIfReset(ticket);
      const prepareCall = async (): Promise<() => Promise<Submitted>> => {
        const context = await prepare(subject);
        const send = prepareChange(context, change, ids);
        // Here, and not a step earlier, so that no delay can come between the check and the call.
        const { guarded } = context;
        const isInUse =
          guarded.length > 0 &&
          (findMissingGuard(drivers, ticket) ||
            unguarded(guarded, await askGuards(guards, ticket.id, guarded)).length > 0);
        if (isInUse) return async () => 'in-use';
        if (subject.needsOpenCalendar)
          requireOpenCalendar(drivers, context.topology, [...ids, ...guarded.map(({ id }) => id)]);
        return async () =>
          [...(await send())].map(([id, submission]) => ({
            id,
            ...submission,
            ...('error' in submission && { error: clipDetail(submission.error) }),
          }));
      };
      return callOnce(temporal, prepareCall, (error) =>
        ids.map((id) => ({ id, kind: 'not-started', error: clipDetail(messageOf(error)) })),
      );
    },

    lookAtChange(subject, polling) {
      refuseIfReset(subject.ticket);
      let details: ChangeDetails | undefined;
      const look = async (): Promise<Findings> => {
        try {
          details ??= await detailsOf(subject);
          const context = await prepare({ ...subject, brief: details });
          return await lookAt(subject, subject.watches, context);
        } catch (error) {
          return { findings: [], problem: clipDetail(messageOf(error)) };
        }
      };
      const isOver = ({ findings }: Findings): boolean =>
        findings.filter((finding) => 'outcome' in finding).length === subject.watches.length;
      return poll(polling, look, isOver);
    },
  };
}
