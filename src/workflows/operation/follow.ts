// What becomes of a change once RMS has been called.
import { resultOf, type NodeRecord } from '../../core/operation/record.js';
import {
  activityOf,
  giveUpOn,
  type Change,
  type Finding,
  type Observed,
  type Watch,
} from '../../core/operation/watch.js';
import type { Submission } from '../../core/site/hardware.js';
import { count } from '../../core/text.js';
import { observe } from './steps.js';
import { putBack, settle, type Task } from './task.js';

/** Settles the nodes whose fate RMS's answer tells, and returns the rest. */
export function watchesOf(
  task: Task,
  before: Map<string, Observed | undefined>,
  submitted: (Submission & { id: string })[],
): Map<NodeRecord, Watch> {
  const { op, change, todo } = task;
  const nodes = new Map([...todo.keys()].map((node) => [node.id, node]));
  const watches = new Map<NodeRecord, Watch>();
  for (const submission of submitted) {
    const { id, kind } = submission;
    const node = nodes.get(id);
    if (!node) continue;
    const observed = before.get(id);
    const watch = (stage: Watch['stage'], jobId?: string): void => {
      todo.delete(node);
      const differed = observed?.matches === 'no' || activityOf(change) === 'power';
      watches.set(node, {
        id,
        kind: node.kind,
        stage,
        jobId,
        differed,
        before: change === 'nvos' ? observed?.version : undefined,
      });
    };
    op.record.touched ||= kind === 'started' || kind === 'done' || kind === 'failed' || kind === 'unknown';

    if (kind === 'started') {
      watch('job', submission.jobId);
      Object.assign(resultOf(node, activityOf(change)) ?? {}, { jobId: submission.jobId });
    } else if (kind === 'done') watch('verify');
    else if (kind === 'unknown') watch('lost');
    else if (kind === 'busy' && submission.jobId) watch('blocked', submission.jobId);
    else if (kind === 'refused' || kind === 'failed')
      settle(task, node, { outcome: 'failed', detail: submission.error });
    else putBack(task, node, submission.error);
  }
  return watches;
}

/** Sees every job to its end, and reads the result back. Only a forced release stops this. */
export async function follow(task: Task, watches: Map<NodeRecord, Watch>): Promise<void> {
  if (watches.size === 0) return;
  const { op, change } = task;
  const { jobTimeoutMs, verifyTimeoutMs, unknownTimeoutMs, rmsPollMs } = op.timings;
  const allowed = { job: jobTimeoutMs, blocked: jobTimeoutMs, verify: verifyTimeoutMs, lost: unknownTimeoutMs };
  const deadlines = new Map([...watches].map(([node, { stage }]) => [node, Date.now() + allowed[stage]]));

  const sights = observe('lookAtChange', {
    summary: `Follow ${activityOf(change)} on ${count(watches.size, 'node')}, and read it back`,
    input: () => ({
      ticket: op.ticket,
      change,
      watches: [...watches.values()],
      fabrics: op.fabrics,
      brief: { work: op.input.work, guarded: [] },
    }),
    pollMs: Math.min(rmsPollMs, [...watches.values()].some(({ stage }) => stage === 'lost') ? 30_000 : Infinity),
    deadline: () => Math.min(...deadlines.values()),
    interrupted: () => op.isForced,
  });
  for await (const { findings, problem } of sights) {
    const byId = new Map(findings.map((finding) => [finding.id, finding]));
    for (const [node, watch] of watches) {
      let finding: Finding = byId.get(node.id) ?? { id: node.id, stage: watch.stage };
      if ('stage' in finding && finding.stage !== watch.stage) {
        watch.stage = finding.stage;
        deadlines.set(node, Date.now() + allowed[finding.stage]);
      }
      if ('stage' in finding && Date.now() >= (deadlines.get(node) ?? 0)) {
        if (watch.stage === 'job' || watch.stage === 'blocked') op.record.unsettledUntil = Date.now() + jobTimeoutMs;
        finding = giveUpOn(watch, finding);
      }
      node.note = 'stage' in finding ? finding.detail : undefined;
      if ('stage' in finding) continue;
      watches.delete(node);
      deadlines.delete(node);
      const { outcome, detail, after } = finding;
      if (outcome === 'again') putBack(task, node, detail);
      else settle(task, node, { outcome, detail, after });
    }
    if (watches.size === 0) return;
    op.say(describeWatches(change, [...watches.values()], Math.max(...deadlines.values()), problem));
  }
  for (const node of watches.keys())
    settle(task, node, { outcome: 'unknown', detail: 'it was released by force before its job ended' });
}

function describeWatches(
  change: Change,
  watches: readonly Watch[],
  deadline: number,
  problem: string | undefined,
): string {
  const stages: Record<Watch['stage'], string> = {
    job: 'RMS to finish',
    blocked: "someone else's job to leave",
    verify: 'the read-back of',
    lost: "proof, as RMS's answer was lost, from",
  };
  const waits = Object.entries(stages).flatMap(([stage, what]) => {
    const nodes = watches.filter((watch) => watch.stage === stage);
    return nodes.length > 0 ? [`${what} ${count(nodes.length, 'node')}`] : [];
  });
  const trouble = problem ? ` (${problem})` : '';
  return `${activityOf(change)}: waiting for ${waits.join(' and ')}${trouble}, until ${new Date(deadline).toISOString()} at most`;
}
