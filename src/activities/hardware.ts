import { Context } from '@temporalio/activity';
import { nodesOf, observeNodes, scrubberOf, sendChange, type Means } from '../app/changes.js';
import type { Drivers } from '../app/drivers.js';
import { briefQuery, type Brief } from '../app/messages.js';
import { askGuards } from '../app/site-reads.js';
import {
  judgeChange,
  needsReading,
  short,
  type Change,
  type Finding,
  type Observed,
  type Watch,
} from '../core/operation/watch.js';
import { bootsOf, unguarded } from '../core/site/guarding.js';
import type { Job, Reading, Submission } from '../core/site/hardware.js';
import type { Topology } from '../core/site/topology.js';
import { messageOf } from '../core/text.js';
import { poll, type Patience, type Seen } from './poll.js';
import { checkRun, type Ticket } from './ticket.js';

interface Subject {
  ticket: Ticket;
  change: Change;
  fabrics: string[][];
  brief?: Brief;
}

export type Submitted = 'in-use' | (Submission & { id: string })[];

interface Findings {
  /** A node that is left out is as it was. */
  findings: Finding[];
  problem?: string;
}

export interface HardwareActivities {
  /** A node that cannot be read has no `observed`: a repair must be able to flash one. */
  readNodes(
    subject: Subject & { ids: string[] },
  ): Promise<{ nodes: { id: string; observed?: Observed; rejection?: string; boots?: string }[] } | { error: string }>;
  /** The one activity that changes hardware, and the one that is never retried. */
  submitChange(subject: Subject & { ids: string[] }): Promise<Submitted>;
  lookAtChange(subject: Subject & { watches: Watch[] }, patience?: Patience): Promise<Findings & Seen>;
}

export function createHardwareActivities(drivers: Drivers): HardwareActivities {
  const { inventory, guards, updater, keyring, temporal } = drivers;
  let lastTopology: Topology | undefined;

  async function prepare({ brief, fabrics }: Subject): Promise<Means & Brief> {
    const { workflowId = '', runId } = Context.current().info.workflowExecution ?? {};
    const known = brief ?? (await temporal.workflow.getHandle(workflowId, runId).query(briefQuery));
    // A broken edit of the inventory stops new work. It must not strand work that is under way.
    const topology = await inventory.topology().catch((error: unknown) => lastTopology ?? Promise.reject(error));
    lastTopology = topology;
    return { ...known, updater, keyring, topology, fabrics };
  }

  async function lookAt(subject: Subject, watches: readonly Watch[], means: Means): Promise<Findings> {
    const polled = watches.filter(({ stage }) => stage === 'job' || stage === 'blocked');
    const jobs =
      polled.length > 0
        ? await updater.jobs([...new Set(polled.flatMap(({ jobId }) => jobId ?? []))])
        : new Map<string, Job>();
    const jobOf = ({ jobId }: Watch): Job | undefined => jobs.get(jobId ?? '');
    const ids = watches.filter((watch) => needsReading(watch, jobOf(watch))).map(({ id }) => id);
    const readings = await observeNodes(means, subject.change, ids).catch(
      (error: unknown) =>
        new Map(ids.map((id): [string, Reading<Observed>] => [id, { ok: false, error: messageOf(error) }])),
    );

    const scrub = scrubberOf(means);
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
      checkRun(ticket);
      try {
        const means = await prepare(subject);
        const readings = await observeNodes(means, change, ids);
        const answers = change === 'power-on' ? await askGuards(guards, ticket.id, nodesOf(means, ids)) : [];
        return {
          nodes: [...readings].map(([id, reading]) => ({
            id,
            observed: reading.ok ? { ...reading.value, detail: undefined } : undefined,
            rejection: !reading.ok && reading.rejected ? short(reading.error) : undefined,
            boots: bootsOf(id, answers),
          })),
        };
      } catch (error) {
        return { error: short(messageOf(error)) };
      }
    },

    async submitChange(subject) {
      const { ticket, change, ids } = subject;
      checkRun(ticket);
      let send: () => Promise<Map<string, Submission>>;
      try {
        const means = await prepare(subject);
        send = sendChange(means, change, ids);
        // Here, and not a step earlier, so that no delay can come between the check and the call.
        const { guarded } = means;
        if (guarded.length > 0 && unguarded(guarded, await askGuards(guards, ticket.id, guarded)).length > 0)
          return 'in-use';
        Context.current().cancellationSignal.throwIfAborted();
      } catch (error) {
        return ids.map((id) => ({ id, kind: 'not-started', error: short(messageOf(error)) }));
      }
      return [...(await send())].map(([id, submission]) => ({
        id,
        ...submission,
        ...('error' in submission && { error: short(submission.error) }),
      }));
    },

    lookAtChange(subject, patience) {
      checkRun(subject.ticket);
      let means: Means | undefined;
      const look = async (): Promise<Findings> => {
        try {
          means ??= await prepare(subject);
          return await lookAt(subject, subject.watches, means);
        } catch (error) {
          return { findings: [], problem: short(messageOf(error)) };
        }
      };
      const isOver = ({ findings }: Findings): boolean =>
        findings.filter((finding) => 'outcome' in finding).length === subject.watches.length;
      return poll(patience, look, isOver);
    },
  };
}
