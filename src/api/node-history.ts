import { z } from 'zod';
import { LIMITS } from '../core/limits.js';
import { momentsOf, type Moment } from '../core/record/node-history.js';
import { storyAfter, type OperationStory } from '../core/record/story.js';
import { parseOrRefuse } from '../core/refusal.js';
import { nameSchema } from '../core/request/values.js';
import type * as wire from '../gen/mnme/v1/maintenance.js';
import type { Store } from '../store/store.js';
import type { Backend } from './backend.js';
import { nodeIdOf } from './lists.js';

const requestSchema = z.object({ nodeId: nameSchema, limit: z.number().min(0).max(LIMITS.pageSize) });

export interface Visit {
  story: OperationStory;
  moments: Moment[];
}

/** Newest first. */
export async function readVisits(
  store: Store,
  nodeId: string,
  limit: number,
): Promise<{ visits: Visit[]; hasMore: boolean }> {
  const found = await store.list({ nodeIds: [nodeId] }, { limit: limit + 1 });
  const visits: Visit[] = [];
  for (const { id } of found.slice(0, limit).sort((a, b) => b.acceptedAt - a.acceptedAt)) {
    const events = await store.loadEvents(id);
    const story = storyAfter(undefined, events);
    if (story.subject === 'operation') visits.push({ story, moments: momentsOf(events, nodeId) });
  }
  return { visits, hasMore: found.length > limit };
}

export async function getNodeHistory(backend: Backend, request: wire.GetNodeHistoryRequest): Promise<wire.NodeHistory> {
  const { nodeId, limit } = parseOrRefuse(requestSchema, request);
  const { visits, hasMore } = await readVisits(backend.store, await nodeIdOf(backend, nodeId), limit || 20);
  return {
    hasMore,
    visits: visits.map(({ story: { id, record }, moments }) => ({
      ...{ maintenanceId: { value: id }, state: record.state, summary: record.summary },
      moments: moments.map(({ at, kind, text }) => ({ time: new Date(at), kind, text })),
    })),
  };
}
