// Tells the ranks' workflows what has changed. Nothing waits for it: without Temporal the reports only queue up.
import { Client, Connection } from '@temporalio/client';
import { setTimeout as sleep } from 'node:timers/promises';
import { currentPlannedOutage } from '../../core/mesh/planned-outage.js';
import { runningLatches, type PlannedOutage, type RankState } from '../../core/mesh/rank-state.js';
import { RANK_WORKFLOW, rankWorkflowId, REPORTS_SIGNAL } from '../../core/mesh/record.js';
import { recoveryStatusOf } from '../../core/mesh/recovery.js';
import { GRACE_MS_MAX, REPORTS_MAX, type PeerReport, type RankReport, type Report } from '../../core/mesh/reports.js';
import { FIRST_TASK_QUEUE } from '../../core/names.js';
import { messageOf } from '../../core/text.js';
import { connectionOptions, type TemporalTarget } from '../../drivers/temporal.js';
import { randomId } from '../protocol/signing.js';
import { monotonicNow, type Rank } from './rank.js';

const CALL_TIMEOUT_MS = 3000;

type Content<N> = Omit<N, 'from' | 'run' | 'sequence' | 'at'>;

/** A planned outage reaches the workflows as a longer grace for the latch that began at `since`. */
function graceFrom(since: number, { graceMs, plannedOutage }: RankState): number {
  return Math.min(GRACE_MS_MAX, Math.max(graceMs, Math.ceil((plannedOutage?.until ?? since) - since)));
}

export class Reporter {
  private readonly run = randomId();
  private readonly options: ReturnType<typeof connectionOptions>;
  /** By the rank that they are about. */
  private readonly outbox = new Map<number, Report[]>();
  private sequence = 0;
  private reported = '';
  private witnessed = new Set<number>();
  private plannedOutage?: PlannedOutage;
  private client?: Client;
  private reachable = true;
  private sending?: Promise<void>;
  private closed = false;

  constructor(
    private readonly rank: Rank,
    private readonly target: TemporalTarget,
  ) {
    this.options = connectionOptions(target);
  }

  start(): void {
    this.rank.onChange(() => this.note(this.rank.state));
    this.note(this.rank.state);
  }

  /** Gives what is queued one last try. */
  async close(): Promise<void> {
    this.closed = true;
    await this.sending;
    await this.disconnect();
  }

  private note(state: RankState): void {
    const now = monotonicNow();
    const planned = currentPlannedOutage(state, now);
    this.noteOwnRank(state, now, planned);

    // A rank that has stopped polling has not heard from anyone again; it just has nothing more to say.
    const peers = state.phase === 'armed' ? Object.entries(state.view) : [];
    const silentPeers = new Set(state.silentPeers);
    for (const [peer, generation] of peers) {
      const silent = silentPeers.has(Number(peer));
      const isNews = silent !== this.witnessed.has(Number(peer)) || (silent && planned !== this.plannedOutage);
      if (isNews) this.post(Number(peer), { kind: 'witness', generation, silent, graceMs: graceFrom(now, state) });
    }
    this.witnessed = silentPeers;
    this.plannedOutage = planned;
  }

  private noteOwnRank(state: RankState, now: number, planned?: PlannedOutage): void {
    const { generation, phase, model, failure } = state;
    const running = runningLatches(state.latches);
    const status = recoveryStatusOf(state);
    const summary = JSON.stringify([generation, phase, model, running, status?.state, status?.failures, planned?.id]);
    if (summary === this.reported) return;
    this.reported = summary;

    const onWallClock = (time: number): number => Math.round(Date.now() - (now - time));
    const latches = running.map(([name, { since, detail }]) => [name, { since: onWallClock(since), detail }]);
    this.post(state.rank, {
      kind: 'report',
      generation,
      phase,
      model,
      failure,
      latches: Object.fromEntries(latches) as RankReport['latches'],
      graceMs: graceFrom(Math.min(now, ...running.map(([, { since }]) => since)), state),
      recovery: status && { state: status.state, detail: status.detail },
      plannedOutage: planned && { reason: planned.reason, until: onWallClock(planned.until) },
    });
  }

  private post(about: number, content: Content<RankReport> | Content<PeerReport>): void {
    const envelope = { from: this.rank.state.rank, run: this.run, sequence: ++this.sequence };
    // Each report states the whole of its subject, so when the queue is full the oldest can go.
    const queued = [...(this.outbox.get(about) ?? []), { ...content, ...envelope, at: Date.now() }];
    this.outbox.set(about, queued.slice(-REPORTS_MAX));
    this.sending ??= this.drain();
  }

  private async drain(): Promise<void> {
    const { log, config } = this.rank.parts;
    while (this.outbox.size > 0) {
      try {
        for (const [about, reports] of this.outbox) await this.send(about, reports);
        if (!this.reachable) log.info('Temporal has been told what happened in the meantime');
        this.reachable = true;
      } catch (error) {
        if (this.reachable) log.warn(`cannot report to Temporal, and will keep trying: ${messageOf(error)}`);
        this.reachable = false;
        // A connection that has lived through an outage may sit in TCP's back-off long after it.
        await this.disconnect();
        if (this.closed) break;
        await sleep(config.mesh.timing.roundMs);
      }
    }
    this.sending = undefined;
  }

  private async send(about: number, reports: Report[]): Promise<void> {
    const ref = { mesh: this.rank.parts.config.mesh.id, rank: about };
    const client = (this.client ??= this.connect());
    await client.withDeadline(Date.now() + CALL_TIMEOUT_MS, () =>
      client.workflow.signalWithStart(RANK_WORKFLOW, {
        workflowId: rankWorkflowId(ref),
        taskQueue: FIRST_TASK_QUEUE,
        args: [ref],
        staticSummary: `Rank ${about} of mesh ${ref.mesh}`,
        signal: REPORTS_SIGNAL,
        signalArgs: [reports],
      }),
    );
    const unsent = this.outbox.get(about)?.filter((report) => !reports.includes(report)) ?? [];
    if (unsent.length > 0) this.outbox.set(about, unsent);
    else this.outbox.delete(about);
  }

  private connect(): Client {
    const channelArgs = { 'grpc.use_local_subchannel_pool': 1, 'grpc.enable_http_proxy': 0 };
    const connection = Connection.lazy({ ...this.options, channelArgs, connectTimeout: CALL_TIMEOUT_MS });
    const identity = `${this.rank.parts.config.mesh.id} rank ${this.rank.parts.config.rank}`;
    return new Client({ connection, namespace: this.target.namespace, identity });
  }

  private async disconnect(): Promise<void> {
    const { client } = this;
    this.client = undefined;
    await client?.connection.close();
  }
}
