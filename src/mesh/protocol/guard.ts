import { describePoll, nameRanks, type PollResult, type RankHealth } from '../../core/mesh/health.js';
import { UNKNOWN_HEALTH, type Alert } from '../../core/site/health.js';
import type { NodeRef } from '../../core/site/node.js';
import { hasOwner, isOwner } from '../../core/site/owners.js';
import type { Guard, GuardReport } from '../../drivers/guards/guard.js';
import type { MeshClient } from './client.js';
import { healthOf, readGate, type GateReading } from './gate.js';
import { releaseMarks } from './recover.js';
import type { SiteMesh } from './site-mesh.js';
import { askModelToStop } from './start-stop.js';

/** How long one call to `release` waits for the gate. The call is repeated until it opens. */
const COMEBACK_MS = 20_000;

export function createMeshGuard(mesh: SiteMesh): Guard {
  /** A request that concerns no rank neither reads the mesh's files nor depends on its agents. */
  const withRanks = async <T>(
    nodes: readonly NodeRef[],
    work: (client: MeshClient, ranks: number[]) => Promise<T>,
  ): Promise<T | undefined> => {
    const ranks = mesh.nodes.flatMap((member, rank) => (nodes.some(({ id }) => id === member) ? [rank] : []));
    return ranks.length > 0 ? work(mesh.open(), ranks) : undefined;
  };

  return {
    name: `mesh of ${mesh.nodes[0]}`,
    marksWithoutDraining: false,

    guard: (operation, nodes, checkWanted) =>
      withRanks(nodes, async (client, ranks) => {
        await checkWanted?.();
        await client.commandAll(ranks, () => ({ action: 'mark', operation: toMark(operation) }));
      }),

    async status(operation, nodes) {
      const reports = await withRanks(nodes, async (client, ranks) => {
        const gate = await readGate(client);
        return ranks.map((rank) => {
          const health = healthOf(gate.polls[rank]);
          const operations = health && marksOn(health);
          return { id: mesh.nodes[rank] ?? '', ...reportOn(rank, operation, gate), operations };
        });
      });
      return reports ?? [];
    },

    evict: (operation, nodes, checkWanted) =>
      withRanks(nodes, async (client, ranks) => {
        const polls = await client.poll(ranks);
        await checkWanted?.();
        // Without this operation's mark, a late call would stop a model that was started after its release.
        if (polls.some((poll) => hasMarkOf(operation, healthOf(poll)?.held))) await askModelToStop(client);
        else if (polls.some((poll) => !healthOf(poll))) throw new Error(polls.map(describePoll).join('; '));
      }),

    release: (operation, nodes, checkWanted) =>
      withRanks(nodes, async (client, ranks) => {
        const found = (await client.poll(ranks)).flatMap((poll) => marksOn(healthOf(poll)));
        for (const written of new Set([operation, ...found.filter((one) => isOwner(one, operation))])) {
          await checkWanted?.();
          await releaseMarks(client, ranks, toMark(written), COMEBACK_MS);
        }
      }),
  };
}

/** An agent's mark has a colon before the namespace. */
function toMark(owner: string): string {
  return owner.replace('@', ':');
}

function toOwner(mark: string): string {
  return mark.replace(':', '@');
}

function marksOn(health: RankHealth | undefined): string[] {
  return health ? [...health.held, ...health.releasing].map(toOwner) : [];
}

function hasMarkOf(owner: string, marks: readonly string[] = []): boolean {
  return hasOwner(marks.map(toOwner), owner);
}

function reportOn(rank: number, operation: string, { polls, objections }: GateReading): Omit<GuardReport, 'id'> {
  const health = healthOf(polls[rank]);
  if (!health) {
    // The mark is on the rank's disk, so until the rank answers it must be taken to be there.
    const blocker = polls.filter((poll) => poll.rank === rank).map(describePoll)[0];
    return { state: 'serving', marked: true, blocker, alerts: [UNKNOWN_HEALTH] };
  }
  const alerts = alertsOf(health);
  if (hasMarkOf(operation, health.releasing)) {
    return { state: 'serving', marked: true, blocker: objections[0] && `the gate: ${objections[0]}`, alerts };
  }
  const user = userOf(polls);
  if (!hasMarkOf(operation, health.held)) return { state: 'serving', marked: false, blocker: user, alerts };

  // Ranks disarm only once the model is gone from all of them, so one that reboots later does not unguard the rest.
  const atRest = ({ phase }: RankHealth): boolean => phase === 'disarmed' || phase === 'failed';
  const restless = polls.find((poll) => poll.kind === 'answered' && !atRest(poll.health));
  const blocker = user ?? (restless && `the mesh has yet to disarm: ${describePoll(restless)}`);
  return { state: blocker ? 'draining' : 'guarded', marked: true, blocker, alerts };
}

function userOf(polls: readonly PollResult[]): string | undefined {
  const busy = polls.filter((poll) => poll.kind === 'answered' && poll.health.model !== 'stopped');
  if (busy.length === 0) return undefined;
  return `the model on ${nameRanks(busy.map(({ rank }) => rank))}`;
}

/** Under a mark a failure is no news: the release starts the rank anew, and finds out then whether it can. */
function alertsOf(health: RankHealth): Alert[] {
  if (health.reason && health.held.length === 0) return [{ id: 'MeshFailed', classifications: ['Mesh'] }];
  const degraded = health.latches.length > 0 || health.model === 'unknown';
  return degraded ? [{ id: 'MeshDegraded', classifications: ['Mesh'] }] : [];
}
