import type { Note } from '../../../core/site/guarding.js';
import type { NodeRef } from '../../../core/site/node.js';
import { clip } from '../../../core/text.js';
import type { CheckWanted, Guard } from '../guard.js';
import { addTo, certainNodes, matchTrays, possibleNodes, traysAmong, type Match, type ReadSite } from '../names.js';
import { reportOn } from '../reports.js';
import { stepToBook, stepToUnbook } from './booking.js';
import { concernsOf } from './concerns.js';
import { convergeNodes, convergeReservations, type Call } from './converge.js';
import { stepToGuard, stepToRelease } from './drain.js';
import { evictJobs, forgetWarnings, jobsOn } from './evict.js';
import type { Reservation, SlurmNode } from './parse.js';
import { reportOf } from './report.js';
import { keepAwake, letSleep } from './sleep.js';
import { connectSlurm, type SlurmOptions } from './slurm.js';
import type { Warn } from './warning.js';

export interface SlurmGuardOptions extends SlurmOptions {
  warn?: Warn;
  readSite?: ReadSite;
}

/** Books or drains trays, waits for their jobs, and evicts by requeueing. */
export function createSlurmGuard({ warn, readSite, ...options }: SlurmGuardOptions): Required<Guard> {
  const slurm = connectSlurm(options);

  async function find(refs: readonly NodeRef[]): Promise<Match<SlurmNode>[]> {
    const trays = traysAmong(refs);
    return trays.length === 0 ? [] : matchTrays(trays, await slurm.nodes(), readSite);
  }

  function callFor(operationId: string, checkWanted?: CheckWanted): Call {
    if (!/^[\w.-]+$/.test(operationId)) throw new Error(`"${operationId}" cannot stand in a Slurm drain reason`);
    return { slurm, operationId, checkWanted };
  }

  return {
    name: 'slurm',
    marksWithoutDraining: false,
    showsBookings: true,

    async guard(operationId, refs, checkWanted) {
      if (traysAmong(refs).length === 0) return;
      const call = callFor(operationId, checkWanted);
      const readNodes = async (): Promise<SlurmNode[]> => certainNodes(await find(refs));
      await convergeNodes(call, readNodes, stepToGuard);
      await keepAwake(call, readNodes);
    },

    async status(operationId, refs) {
      // The nodes first: jobs listed before the drain was seen would prove nothing.
      const matches = await find(refs);
      if (matches.length === 0) return [];
      const [jobs, listed] = await Promise.all([slurm.jobs().then(byNode), slurm.reservations()]);
      // Slurm lists a reservation for a while after it has lapsed.
      const reservations = byNode(listed.filter(({ end }) => end > Date.now()));
      return matches.map((match) =>
        reportOn(match, (node) =>
          reportOf(operationId, node, jobs.get(node.name) ?? [], reservations.get(node.name) ?? []),
        ),
      );
    },

    evict: async (operationId, refs, checkWanted) =>
      evictJobs(callFor(operationId, checkWanted), certainNodes(await find(refs)), warn),

    async release(operationId, refs, checkWanted) {
      const call = callFor(operationId, checkWanted);
      let nodes: SlurmNode[] = [];
      const readNodes = async (): Promise<SlurmNode[]> => (nodes = possibleNodes(await find(refs)));
      try {
        await convergeNodes(call, readNodes, stepToRelease);
      } finally {
        // One node that will not resume must not keep the others booked.
        const names = new Set(nodes.map(({ name }) => name));
        if (names.size > 0) await convergeReservations(call, (all) => stepToUnbook(all, operationId, names));
      }
      await letSleep(call, nodes, readNodes);
      if (warn && nodes.length > 0) await forgetWarnings(call, jobsOn(nodes, await slurm.jobs()));
    },

    async book(operationId, refs, from, checkWanted) {
      const matches = await find(refs);
      if (matches.length === 0) return [];
      const booking = { operationId, from, nodes: certainNodes(matches).map(({ name }) => name) };
      const call = callFor(operationId, checkWanted);
      const { taken } = await convergeReservations(call, (all) => stepToBook(all, booking, Date.now()));
      return matches.flatMap((match) => whyNotBooked(match, taken));
    },

    async concerns(refs) {
      const [config, partitions, matches] = await Promise.all([slurm.config(), slurm.partitions(), find(refs)]);
      return concernsOf(config, partitions, certainNodes(matches));
    },
  };
}

function byNode<Item extends { nodes: string[] }>(items: readonly Item[]): Map<string, Item[]> {
  const index = new Map<string, Item[]>();
  for (const item of items) for (const name of item.nodes) addTo(index, name, item);
  return index;
}

function whyNotBooked({ tray, nodes, ambiguity }: Match<SlurmNode>, taken: ReadonlyMap<string, Reservation>): Note[] {
  const [theirs] = nodes.flatMap(({ name }) => taken.get(name) ?? []);
  const note = ambiguity ?? (theirs && `someone else has the reservation ${clip(theirs.name, 100)} on it`);
  return note ? [{ id: tray.id, note }] : [];
}
