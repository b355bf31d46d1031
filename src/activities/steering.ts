// The one owner of a namespace's steers. It has no memory that matters: it makes the schedulers match the open work.
import { Context } from '@temporalio/activity';
import type { Drivers } from '../app/drivers.js';
import { withEachGuard } from '../app/marks.js';
import { createPatientWorkReader, nextInLine, type PatientWork } from '../app/patient-work.js';
import { readHealth, NO_OPERATION } from '../app/site-reads.js';
import { isBlocked } from '../app/use.js';
import { POLLS_PER_LOOK } from '../core/drain/patience.js';
import type { NodeRef } from '../core/site/node.js';
import { STEERING_ID } from '../core/site/owners.js';
import { messageOf } from '../core/text.js';
import type { CheckWanted } from '../drivers/guards/guard.js';
import { traysAmong, addTo } from '../drivers/guards/names.js';
import { log } from '../drivers/log.js';
import { createWantedCheck } from './current-run.js';

const ROUND_MS_MIN = 500;
/** However large the site, the guards rest this many times as long as a round took. */
const REST_PER_ROUND = 3;

export interface SteeringActivities {
  /** Its first round removes every steer that is not wanted, whoever left it. */
  keepSteering(forMs: number): Promise<void>;
}

export function createSteeringActivities(drivers: Drivers, clock: () => number): SteeringActivities {
  const pollMs = Math.max(ROUND_MS_MIN, drivers.timings.guardPollMs);
  const readWork = createPatientWorkReader(drivers);
  /** What the guards were last told. It outlasts one call, as changing over wastes what has been gained. */
  let steered: NodeRef[] = [];

  async function choose(work: PatientWork): Promise<Map<string, NodeRef[]>> {
    const chosen = new Map<string, NodeRef[]>();
    if (!work.stamp || !drivers.guards.some(({ steers }) => steers)) return chosen;
    const topology = await drivers.inventory.topology();
    const waiting = work.waitingIn(topology);
    const nodes = new Map(waiting.flatMap(({ nodes }) => nodes.map((node) => [node.id, node] as const)));
    const health = await readHealth(drivers, NO_OPERATION, [...nodes.values()]);
    const clear = waiting.filter(({ nodes, ignoredAlerts }) => !isBlocked(nodes, health, ignoredAlerts));
    const before = new Set(steered.map(({ id }) => id));
    for (const { id, nodes } of nextInLine(drivers, topology, clear, health.answers, before, clock()))
      for (const tray of traysAmong(nodes)) addTo(chosen, id, tray);
    return chosen;
  }

  /** If it cannot tell what is wanted, nothing is. Returns whether the guards have done as they were told. */
  async function makeRound(work: PatientWork, isSweep: boolean, checkWanted: CheckWanted): Promise<boolean> {
    const chosen = await choose(work).catch((error: unknown) => void log.warn(`cannot steer: ${messageOf(error)}`));
    const wanted = new Map([...(chosen?.values() ?? [])].flat().map((tray) => [tray.id, tray]));
    const problem = await tellGuards(wanted, isSweep, checkWanted).then(() => undefined, messageOf);
    if (problem) log.warn(`cannot steer: ${problem}`);
    const trays = Object.fromEntries([...(chosen ?? [])].map(([id, some]) => [id, some.map((tray) => tray.id)]));
    await drivers.store.setBookmark('steers', { trays, problem }).catch(() => undefined);
    return !problem;
  }

  async function tellGuards(wanted: Map<string, NodeRef>, isSweep: boolean, checkWanted: CheckWanted): Promise<void> {
    const listed = isSweep ? traysAmong([...(await drivers.inventory.topology()).nodes.values()]) : [];
    const suspects = [...new Map([...steered, ...listed].map((tray) => [tray.id, tray])).values()];
    const others = suspects.filter(({ id }) => !wanted.has(id));
    steered = [...wanted.values()];
    if (suspects.length + steered.length === 0) return;
    await withEachGuard(drivers.guards, async (guard) =>
      guard.steers
        ? guard.steer?.(STEERING_ID, steered, others, checkWanted)
        : isSweep
          ? guard.steer?.(STEERING_ID, [], suspects, checkWanted)
          : undefined,
    );
  }

  return {
    async keepSteering(forMs) {
      const checkWanted = createWantedCheck(drivers.temporal);
      let last = { stamp: '', at: -Infinity, isDone: false };
      for (const until = performance.now() + forMs; performance.now() < until;) {
        const startedAt = performance.now();
        const work = await readWork().catch((): PatientWork => ({ stamp: '', waitingIn: () => [] }));
        const isDue =
          (work.stamp || !last.isDone) && startedAt >= last.at + POLLS_PER_LOOK * drivers.timings.guardPollMs;
        if (isDue || work.stamp !== last.stamp)
          last = { stamp: work.stamp, at: startedAt, isDone: await makeRound(work, !last.isDone, checkWanted) };
        await Context.current().sleep(Math.ceil(Math.max(pollMs, REST_PER_ROUND * (performance.now() - startedAt))));
      }
    },
  };
}
