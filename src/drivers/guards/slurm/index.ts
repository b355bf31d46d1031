import { clipDetail } from '../../../core/operation/change-outcome.js';
import type { Note } from '../../../core/site/guarding.js';
import type { NodeRef } from '../../../core/site/node.js';
import { hasOwner } from '../../../core/site/owners.js';
import { clip } from '../../../core/text.js';
import { siteTime } from '../../clock.js';
import type { CheckWanted, Guard } from '../guard.js';
import {
  addTo,
  certainNodes,
  matchTrays,
  objectIfBlind,
  possibleNodes,
  traysAmong,
  type Match,
  type ReadSite,
} from '../names.js';
import { reportOn } from '../reports.js';
import { stepToBook, stepToUnbook } from './booking.js';
import { isOpenForCheck, endCheck, whyNoJob, runCheckJobs, type JobPlace } from './check-job.js';
import { convergeNodes, convergeReservations, type Call } from './converge.js';
import {
  busyStateOf,
  closersOf,
  hasJobScripts,
  stepToGuard,
  stepToRelease,
  stepToSign,
  isClosed,
  ownersOf,
  stepToAdopt,
  stepToDrainAgain,
  ourDrain,
  type Drain,
} from './drain.js';
import { evictJobs, forgetWarnings, jobsOn } from './evict.js';
import { notesOn } from './notes.js';
import type { Reservation, SlurmNode } from './parse.js';
import { reportOf, type Hazards } from './report.js';
import { canKeepAwake, describeSleep, findSleepers, keepAwake, letSleep } from './sleep.js';
import { connectSlurm, type SlurmOptions } from './slurm.js';
import { addedWeightOf, stepToSteer, concernsAboutWeights } from './steer.js';
import type { Warn } from './warning.js';

export interface SlurmGuardOptions extends SlurmOptions {
  warn?: Warn;
  steers?: boolean;
  /** The site's word that its SuspendProgram leaves mnme's nodes on. */
  sparedBySuspendProgram?: boolean;
  readSite?: ReadSite;
}

/** Books or drains trays, waits for their jobs, and evicts by requeueing. */
export function createSlurmGuard(options: SlurmGuardOptions): Required<Guard> {
  const { warn, readSite, sparedBySuspendProgram, steers = true } = options;
  const slurm = connectSlurm(options);

  async function find(refs: readonly NodeRef[]): Promise<Match<SlurmNode>[]> {
    const trays = traysAmong(refs);
    return trays.length === 0 ? [] : matchTrays(trays, await slurm.nodes(), readSite);
  }

  function callFor(owner: string, checkWanted?: CheckWanted): Call {
    if (!/^[\w@.-]+$/.test(owner)) throw new Error(`"${owner}" cannot stand in a Slurm drain reason`);
    return { slurm, owner, checkWanted };
  }

  async function readHazards(nodes: readonly SlurmNode[]): Promise<Map<SlurmNode, Hazards>> {
    const closed = nodes.filter((node) => closersOf(node).length > 0);
    if (closed.length === 0) return new Map();
    const config = await slurm.config();
    const mustExempt = canKeepAwake(config) && !sparedBySuspendProgram;
    const sleepers = new Set(mustExempt ? await findSleepers(slurm, config, closed) : []);
    return new Map(
      closed.map((node) => [node, { hasJobScripts: hasJobScripts(config), maySleep: sleepers.has(node.name) }]),
    );
  }

  async function guard(owner: string, refs: readonly NodeRef[], checkWanted?: CheckWanted): Promise<void> {
    if (traysAmong(refs).length === 0) return;
    const call = callFor(owner, checkWanted);
    const config = await slurm.config();
    const readNodes = async (): Promise<SlurmNode[]> => certainNodes(await find(refs));
    // A node whose jobs are suspended looks idle.
    let jobs = new Map<string, unknown>();
    const readNodesAndJobs = async (): Promise<SlurmNode[]> => {
      if (hasJobScripts(config)) jobs = byNode(await slurm.jobs());
      return readNodes();
    };
    const scriptsMayRun = (node: SlurmNode): boolean =>
      hasJobScripts(config) && (jobs.has(node.name) || busyStateOf(node) !== undefined);
    await convergeNodes(call, readNodesAndJobs, (node) => stepToGuard(node, owner, scriptsMayRun(node)));
    await keepAwake(call, config, readNodes);
  }

  return {
    name: 'slurm',
    marksWithoutDraining: false,
    showsBookings: true,
    steers,

    guard,

    sign: (owner, refs, checkWanted) =>
      convergeNodes(callFor(owner, checkWanted), async () => certainNodes(await find(refs)), stepToSign),

    adoptDrain: (owner, refs, theirs, checkWanted) =>
      convergeNodes(
        callFor(owner, checkWanted),
        async () => certainNodes(await find(refs)),
        (node) => stepToAdopt(node, owner, theirs),
      ),

    async status(owner, refs) {
      // The nodes first: jobs listed before the drain was seen would prove nothing.
      const matches = await find(refs);
      if (matches.length === 0) return [];
      const [jobs, listed, hazards] = await Promise.all([
        slurm.jobs().then(byNode),
        slurm.reservations(),
        readHazards(certainNodes(matches)),
      ]);
      // Slurm lists a reservation for a while after it has lapsed.
      const reservations = byNode(listed.filter(({ end }) => end > siteTime()));
      return matches.map((match) =>
        reportOn(match, (node) => {
          const reserved = reservations.get(node.name) ?? [];
          const report = reportOf(owner, node, jobs.get(node.name) ?? [], reserved, hazards.get(node));
          const isChecked = !isClosed(node) && hasOwner(ownersOf(node), owner) && isOpenForCheck(reserved, siteTime());
          return isChecked ? { ...report, state: 'draining', marked: true, blocker: "a check's job" } : report;
        }),
      );
    },

    evict: async (owner, refs, checkWanted) =>
      evictJobs(callFor(owner, checkWanted), certainNodes(await find(refs)), warn),

    async release(owner, refs, checkWanted) {
      const call = callFor(owner, checkWanted);
      let nodes: SlurmNode[] = [];
      const readNodes = async (): Promise<SlurmNode[]> => (nodes = possibleNodes(await find(refs)));
      await endCheck(call, new Set((await readNodes()).map(({ name }) => name)));
      try {
        await convergeNodes(call, readNodes, stepToRelease);
      } finally {
        // One node that will not resume must not keep the others booked.
        const names = new Set(nodes.map(({ name }) => name));
        if (names.size > 0) await convergeReservations(call, (all) => stepToUnbook(all, owner, names));
      }
      await letSleep(call, nodes, readNodes);
      if (warn && nodes.length > 0) await forgetWarnings(call, jobsOn(nodes, await slurm.jobs()));
    },

    async book(owner, refs, from, checkWanted) {
      const matches = await find(refs);
      if (matches.length === 0) return [];
      const booking = { owner, from, nodes: certainNodes(matches).map(({ name }) => name) };
      const call = callFor(owner, checkWanted);
      const { taken } = await convergeReservations(call, (all) => stepToBook(all, booking, siteTime()));
      return matches.flatMap((match) => whyNotBooked(match, taken));
    },

    async runJob(owner, trays, job, signal) {
      const call = callFor(owner);
      const matches = new Map((await find(trays)).map((match) => [match.tray.id, match]));
      const [places, refused] = [new Map<string, JobPlace>(), [] as Note[]];
      const closers = new Map<string, NodeRef[]>();
      const adopted = new Map<string, Drain | undefined>();
      for (const tray of trays) {
        const { nodes: [node] = [], ambiguity } = matches.get(tray.id) ?? {};
        const note = node
          ? (ambiguity ?? whyNoJob(node, tray.drainReason))
          : 'it is a Slurm job, and Slurm does not know the tray';
        if (note) refused.push({ id: tray.id, note: clipDetail(note) });
        if (note || !node) continue;
        const place = places.get(tray.domain ?? tray.id) ?? { ids: [], nodes: [] };
        places.set(tray.domain ?? tray.id, { ids: [...place.ids, tray.id], nodes: [...place.nodes, node] });
        // The notes also tell of drains that an earlier try has lifted.
        for (const { owner: closer, hasDrained } of notesOn(node)) if (hasDrained) addTo(closers, closer, tray);
        if (tray.drainReason === undefined) continue;
        // They do not tell of an adopted one, whose reason must also outlast the job.
        adopted.set(node.name, ourDrain(node));
        addTo(closers, owner, tray);
      }
      const close = async (): Promise<void> => {
        if (adopted.size > 0)
          await convergeNodes(call, slurm.nodes, (node) => stepToDrainAgain(node, adopted.get(node.name)));
        for (const [closer, some] of closers) await guard(closer, some);
      };
      await close();
      await endCheck(call);
      if (places.size === 0) return refused;
      const fresh = new Map((await slurm.nodes()).map((node) => [node.name, node]));
      const now = [...places.values()].map(({ ids, nodes }) => ({
        ids,
        nodes: nodes.map((node) => fresh.get(node.name) ?? node),
      }));
      return [...refused, ...(await runCheckJobs(call, now, job, close, signal))];
    },

    async steer(owner, trays, _, checkWanted) {
      const added = addedWeightOf(owner);
      let wanted = new Set<SlurmNode>();
      const readNodes = async (): Promise<SlurmNode[]> => {
        const nodes = await slurm.nodes();
        wanted = new Set(certainNodes(await matchTrays(trays, nodes, readSite)));
        return nodes;
      };
      await convergeNodes(callFor(owner, checkWanted), readNodes, (node) => stepToSteer(node, added, wanted.has(node)));
    },

    steeringConcerns: async (refs) => concernsAboutWeights(certainNodes(await find(refs)), await slurm.config()),

    async objections(refs, flashed) {
      const trays = traysAmong(refs);
      if (trays.length === 0) return [];
      const [nodes, config] = await Promise.all([slurm.nodes(), slurm.config()]);
      if ((await matchTrays(trays, nodes, readSite)).length === 0) return objectIfBlind(nodes, readSite);
      if (sparedBySuspendProgram || canKeepAwake(config)) return [];
      const atRisk = certainNodes(await matchTrays(traysAmong(flashed), nodes, readSite));
      return describeSleep(await findSleepers(slurm, config, atRisk), config);
    },

    async concerns(refs) {
      const config = await slurm.config();
      if (sparedBySuspendProgram || !canKeepAwake(config)) return [];
      return describeSleep(await findSleepers(slurm, config, certainNodes(await find(refs))), config);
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
