// One round of a patient rollout: which units go next, and which make way for cheaper ones.
import type { NodesCalendar } from '../calendar/aim.js';
import { costOf, type Cost } from './cost.js';
import { decideAtCost, type Decision } from './decide.js';
import { isBargain } from './price.js';
import type { TrayUse } from './forecast.js';
import type { DrainCommitment, DrainTerms } from './terms.js';

/** A unit makes way if it costs so many times as much as one that waits, plus so many hours for each GPU. */
const MAKE_WAY_AT = { times: 1.5, plusHours: 0.25 };

export interface UnitUse {
  id: string;
  /** Every tray that the unit impacts. */
  trays: readonly TrayUse[];
  /** If its guards differ in this from the rollout's terms. */
  canBook?: boolean;
  calendar?: NodesCalendar;
}

export interface Room {
  trays: number;
  units: number;
}

export interface RoundInput {
  /** In the order that breaks ties. */
  waiting: readonly UnitUse[];
  /** Units that have been taken and are not done: booked, draining or being updated. */
  going: readonly UnitUse[];
  /** What the budget and the wave leave free at this moment. */
  room: Room;
  /** What the budget and a full wave allow at once. */
  atOnce: Room;
}

export interface Moves {
  /** Cheapest first. Each unit's operation starts with this hold, and has its second thoughts on these terms. */
  take: { id: string; hold: DrainCommitment; terms: DrainTerms }[];
  /** Units that should give their trays back and wait again, unless they have begun their work. */
  giveBack: string[];
  /** One of those taken is a bargain, so the price starts again. */
  hasBargain: boolean;
  /** The cheapest unit that is left waiting. */
  next?: { id: string; decision: Decision; terms: DrainTerms };
}

export function planRound(round: RoundInput, rolloutTerms: DrainTerms, now: number): Moves {
  const terms = { ...rolloutTerms, turns: turnsLeft(round) };
  const offers = round.waiting.map((unit) => offerOf(unit, terms, now)).sort((a, b) => a.hoursPerGpu - b.hoursPerGpu);

  const moves: Moves = { take: [], giveBack: [], hasBargain: false };
  const room = { ...round.room };
  for (const { unit, cost } of offers) {
    const fits = unit.trays.length <= room.trays && room.units >= 1;
    if (!fits && moves.next) continue;
    const own = { ...terms, canBook: unit.canBook ?? terms.canBook, calendar: unit.calendar };
    const decision = decideAtCost(cost, own, now);
    if (!fits || decision.action === 'wait') {
      moves.next ??= { id: unit.id, decision, terms };
      continue;
    }
    moves.take.push({ id: unit.id, hold: decision.hold, terms: own });
    moves.hasBargain ||= isBargain(cost);
    room.trays -= unit.trays.length;
    room.units--;
  }
  if (moves.next && moves.next.decision.action !== 'wait') {
    const [dearest] = round.going
      .map((unit) => offerOf(unit, terms, now))
      .sort((a, b) => b.hoursPerGpu - a.hoursPerGpu);
    const { cost } = moves.next.decision;
    const bar = (MAKE_WAY_AT.times * cost.gpuHours) / (cost.forecast.gpus || 1) + MAKE_WAY_AT.plusHours;
    if (dearest && dearest.hoursPerGpu > bar) moves.giveBack.push(dearest.unit.id);
  }
  return moves;
}

function offerOf(
  unit: UnitUse,
  { canBook }: DrainTerms,
  now: number,
): { unit: UnitUse; cost: Cost; hoursPerGpu: number } {
  const cost = costOf(unit.trays, unit.canBook ?? canBook, now, unit.calendar);
  return { unit, cost, hoursPerGpu: cost.gpuHours / (cost.forecast.gpus || 1) };
}

function turnsLeft({ waiting, going, atOnce }: RoundInput): number {
  const trays = [...waiting, ...going].reduce((sum, unit) => sum + unit.trays.length, 0);
  return Math.max(1, trays / atOnce.trays, (waiting.length + going.length) / atOnce.units);
}
