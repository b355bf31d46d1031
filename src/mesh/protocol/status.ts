import type { Client } from '@temporalio/client';
import {
  conditionOf,
  type LatchName,
  type ModelState,
  type PollResult,
  type RecoveryState,
} from '../../core/mesh/health.js';
import { meshProblems } from '../../core/mesh/problems.js';
import { deadlineOf, runningLatches } from '../../core/mesh/rank-state.js';
import { conditionOfRecord, latchesOf, rankWorkflowId, RECORD_QUERY, type RankRecord } from '../../core/mesh/record.js';
import type { MeshClient } from './client.js';
import { readGate } from './gate.js';

const QUERY_TIMEOUT_MS = 2000;

export interface RankStatus {
  rank: number;
  address: string;
  /** Who says so: the rank itself, its workflow when the rank does not answer, or nobody. */
  source: 'agent' | 'workflow' | 'none';
  phase: string;
  /** The phase, `management_degraded` or `peer_degraded` while a latch runs, `recovering` or `needs_person`. */
  condition: string;
  model: ModelState;
  latches: { latch: LatchName; remainingMs: number; detail: string }[];
  heldBy: string[];
  /** Why it failed. */
  reason?: string;
  /** The failure, what the rank waits for, or why it did not answer. */
  detail?: string;
  /** Given for a rank that has `auto_recover`. */
  recovery?: { state: RecoveryState; detail: string };
  plannedOutage?: { reason: string; remainingMs: number };
  workflowId: string;
}

export interface MeshStatus {
  mesh: string;
  graceMs: number;
  gateOpen: boolean;
  objections: string[];
  /** All that is amiss. It is empty for a mesh that is whole, and for one that is held for maintenance. */
  problems: string[];
  /** Why automatic recovery has stopped, if it has. */
  needsPerson?: string;
  ranks: RankStatus[];
}

/** A live poll. Where a rank does not answer, its workflow's record stands in, if Temporal can be asked. */
export async function meshStatus(client: MeshClient, temporal?: () => Promise<Client>): Promise<MeshStatus> {
  const { id, addresses, timing } = client.mesh;
  const { open, objections, polls } = await readGate(client);
  const rows = polls.map(async (poll): Promise<RankStatus> => {
    const workflowId = rankWorkflowId({ mesh: id, rank: poll.rank });
    const record = poll.kind === 'answered' || !temporal ? undefined : await queryRecord(temporal, workflowId);
    return { rank: poll.rank, address: addresses[poll.rank] ?? '', ...statusFrom(poll, record), workflowId };
  });
  const ranks = await Promise.all(rows);
  const problems = meshProblems(polls, objections);
  const needsPerson = ranks.find(({ recovery }) => recovery?.state === 'needs_person')?.recovery?.detail;
  return { mesh: id, graceMs: timing.graceMs, gateOpen: open, objections, problems, needsPerson, ranks };
}

async function queryRecord(temporal: () => Promise<Client>, workflowId: string): Promise<RankRecord | undefined> {
  try {
    const client = await temporal();
    const query = (): Promise<RankRecord> => client.workflow.getHandle(workflowId).query<RankRecord>(RECORD_QUERY);
    return await client.withDeadline(Date.now() + QUERY_TIMEOUT_MS, query);
  } catch {
    // Status is wanted most when things are down, so it makes do with the poll.
    return undefined;
  }
}

function statusFrom(poll: PollResult, record?: RankRecord): Omit<RankStatus, 'rank' | 'address' | 'workflowId'> {
  if (poll.kind === 'answered') {
    const { phase, model, held, reason, error, waiting_for, recovery, planned_outage: planned } = poll.health;
    const latches = poll.health.latches.map(({ remaining_ms, ...latch }) => ({ ...latch, remainingMs: remaining_ms }));
    const condition = conditionOf(
      phase,
      latches.map(({ latch }) => latch),
      recovery?.state,
    );
    return {
      source: 'agent',
      phase,
      condition,
      model,
      latches,
      heldBy: held,
      reason,
      detail: error ?? waiting_for,
      recovery: recovery && { state: recovery.state, detail: recovery.detail },
      plannedOutage: planned && { reason: planned.reason, remainingMs: planned.remaining_ms },
    };
  }

  const unheard = { model: 'unknown' as const, heldBy: [], detail: `${poll.kind}: ${poll.error}` };
  if (!record) return { source: 'none', phase: 'unknown', condition: 'unknown', latches: [], ...unheard };
  return {
    source: 'workflow',
    phase: record.report?.phase ?? 'unknown',
    condition: conditionOfRecord(record),
    latches: runningLatches(latchesOf(record)).map(([latch, running]) => ({
      latch,
      detail: running.detail,
      remainingMs: Math.max(0, Math.round(deadlineOf(running, record) - Date.now())),
    })),
    reason: record.report?.failure?.reason,
    recovery: record.report?.recovery,
    ...unheard,
  };
}
