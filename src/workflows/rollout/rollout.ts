import {
  allHandlersFinished,
  ApplicationFailure,
  CancellationScope,
  condition,
  sleep,
  workflowInfo,
} from '@temporalio/workflow';
import { automaticStop, nextStep, type RolloutState } from '../../core/rollout/decide.js';
import type { RolloutInput } from '../../core/rollout/input.js';
import {
  isBusy,
  isNext,
  isOpen,
  isQueued,
  newRolloutRecord,
  openWave,
  recordNews,
  takeBack,
  type RolloutRecord,
} from '../../core/rollout/record.js';
import { count } from '../../core/text.js';
import { runInterruptibly } from '../calls.js';
import { endAsCancelled } from '../cancel.js';
import { hasFix } from '../gates.js';
import { hearMoveOn } from '../move-on.js';
import { activities, cutAtExpiry, READ_AGAIN_MS, tracked, UNITS_PER_STEP, WATCH_MS } from './calls.js';
import { continueInNewRun, showState, takeOrders } from './orders.js';
import { playRound } from './round.js';
import { watchSoak } from './soak.js';

/** A run hands over to the next after this many events, so that its history stays quick to replay and to read. */
const EVENTS_PER_RUN = 500;

/** One request for many racks. Its operations are workflows of their own, which outlive it and obey the ledger. */
export async function rollout(input: RolloutInput, record = newRolloutRecord(input)): Promise<RolloutState> {
  takeOrders(input, record);
  const mustMove = hearMoveOn();
  // A wait may last for days, and orders must not use up the run's signals meanwhile.
  const isFull = (): boolean => workflowInfo().historyLength > 2 * EVENTS_PER_RUN && hasFix('end-full-waits', input);
  const mustHandOver = (): boolean => (mustMove() || isFull()) && allHandlersFinished();
  // Temporal's own cancel is an abort, which still has operations to see to their end.
  await CancellationScope.nonCancellable(async () => {
    for (;;) {
      record.stop = automaticStop(input, record, Date.now()) ?? record.stop;
      showState(input, record);
      if (nextStep(record) === 'end') return condition(allHandlersFinished);
      const isLong = workflowInfo().historyLength > EVENTS_PER_RUN;
      if ((isLong || mustMove()) && allHandlersFinished()) await continueInNewRun(input, record);
      await advance(input, record, mustHandOver);
    }
  });
  if (record.state === 'Failed') throw ApplicationFailure.nonRetryable(record.reason, 'RolloutFailed');
  await endAsCancelled(input, record);
  return { state: record.state, reason: record.reason };
}

async function advance(input: RolloutInput, record: RolloutRecord, mustHandOver: () => boolean): Promise<void> {
  const { id } = input;
  const { stop } = record;
  const step = nextStep(record);
  if (step === 'open-wave') openWave(record, input.pace);
  else if (step === 'start') await startUnits(input, record);
  else if (step === 'round' && record.rounds) await playRound(input, record, record.rounds, mustHandOver);
  else if (step === 'soak' && record.soak) await watchSoak(input, record, record.soak, mustHandOver);
  else if (step === 'take-back' && stop) {
    const { orderOperations } = activities('Take back the operations that have not started');
    takeBack(record, await orderOperations(id, tracked(record, isQueued), 'cancel', stop));
  } else if (step === 'give-back' && stop) {
    for (const unit of tracked(record, isBusy))
      await activities('Have a draining unit give its nodes back').askToGiveWay(id, unit, 'pause');
    stop.passedOn = true;
  } else if (step === 'abort-operations' && stop) {
    recordNews(
      record,
      await activities('Abort its operations').orderOperations(id, tracked(record, isBusy), 'abort', stop),
    );
    stop.passedOn = true;
  } else await waitForNews(input, record, WATCH_MS, mustHandOver);
}

async function startUnits(input: RolloutInput, record: RolloutRecord): Promise<void> {
  const candidates = tracked(record, isNext(record)).slice(0, UNITS_PER_STEP);
  const steps = activities(record.wave === 0 ? 'Start the canary' : `Start wave ${record.wave}`);
  record.starting = true;
  const { news, problem } = await steps.startUnits(input.id, candidates, record.room);
  recordNews(record, news);
  Object.assign(record, { problem, starting: false });
  showState(input, record);
  // A large wave takes a while to start, and must not go on starting past a failure.
  if (nextStep(record) === 'start') await waitForNews(input, record, problem ? READ_AGAIN_MS : 0);
}

/** Returns when an operation has changed, an order has come, the rollout has expired or the time is up. */
async function waitForNews(
  input: RolloutInput,
  record: RolloutRecord,
  mostMs: number,
  mustHandOver = (): boolean => false,
): Promise<void> {
  const { stop } = record;
  const open = tracked(record, isOpen);
  const forMs = cutAtExpiry(input, mostMs);
  const news = await runInterruptibly(
    () => record.stop !== stop || mustHandOver(),
    async () => {
      if (open.length > 0)
        return activities(`Wait for ${count(open.length, 'operation')}`, forMs).watchOperations(input.id, open, forMs);
      if (forMs > 0) await sleep(forMs, { summary: stop ? 'Wait to be resumed' : 'Wait to read versions again' });
      return [];
    },
  );
  recordNews(record, news ?? []);
}
