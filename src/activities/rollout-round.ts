import { Context } from '@temporalio/activity';
import { WorkflowNotFoundError } from '@temporalio/client';
import type { Drivers } from '../app/drivers.js';
import { summaryQuery } from '../app/messages/ledger.js';
import { giveWaySignal } from '../app/messages/operation.js';
import { inputOf } from '../app/runs.js';
import { NO_OPERATION, readHealth } from '../app/site-reads.js';
import { operationIdFor } from '../app/start-operation.js';
import { impactsOf } from '../app/unit-impacts.js';
import { useOf, isBlocked } from '../app/use.js';
import { createCalendars } from '../core/calendar/aim.js';
import { POLLS_PER_LOOK, type Patience } from '../core/drain/patience.js';
import { LIMITS } from '../core/limits.js';
import { LEDGER_ID, workflowIdOf } from '../core/names.js';
import { rolloutWorkflowId, type RolloutInput } from '../core/rollout/input.js';
import type { Rounds, UnitNews } from '../core/rollout/record.js';
import { decideRound, type RoundMoves, type RoundRequest, type UnitSeen } from '../core/rollout/rounds.js';
import { traysLimit } from '../core/site/budget.js';
import type { Topology } from '../core/site/topology.js';
import { clip, messageOf } from '../core/text.js';
import { siteTime } from '../drivers/clock.js';
import { newsOf, prepareTurn, type TrackedUnit } from './rollout.js';

export interface RoundSeen extends Partial<Pick<RoundMoves, 'take' | 'turns' | 'giveWay'>> {
  /** Once the price has started again: from when it has risen for the units that are taken. */
  since?: number;
  news: UnitNews[];
  rounds: Rounds;
}

export interface RoundActivities {
  /** Reads the site round after round. Returns when there is a move to make or news to tell, or when the time is up. */
  watchRounds(id: string, request: RoundRequest, known: Rounds, open: TrackedUnit[], forMs: number): Promise<RoundSeen>;
  /** Compares some waiting units with the manifest, from this place on, so that none waits days only to be skipped. */
  compareUnits(
    id: string,
    standings: string,
    from: number,
  ): Promise<{ news: UnitNews[]; to: number; problem?: string }>;
  askToGiveWay(id: string, unit: TrackedUnit, why?: 'pause'): Promise<void>;
}

const NEWS_MS = 1000;
/** However large the site, the guards rest this many times as long as a reading took. */
const REST_PER_READ = 3;
/** A change of the cheapest unit is worth an event in history once in so many polls: six hours, by default. */
const POLLS_PER_OUTLOOK = 2160;
const COMPARING = { ms: 10_000, news: 500 };

export function createRoundActivities(drivers: Drivers, clock: () => number): RoundActivities {
  const { temporal } = drivers;
  return {
    async watchRounds(id, request, known, open, forMs) {
      const rollout = await inputOf<RolloutInput>(temporal, rolloutWorkflowId(id));
      const { patience, timings } = rollout;
      if (!patience) throw new Error(`rollout ${id} is not patient`);
      const startedAt = performance.now();
      const elapsed = (): number => performance.now() - startedAt;
      let rounds = known;
      // Room that has just been made is filled soon.
      for (let polls = request.room > 0 ? 1 : POLLS_PER_LOOK; ;) {
        const dueInMs = (): number =>
          rounds.readAt + Math.max(polls * timings.guardPollMs, REST_PER_READ * rounds.readMs) - siteTime();
        const news = await newsOf(drivers, id, open);
        // While news keeps coming, a round that is overdue must still be read.
        if (news.length > 0 && (request.room === 0 || dueInMs() > 0)) return { news, rounds };
        if (dueInMs() <= 0) {
          const readFrom = performance.now();
          const since = known.priceSince;
          const terms = { ...patience, since: Math.max(patience.since, since ?? 0) };
          const { next, problem, hasBargain, ...moves } = await readRound(drivers, rollout, terms, request, clock);
          rounds = { ...known, next, problem, readAt: siteTime(), readMs: Math.round(performance.now() - readFrom) };
          if (hasBargain) rounds.priceSince = clock();
          polls = POLLS_PER_LOOK;
          const isNews =
            problem !== known.problem ||
            !next?.outlook !== !known.next?.outlook ||
            (next?.unit !== known.next?.unit &&
              (request.standings[known.next?.unit ?? -1] !== 'w' ||
                elapsed() > POLLS_PER_OUTLOOK * timings.guardPollMs));
          if (moves.take?.length || moves.giveWay?.length || isNews || news.length > 0)
            return { ...moves, since, news, rounds };
        }
        if (elapsed() >= forMs) return { news, rounds };
        await Context.current().sleep(Math.ceil(Math.max(1, Math.min(NEWS_MS, dueInMs(), forMs - elapsed()))));
      }
    },

    async compareUnits(id, standings, from) {
      const rollout = await inputOf<RolloutInput>(temporal, rolloutWorkflowId(id));
      const until = performance.now() + COMPARING.ms;
      const news: UnitNews[] = [];
      let unit = from;
      for (; unit < standings.length && performance.now() < until && news.length < COMPARING.news; unit++) {
        if (standings[unit] !== 'w') continue;
        const turn = await prepareTurn(drivers, rollout, { unit, state: 'Scheduled' });
        if ('problem' in turn) return { news, to: unit, problem: turn.problem };
        if ('unit' in turn) news.push(turn);
        // The rollout may stop for it, before a refused login is tried on every other unit.
        if ('unit' in turn && turn.without === 'refused') return { news, to: unit + 1 };
      }
      return { news, to: unit };
    },

    askToGiveWay: (id, unit, why) =>
      temporal.workflow
        .getHandle(workflowIdOf(operationIdFor(id, unit)))
        .signal(giveWaySignal, why)
        .catch((error: unknown) => (error instanceof WorkflowNotFoundError ? undefined : Promise.reject(error))),
  };
}

/** Each guard is asked once, for every unit that waits or is going. */
async function readRound(
  drivers: Drivers,
  rollout: RolloutInput,
  patience: Patience,
  request: RoundRequest,
  clock: () => number,
): Promise<Partial<RoundMoves> & { problem?: string }> {
  try {
    const topology = await drivers.inventory.topology();
    const impacts = [...impactsOf(rollout, topology).entries()].filter(([unit]) => request.standings[unit] !== '-');
    const [health, budget] = await Promise.all([
      readHealth(
        drivers,
        NO_OPERATION,
        impacts.flatMap(([, nodes]) => nodes),
      ),
      readBudget(drivers, topology),
    ]);
    const now = clock();
    const { ignoreWindows, ignoredHealthAlertClassifications: ignored } = rollout.request;
    const calendarOfUnit = createCalendars(drivers.calendar());
    const seen = impacts.map(([unit, nodes]): [number, UnitSeen] => {
      const calendar = ignoreWindows ? undefined : calendarOfUnit(nodes);
      return [
        unit,
        {
          ...useOf(drivers.guards, health.answers, nodes, patience.gpusPerTray, now),
          calendar,
          isBlocked: isBlocked(nodes, health, ignored) || (calendar !== undefined && !calendar.openTimeFrom(now)),
          isOutAlready: rollout.units[unit]?.isOutAlready,
        },
      ];
    });
    return decideRound(request, new Map(seen), { patience, waveSize: rollout.pace.waveSize, budget }, now);
  } catch (error) {
    return { problem: clip(messageOf(error), LIMITS.detailLength) };
  }
}

async function readBudget({ budget, temporal }: Drivers, topology: Topology): Promise<{ limit: number; out: number }> {
  const limit = traysLimit(budget, topology);
  if (limit === undefined) return { limit: Infinity, out: 0 };
  const ledger = temporal.workflow.getHandle(LEDGER_ID);
  const { traysOut } = await temporal.withDeadline(Date.now() + 30_000, () => ledger.query(summaryQuery));
  return { limit, out: traysOut };
}
