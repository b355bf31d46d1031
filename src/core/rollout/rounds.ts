// A patient rollout. Round after round it reads the site, and gives the cheapest units their turn.
import { POLLS_OF_REST, termsFor, type Patience } from '../drain/patience.js';
import { planRound, type UnitUse } from '../drain/round.js';
import { outlookOf, type Use } from '../drain/weigh.js';
import { describeOutlook } from '../drain/words.js';
import type { Pace, RolloutInput } from './input.js';
import { isBusy, isPending, provesImage, unitsThat, type RolloutRecord, type Rounds } from './record.js';

/** What a round needs to know of the record. It goes into history with every round, so it is brief. */
export interface RoundRequest {
  /** A character for each unit: `w` if it waits, `g` if it is going, and otherwise `-`. */
  standings: string;
  /** The units that have just given way, each with the time until which it is left alone. */
  resting: [unit: number, until: number][];
  room: number;
}

export interface UnitSeen extends Use {
  /** It has an alert, another operation's mark or windows that never open. It may look cheap, and would only stand in the queue. */
  isBlocked: boolean;
  isOutAlready?: boolean;
}

export interface RoundMoves {
  /** Cheapest first. */
  take: number[];
  /** See `DrainTerms`. */
  turns: number;
  giveWay: number[];
  hasBargain: boolean;
  next?: Rounds['next'];
}

/** Until the canary is proven only it goes. After that, each unit that ends makes room for the next. */
export function openRound(record: RolloutRecord, { canary, waveSize }: Pace): void {
  // With a soak, a wave has its places as in any other rollout.
  if (record.soak) return;
  const unproven = canary - unitsThat(record, provesImage).length;
  const started = unitsThat(record, ({ wave = 0, without }) => wave > 0 && !without).length;
  record.wave = unproven > 0 ? 0 : 1 + Math.floor(started / waveSize);
  record.room = Math.max(0, (unproven > 0 ? unproven : waveSize) - unitsThat(record, isBusy).length);
}

export function roundRequestOf({ timings }: RolloutInput, record: RolloutRecord, now: number): RoundRequest {
  const resting = record.units.flatMap(({ gaveWayAt, attempt = 1 }, unit): [number, number][] => {
    // Longer each time, so that a unit which always gives way does not make operations without end.
    const until = (gaveWayAt ?? -Infinity) + attempt * POLLS_OF_REST * timings.guardPollMs;
    return until > now ? [[unit, until]] : [];
  });
  const standings = record.units.map((unit) => (isPending(unit) ? 'w' : isBusy(unit) ? 'g' : '-')).join('');
  return { standings, resting, room: record.room };
}

/** `seen` has every unit that waits or is going. `budget.out` is what the ledger counts, of all work. */
export function decideRound(
  { standings, resting, room }: RoundRequest,
  seen: ReadonlyMap<number, UnitSeen>,
  { patience, waveSize, budget }: { patience: Patience; waveSize: number; budget: { limit: number; out: number } },
  now: number,
): RoundMoves {
  const unitsIn = (standing: string): (UnitUse & UnitSeen)[] =>
    [...seen].flatMap(([unit, use]) => (standings[unit] === standing ? { ...use, id: String(unit) } : []));
  const [pending, going] = [unitsIn('w'), unitsIn('g')];
  const atRest = new Set(resting.flatMap(([unit, until]) => (until > now ? String(unit) : [])));
  // Blocked units go last, when their operations can say what they wait for.
  const clear = pending.filter(({ isBlocked }) => !isBlocked);
  const needNoBudget = clear.filter(({ isOutAlready }) => isOutAlready);
  const waiting = ([needNoBudget, clear].find((some) => some.length > 0) ?? pending).filter(
    ({ id }) => !atRest.has(id),
  );

  const traysGoing = going.reduce((sum, { trays }) => sum + trays.length, 0);
  const free = { trays: budget.limit - Math.max(budget.out, traysGoing), units: room };
  // With nothing going, the ledger is the better judge: a unit whose trays are all down needs no budget.
  if (going.length === 0) free.trays = Math.max(free.trays, ...waiting.slice(0, 1).map(({ trays }) => trays.length));
  const round = { waiting, going, room: free, atOnce: { trays: budget.limit, units: waveSize } };
  const { take, giveBack, next, hasBargain } = planRound(round, termsFor(patience, { canBook: false }), now);

  const nextUse = next?.decision.action === 'wait' ? seen.get(Number(next.id)) : undefined;
  return {
    take: take.map(({ id }) => Number(id)),
    turns: take[0]?.terms.turns ?? 1,
    giveWay: giveBack.map(Number),
    hasBargain,
    next: next && {
      unit: Number(next.id),
      outlook: nextUse && outlookOf(nextUse, { ...patience, turns: next.terms.turns }, now),
    },
  };
}

/** What it waits for, apart from its operations. */
export function describeRounds({ units }: RolloutInput, record: RolloutRecord): string {
  const { next, problem } = record.rounds ?? {};
  if (problem) return `Cannot read the site: ${problem}`;
  if (record.problem) return `Cannot read the next unit's versions: ${record.problem}`;
  if (!next || !isPending(record.units[next.unit] ?? { state: 'Scheduled' })) return 'Looking for the cheapest unit';
  const label = units[next.unit]?.label;
  if (!next.outlook) return `Next is ${label}, when the wave and the budget have room`;
  return `Waiting for a cheaper moment. The cheapest is ${label}, where ${describeOutlook(next.outlook)}`;
}
