import { Context } from '@temporalio/activity';
import { nodesOf, observeNodes, prepareChange, scrubberOf, type ChangeContext } from '../app/changes.js';
import type { Drivers } from '../app/drivers.js';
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
import { bootsOf, unguarded } from '../core/site/guarding.js';
import type { Job, Reading, Submission } from '../core/site/hardware.js';
import type { Topology } from '../core/site/topology.js';
import { messageOf } from '../core/text.js';
import { refuseIfReset, type OperationRef } from './current-run.js';
import { poll, type PollOptions, type WithDigest } from './poll.js';

export interface ChangeSubject {
  ticket: OperationRef;
  change: Change;
  fabrics: string[][];
  brief?: ChangeDetails;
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

  async function prepare({ brief, fabrics }: ChangeSubject): Promise<ChangeContext & ChangeDetails> {
    const { workflowId = '', runId } = Context.current().info.workflowExecution ?? {};
    const known = brief ?? (await temporal.workflow.getHandle(workflowId, runId).query(briefQuery));
    // A broken edit of the inventory stops new work. It must not strand work that is under way.
    const topology = await inventory.topology().catch((error: unknown) => lastTopology ?? Promise.reject(error));
    lastTopology = topology;
    return { ...known, updater, keyring, topology, fabrics };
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
        const answers = change === 'power-on' ? await askGuards(guards, ticket.id, nodesOf(context, ids)) : [];
        return {
          nodes: [...readings].map(([id, reading]) => ({
            id,
            observed: reading.ok ? { ...reading.value, detail: undefined } : undefined,
            rejection: !reading.ok && reading.rejected ? clipDetail(reading.error) : undefined,
            boots: bootsOf(id, answers),
          })),
        };
      } catch (error) {
        return { error: clipDetail(messageOf(error)) };
      }
    },

    async submitChange(subject) {
      const { ticket, change, ids } = subject;
      refuseIfReset(ticket);
      let send: () => Promise<Map<string, Submission>>;
      try {
        const context = await prepare(subject);
        send = prepareChange(context, change, ids);
        // Here, and not a step earlier, so that no delay can come between the check and the call.
        const { guarded } = context;
        if (guarded.length > 0 && unguarded(guarded, await askGuards(guards, ticket.id, guarded)).length > 0)
          return 'in-use';
        Context.current().cancellationSignal.throwIfAborted();
      } catch (error) {
        return ids.map((id) => ({ id, kind: 'not-started', error: clipDetail(messageOf(error)) }));
      }
      return [...(await send())].map(([id, submission]) => ({
        id,
        ...submission,
        ...('error' in submission && { error: clipDetail(submission.error) }),
      }));
    },

    lookAtChange(subject, polling) {
      refuseIfReset(subject.ticket);
      let context: ChangeContext | undefined;
      const look = async (): Promise<Findings> => {
        try {
          context ??= await prepare(subject);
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
