// Telling a mesh of a management outage that is to come.
import { objectionToOutage } from '../../core/mesh/commands.js';
import { answersIn, describePoll } from '../../core/mesh/health.js';
import { messageOf } from '../../core/text.js';
import type { MeshClient } from './client.js';
import { healthOf } from './gate.js';
import { randomId } from './signing.js';

/** Lengthens the grace on every rank or on none. */
export async function announceOutage(client: MeshClient, forMs: number, reason: string): Promise<void> {
  const id = randomId();
  const objections = (await client.poll()).flatMap((poll) => {
    if (poll.kind !== 'answered') return describePoll(poll);
    const objection = objectionToOutage(poll.health, id, forMs);
    return objection ? `rank ${poll.rank}: ${objection}` : [];
  });
  if (objections.length > 0) throw new Error(`the grace is unchanged: ${objections.join('; ')}`);
  try {
    await client.commandAll(client.ranks, () => ({ action: 'expect-outage', id, reason, for_ms: forMs }));
  } catch (error) {
    // A rank that misses this drops the plan by itself, once it sees that its peers lack it.
    await client.commandAll(client.ranks, () => ({ action: 'call-off-outage', id })).catch(() => undefined);
    throw new Error(`the grace is unchanged: ${messageOf(error)}`, { cause: error });
  }
}

/** Returns whether an outage was planned. It throws if a rank does not answer, after telling those that do. */
export async function callOffPlannedOutage(client: MeshClient): Promise<boolean> {
  const polls = await client.poll();
  const ranks = answersIn(polls).flatMap(({ rank, health }) => (health.planned_outage ? [rank] : []));
  const idOn = (rank: number): string => healthOf(polls[rank])?.planned_outage?.id ?? '';
  await client.commandAll(ranks, (rank) => ({ action: 'call-off-outage', id: idOn(rank) }));
  const missing = polls.filter(({ kind }) => kind !== 'answered').map(describePoll);
  if (missing.length > 0)
    throw new Error(`only the ranks that answer have the usual grace again: ${missing.join('; ')}`);
  return ranks.length > 0;
}
