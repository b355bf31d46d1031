import type { Client } from '@temporalio/client';
import { conditionOf, type LatchName, type ModelState, type PollResult } from '../../core/mesh/health.js';
import { deadlineOf, runningLatches } from '../../core/mesh/rank.js';
import { conditionOfRecord, latchesOf, rankWorkflowId, RECORD_QUERY, type RankRecord } from '../../core/mesh/record.js';
import type { MeshClient } from './client.js';
import { readGate } from './operations.js';

const QUERY_TIMEOUT_MS = 2000;

export interface RankStatus {
  rank: number;
  address: string;
  /** Who says so: the rank itself, its workflow when the rank does not answer, or nobody. */
  source: 'agent' | 'workflow' | 'none';
  phase: string;
  /** The phase, or `management_degraded` or `peer_degraded` while a latch runs. */
  condition: string;
  model: ModelState;
  latches: { latch: LatchName; remainingMs: number; detail: string }[];
  heldBy: string[];
  /** Why it failed. */
  reason?: string;
  /** The failure, what the rank waits for, or why it did not answer. */
  detail?: string;
  workflowId: string;
}

export interface MeshStatus {
  mesh: string;
  graceMs: number;
  gateOpen: boolean;
  objections: string[];
  ranks: RankStatus[];
}

/** A live poll. Where a rank does not answer, its workflow's record stands in, if Temporal can be asked. */
export async function meshStatus(client: MeshClient, temporal?: () => Promise<Client>): Promise<MeshStatus> {
  const { id, addresses, timing } = client.mesh;
  const { open, objections, polls } = await readGate(client);
  const ranks = polls.map(async (poll): Promise<RankStatus> => {
    const workflowId = rankWorkflowId({ mesh: id, rank: poll.rank });
    const record = poll.kind === 'answered' || !temporal ? undefined : await queryRecord(temporal, workflowId);
    return { rank: poll.rank, address: addresses[poll.rank] ?? '', ...statusFrom(poll, record), workflowId };
  });
  return { mesh: id, graceMs: timing.graceMs, gateOpen: open, objections, ranks: await Promise.all(ranks) };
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
    const { phase, model, held, reason, error, waiting_for } = poll.health;
    const latches = poll.health.latches.map(({ remaining_ms, ...latch }) => ({ ...latch, remainingMs: remaining_ms }));
    const condition = conditionOf(
      phase,
      latches.map(({ latch }) => latch),
    );
    return { source: 'agent', phase, condition, model, latches, heldBy: held, reason, detail: error ?? waiting_for };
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
      remainingMs: Math.max(0, Math.round(deadlineOf(running, record.graceMs) - Date.now())),
    })),
    reason: record.report?.failure?.reason,
    ...unheard,
  };
}
