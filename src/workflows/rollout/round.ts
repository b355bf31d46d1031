import { sleep } from '@temporalio/workflow';
import type { RoundSeen } from '../../activities/rollout-round.js';
import { imagesOf } from '../../core/request/work.js';
import { automaticStop } from '../../core/rollout/decide.js';
import type { RolloutInput } from '../../core/rollout/input.js';
import { isBusy, isOpen, isPending, recordNews, type RolloutRecord, type Rounds } from '../../core/rollout/record.js';
import { openRound, roundRequestOf } from '../../core/rollout/rounds.js';
import { count } from '../../core/text.js';
import { runInterruptibly } from '../calls.js';
import { activities, cutAtExpiry, READ_AGAIN_MS, tracked, UNITS_PER_STEP } from './calls.js';
import { showState } from './orders.js';

/** With no decision to record, a patient rollout comes back to its workflow this seldom. */
const QUIET_MS = 7 * 86_400_000;

/** One step of a patient rollout: it waits until there is a move to make, and makes it. */
export async function playRound(
  input: RolloutInput,
  record: RolloutRecord,
  known: Rounds,
  mustHandOver: () => boolean,
): Promise<void> {
  const { id, work } = input;
  const isStopped = (): boolean => (record.stop ?? automaticStop(input, record, Date.now())) !== undefined;
  const isOrdered = (): boolean => record.stop !== undefined;
  const isComparing = imagesOf(work).length > 0 && known.compared < record.units.length;

  openRound(record, input.pace);
  const request = roundRequestOf(input, record, Date.now());
  const forMs = cutAtExpiry(input, isComparing ? 0 : QUIET_MS);
  const isCutShort = (): boolean => isOrdered() || mustHandOver();
  const seen = await runInterruptibly(isCutShort, () =>
    activities('Wait for a cheap unit', forMs).watchRounds(id, request, known, tracked(record, isOpen), forMs),
  );
  if (!seen) return;
  record.rounds = seen.rounds;
  recordNews(record, seen.news);
  if (isStopped()) return;

  for (const unit of tracked(record, isBusy).filter(({ unit }) => seen.giveWay?.includes(unit)))
    await activities('Have a dear unit give way').askToGiveWay(id, unit);
  if (seen.take?.length) await startCheapest(input, record, seen, isStopped);
  else if (isComparing) await compareUnits(input, record, seen.rounds, isOrdered);
  else record.problem = undefined;
  if (!record.problem) return;
  showState(input, record);
  await runInterruptibly(isOrdered, () => sleep(READ_AGAIN_MS, { summary: 'Wait to read versions again' }));
}

async function startCheapest(
  input: RolloutInput,
  record: RolloutRecord,
  { take = [], turns, since }: RoundSeen,
  isStopped: () => boolean,
): Promise<void> {
  const pending = new Map(tracked(record, isPending).map((unit) => [unit.unit, unit]));
  const chosen = take.flatMap((unit) => pending.get(unit) ?? []);
  // Earlier histories have one argument less.
  const price: [number?] = since === undefined ? [] : [since];
  record.problem = undefined;
  while (chosen.length > 0 && !isStopped() && !record.problem) {
    const some = chosen.splice(0, UNITS_PER_STEP);
    record.starting = true;
    const steps = activities(record.wave === 0 ? 'Start the canary' : `Start ${count(some.length, 'unit')}`);
    const { news, problem } = await steps.startUnits(input.id, some, some.length, turns, ...price);
    recordNews(record, news);
    Object.assign(record, { problem, starting: false });
  }
}

async function compareUnits(
  input: RolloutInput,
  record: RolloutRecord,
  rounds: Rounds,
  isOrdered: () => boolean,
): Promise<void> {
  const { standings } = roundRequestOf(input, record, Date.now());
  const found = await runInterruptibly(isOrdered, () =>
    activities('Find the units that are up to date').compareUnits(input.id, standings, rounds.compared),
  );
  if (!found) return;
  recordNews(record, found.news);
  rounds.compared = found.to;
  record.problem = found.problem;
}
