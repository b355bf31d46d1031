// Which trays the scheduler should use only as a last resort, so that the site's free GPUs gather there.
import { splitAtCommands, count } from '../text.js';
import { DAY } from '../time.js';
import { costOf } from './cost.js';
import { opensAt } from './opening.js';
import type { Use } from './weigh.js';

/** Work that is steered already counts at this share of its cost, as changing over wastes what has been gained. */
const STEERED_SHARE = 0.7;
/** Work that the calendar keeps waiting for longer than this comes after all other work. */
const NEAR = 7 * DAY;

/** Patient work that has not yet booked or drained its trays: an operation, or a unit of a rollout. */
export interface SteerCandidate extends Omit<Use, 'lastUser'> {
  /** Of the trays, in their order. */
  names: readonly string[];
  /** When its wait began, or will. */
  waitingSince: number;
}

/** The most trays that are steered at once, given the budget in trays if the site has one. */
export function steerLimit(siteTrays: number, budgetTrays?: number): number {
  return budgetTrays ?? Math.ceil(siteTrays / 10);
}

/** The work to steer from now on, next in line first. It is steered whole or not at all, and its order breaks ties. */
export function chooseSteers<Work extends SteerCandidate>(
  candidates: readonly Work[],
  steered: ReadonlySet<string>,
  limitTrays: number,
  now: number,
): Work[] {
  const ranked = candidates
    .map((work) => {
      const { trays, names, canBook, calendar, waitingSince } = work;
      const { gpuHours, forecast } = costOf(trays, canBook, now, calendar);
      const share = names.every((name) => steered.has(name)) ? STEERED_SHARE : 1;
      const isFar = Number(opensAt(calendar, Math.max(now, waitingSince)) - now > NEAR);
      return { work, isFar, cost: (share * gpuHours) / (forecast.gpus || 1) };
    })
    .sort((a, b) => a.isFar - b.isFar || a.cost - b.cost || a.work.waitingSince - b.work.waitingSince);

  const chosen = new Set<string>();
  return ranked.flatMap(({ work }) => {
    const added = work.names.filter((name) => !chosen.has(name));
    if (work.names.length === 0 || chosen.size + added.length > limitTrays) return [];
    for (const name of added) chosen.add(name);
    return work;
  });
}

/** What the views know of the steers. The schedulers themselves keep all that it takes to undo them. */
export interface Steers {
  /** The ids of the trays, by the operation or rollout that they are steered for. */
  trays: Record<string, string[]>;
  problem?: string;
}

/** A remark for the status of an operation or a rollout. */
export function withSteers(reason: string, id: string, steers: Steers | undefined): string {
  const trays = steers?.trays[id]?.length;
  if (!trays) return reason;
  const [words, ...commands] = splitAtCommands(reason);
  const remark = steers.problem
    ? `Steering new jobs away from ${count(trays, 'tray')} has a problem: ${steers.problem}`
    : `New jobs are steered away from ${count(trays, 'tray')}`;
  return [words, remark, ...(commands.length > 0 ? [commands.join('; ')] : [])].join('. ');
}
