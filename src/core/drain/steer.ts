// Which trays the scheduler should use only as a last resort, so that the site's free GPUs gather there.
import { DAY } from '../time.js';

/** Work that is steered already counts at this share of its cost, as changing over wastes what has been gained. */
const STEERED_SHARE = 0.25;
/** Work that the calendar keeps waiting for longer than this comes after all other work. */
const NEAR = 7 * DAY;

/** Patient work that has not yet drained its trays: an operation, or a unit of a rollout. */
export interface SteerCandidate {
  /** Every tray that it must empty, by name. */
  trays: readonly string[];
  /** `costOf(…).gpuHours` of those trays, divided by their GPUs. */
  hoursPerGpu: number;
  /** When its wait began. */
  waitingSince: number;
  /** The first time at which the calendar and its own start time let it go. Without it, now. */
  opensAt?: number;
  /** It has booked its trays, which are still in service. */
  isBooked?: boolean;
}

/** The most trays that are steered at once, given the budget in trays if the site has one. */
export function steerLimit(siteTrays: number, budgetTrays?: number): number {
  return budgetTrays ?? Math.ceil(siteTrays / 10);
}

/** The trays to steer from now on. Work is steered whole or not at all, and the order of `candidates` breaks ties. */
export function chooseSteers(
  candidates: readonly SteerCandidate[],
  steered: ReadonlySet<string>,
  limitTrays: number,
  now: number,
): Set<string> {
  const ranked = candidates
    .filter(({ isBooked }) => !isBooked)
    .map(({ trays, hoursPerGpu, waitingSince, opensAt = now }) => ({
      trays,
      waitingSince,
      isFar: Number(opensAt - now > NEAR),
      cost: hoursPerGpu * (trays.every((tray) => steered.has(tray)) ? STEERED_SHARE : 1),
    }))
    .sort((a, b) => a.isFar - b.isFar || a.cost - b.cost || a.waitingSince - b.waitingSince);

  const chosen = new Set<string>();
  for (const { trays } of ranked) {
    const added = trays.filter((tray) => !chosen.has(tray));
    if (chosen.size + added.length <= limitTrays) for (const tray of added) chosen.add(tray);
  }
  return chosen;
}
