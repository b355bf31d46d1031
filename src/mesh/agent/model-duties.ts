// What the agent does to the model unasked, when its state calls for it.
import { setTimeout as sleep } from 'node:timers/promises';
import { expectStop } from '../../core/mesh/model.js';
import { fail } from '../../core/mesh/rank-state.js';
import { countFailure, isAutomaticStartDue } from '../../core/mesh/recovery.js';
import { messageOf } from '../../core/text.js';
import { launchModel, prepareStart } from '../protocol/start-stop.js';
import { monotonicNow, Rank } from './rank.js';

/** The gate has been open for the settling time, so this only has to outlast a slow poll. */
const GATE_WAIT_MS = 5000;

/** Ends the model for each planned stop, whether it came as a command or was learned from the peers. */
export async function carryOutPlannedStops(rank: Rank, leaving: AbortSignal): Promise<void> {
  const { model, log, config } = rank.parts;
  for (;;) {
    await rank.until(({ intent }) => leaving.aborted || intent === 'stop');
    if (leaving.aborted) return;
    const { launch } = rank.state;
    await rank.launch;
    await model.stop().catch(async (error) => {
      log.error(`the planned stop failed, and may be asked for again: ${messageOf(error)}`);
      await sleep(config.mesh.timing.roundMs);
      rank.update((state, now) => (state.intent === 'stop' ? expectStop({ ...state, intent: 'run' }, now) : state));
    });
    // Many programs take a second SIGTERM as an order to quit without finishing.
    await rank.until((state) => state.intent !== 'stop' || state.launch?.at !== launch?.at);
  }
}

/** Starts the model on all ranks when a recovery has settled. */
export async function startModelAfterRecovery(rank: Rank, leaving: AbortSignal): Promise<void> {
  for (;;) {
    await rank.until((state) => leaving.aborted || isAutomaticStartDue(state, monotonicNow()));
    if (leaving.aborted) return;
    await tryToStart(rank);
  }
}

async function tryToStart(rank: Rank): Promise<void> {
  const { peers, log } = rank.parts;
  const { generation } = rank.state;
  log.info('the gate has settled, so the model is being started again');
  const prepared = await prepareStart(peers, GATE_WAIT_MS).catch((error) => {
    // If a person has stepped in meanwhile, or the mesh has failed again, this try no longer counts.
    rank.update((state, now) => (isAutomaticStartDue(state, now) ? countFailure(state, messageOf(error), now) : state));
  });
  if (!prepared || rank.state.generation !== generation || !isAutomaticStartDue(rank.state, monotonicNow())) return;
  await launchModel(peers, prepared, true).catch((error) => {
    // A failure takes the model off every rank that has launched it.
    rank.update((state) => (state.generation === generation ? fail(state, 'start_failed', messageOf(error)) : state));
  });
}
