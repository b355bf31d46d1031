import { Context } from '@temporalio/activity';
import { WorkflowExecutionAlreadyStartedError, type Client } from '@temporalio/client';
import pMap from 'p-map';
import type { Drivers } from '../app/drivers.js';
import { STATE_KEY } from '../app/messages/listing.js';
import { orderSignal } from '../app/messages/operation.js';
import { nodesNeedingWork } from '../app/needing-work.js';
import { describeRun, endedAbruptly, findRun, inputOf, isRunning, readRecord, readStatusPage } from '../app/runs.js';
import { sendOrder } from '../app/send-order.js';
import { operationIdFor, startOperation } from '../app/start-operation.js';
import type { Patience } from '../core/drain/patience.js';
import { LIMITS } from '../core/limits.js';
import { workflowIdOf } from '../core/names.js';
import type { OperationInput } from '../core/operation/input.js';
import { isFinal, STATES, type OperationRecord } from '../core/operation/record.js';
import { Refusal } from '../core/refusal.js';
import { rolloutWorkflowId, type RolloutInput } from '../core/rollout/input.js';
import { ownTargets } from '../core/rollout/own-machines.js';
import { LONG_REASONS, type RolloutStop, type UnitNews, type UnitProgress } from '../core/rollout/record.js';
import { sicknessIn, targetsForNow } from '../core/rollout/sick-units.js';
import { operationFor, targetsOf } from '../core/rollout/units.js';
import { isRetired } from '../core/site/retired.js';
import { clip, clipWords, messageOf } from '../core/text.js';
import { siteTime } from '../drivers/clock.js';
import { createWantedCheck } from './current-run.js';
import { poll } from './poll.js';
import { createSoakWatch, type SoakSeen } from './rollout-soak.js';

/** A unit, by its place in the rollout's list, and what the rollout knows of it. */
export type TrackedUnit = UnitProgress & { unit: number };

export interface RolloutActivities {
  /** Gives the candidates their turn, in order, until `room` of them have needed an operation. */
  startUnits(
    id: string,
    candidates: TrackedUnit[],
    room: number,
    turns?: number,
    since?: number,
  ): Promise<{ news: UnitNews[]; problem?: string }>;
  /** Returns as soon as there is news, or with none when the time is up. */
  watchOperations(id: string, open: TrackedUnit[], forMs: number): Promise<UnitNews[]>;
  /** Looks at the updated nodes until the soak has passed or found something, there is news, or the time is up. */
  watchSoak(id: string, open: TrackedUnit[], forMs: number): Promise<SoakSeen>;
  /** An operation may object, as one that has just started does to `cancel`. The news says what came of it. */
  orderOperations(id: string, open: TrackedUnit[], action: 'cancel' | 'abort', stop: RolloutStop): Promise<UnitNews[]>;
}

const POLL_MS = 1000;
const AT_ONCE = { concurrency: 8 };

export function createRolloutActivities(drivers: Drivers): RolloutActivities {
  const { temporal } = drivers;
  const soak = createSoakWatch(drivers);
  return {
    async startUnits(id, candidates, room, turns, since) {
      const checkWanted = createWantedCheck(temporal);
      // Read from the rollout's first event, so that no step copies the manifests into its history.
      const rollout = await inputOf<RolloutInput>(temporal, rolloutWorkflowId(id));
      const exists = (unit: TrackedUnit): Promise<unknown> =>
        describeRun(temporal, workflowIdOf(operationIdFor(id, unit)));
      // What an earlier try started must be heard of, even if this try would choose otherwise.
      const found = Context.current().info.attempt > 1 ? await pMap(candidates, exists, AT_ONCE) : [];
      const news = candidates.filter((_, at) => found[at]).map(({ unit }): UnitNews => ({ unit, state: 'Scheduled' }));

      for (const candidate of candidates.filter((_, at) => !found[at])) {
        if (news.filter(({ without }) => without !== 'skipped').length >= room) break;
        const turn = (await exists(candidate))
          ? undefined
          : await prepareTurn(drivers, rollout, candidate, { turns, since });
        if (turn && 'problem' in turn) return { news, problem: turn.problem };
        if (turn && 'impact' in turn) await checkWanted().then(() => startOnce(temporal, turn, id));
        news.push(turn && 'unit' in turn ? turn : { unit: candidate.unit, state: 'Scheduled' });
      }
      return { news };
    },

    async watchOperations(id, open, forMs) {
      const polling = { seen: '', forMs, quietMs: Infinity, pollMs: POLL_MS, waitedMs: POLL_MS / 2 };
      const look = async (): Promise<{ news: UnitNews[] }> => ({ news: await newsOf(drivers, id, open) });
      return (await poll(polling, look, ({ news }) => news.length > 0)).news;
    },

    watchSoak: (id, open, forMs) => soak(id, forMs, () => newsOf(drivers, id, open)),

    async orderOperations(id, open, action, { caller, reason }) {
      const order = { action, reason: clip(`its rollout was stopped (${reason})`, LIMITS.reasonLength) };
      const checkWanted = createWantedCheck(temporal);
      const tell = async (unit: TrackedUnit): Promise<void> => {
        const run = await findRun(temporal, operationIdFor(id, unit));
        await checkWanted();
        if (run) await sendOrder(temporal, run.workflowId, orderSignal, order, caller);
      };
      // From the back of the queue, so that a cancel makes no room for an operation that is about to be cancelled.
      await pMap(open.toReversed(), tell, AT_ONCE);
      return newsOf(drivers, id, open);
    },
  };
}

/** The operation that a unit needs, or why it gets none, for good or for now. */
export async function prepareTurn(
  { inventory, updater, temporal }: Drivers,
  rollout: RolloutInput,
  tracked: TrackedUnit,
  price?: Partial<Pick<Patience, 'turns' | 'since'>>,
): Promise<OperationInput | UnitNews | { problem: string }> {
  const { unit } = tracked;
  try {
    const topology = await inventory.topology();
    const listed = targetsOf(topology, rollout.units[unit] ?? { label: '' }, rollout.work);
    const { own, replaced } = ownTargets(rollout, unit, listed);
    const here = own.filter((node) => !isRetired(topology, node));
    const needs = await nodesNeedingWork(updater, topology, rollout.work, targetsForNow(here, tracked));
    const [left, newer] = [needs.left, [...replaced, ...needs.newer]];
    if (left.length === 0) return { unit, state: 'Completed', without: 'skipped', reason: newer[0] };
    // The ledger would deny a repair of an operation that has been freed since.
    const { repairs = [] } = rollout.units[unit] ?? {};
    const holders = await Promise.all(repairs.map((held) => findRun(temporal, held)));
    const operation = operationFor(rollout, topology, left, {
      id: operationIdFor(rollout.id, tracked),
      at: siteTime(),
      ...price,
      newer,
      repairs: repairs.filter((_, at) => isRunning(holders[at])),
    });
    return tracked.isAside ? operation : { ...operation, stepsAside: true };
  } catch (error) {
    const reason = clip(messageOf(error), LIMITS.detailLength);
    return error instanceof Refusal
      ? { unit, state: 'Failed', without: 'refused', reason, isUntouched: true }
      : { problem: reason };
  }
}

async function startOnce(temporal: Client, operation: OperationInput, rolloutId: string): Promise<void> {
  await startOperation(temporal, operation, { origin: `rollout ${rolloutId}` }).catch((error: unknown) => {
    if (!(error instanceof WorkflowExecutionAlreadyStartedError)) throw error;
  });
}

export async function newsOf(drivers: Drivers, id: string, open: readonly TrackedUnit[]): Promise<UnitNews[]> {
  // A reason costs a query, so of those that queue only the first is asked what it waits for.
  const first = open.find(({ state }) => state === 'Scheduled');
  const look = async (known: TrackedUnit): Promise<UnitNews[]> => {
    const sight = known.repair
      ? await lookAtRepair(drivers, id, known.unit, known.repair)
      : await lookAtOperation(drivers.temporal, operationIdFor(id, known), known, known === first);
    return sight ? [{ unit: known.unit, ...sight }] : [];
  };
  return (await pMap(open, look, AT_ONCE)).flat();
}

type Sight = Omit<UnitNews, 'unit'> | undefined;

/** Nothing if it is as the rollout knows it. */
async function lookAtOperation(temporal: Client, id: string, known: UnitProgress, asksWhy: boolean): Promise<Sight> {
  const run = await findRun(temporal, id);
  if (!run) return { state: 'Failed', reason: 'Temporal no longer has its operation' };
  const state = STATES.find((name) => name === run.typedSearchAttributes.get(STATE_KEY)) ?? known.state;
  if (state === 'Scheduled' && endedAbruptly(run)) return { state: 'Failed', reason: 'its workflow was terminated' };
  if (state === 'Scheduled' && asksWhy) {
    const head = await readStatusPage(temporal, run, LIMITS.nodes);
    // It has started since it was described, and the next look will say so.
    if (head && head.state !== state) return undefined;
    const reason = clipWords(head?.reason ?? '', LIMITS.detailLength);
    return known.reason === reason ? undefined : { state, reason };
  }
  if (state === known.state) return undefined;
  if (['Scheduled', 'In Progress', 'Completed'].includes(state)) return { state };

  const record = await readRecord(temporal, run);
  if (record?.gaveWay)
    return {
      state,
      gaveWayAt: record.changedAt,
      sickness: sicknessIn(record),
      reason: clip(record.reason, LIMITS.detailLength),
    };
  const repair = state === 'Failed' && record ? repairOf(record) : undefined;
  if (repair) return { state: 'Held', reason: `waiting for repair ${repair}`, repair };
  const isUntouched = (isFinal(state) && record && !record.touched) || undefined;
  return { state, reason: clipWords(record?.reason ?? '', LONG_REASONS.length), isUntouched };
}

/** The one repair that took over all that failed in this operation. */
function repairOf({ nodes }: OperationRecord): string | undefined {
  const moved = nodes.filter(({ phase }) => phase === 'moved');
  const repairs = new Set(moved.map(({ movedTo }) => movedTo));
  const isAllMoved = nodes.every(({ phase, causes }) => phase === 'moved' || causes.length === 0);
  return isAllMoved && repairs.size === 1 ? [...repairs][0] : undefined;
}

/** A repair mends a unit only if it leaves it as the rollout would have. One that goes back to the old image does not. */
async function lookAtRepair(drivers: Drivers, id: string, unit: number, repair: string): Promise<Sight> {
  const { temporal } = drivers;
  const state = (await findRun(temporal, repair))?.typedSearchAttributes.get(STATE_KEY) ?? 'Failed';
  if (!isFinal(state)) return undefined;
  if (state !== 'Completed') return { state: 'Failed', reason: `repair ${repair} ended as ${state}`, repair };
  const rollout = await inputOf<RolloutInput>(temporal, rolloutWorkflowId(id));
  const { firmware } = rollout.work;
  const work = { ...rollout.work, firmware: firmware && { ...firmware, force: false } };
  const turn = await prepareTurn(drivers, { ...rollout, work }, { unit, state: 'Held' });
  if ('problem' in turn) return undefined;
  return 'unit' in turn && turn.state === 'Completed' && !turn.reason
    ? { state: 'Completed', reason: `mended by repair ${repair}`, repair }
    : {
        state: 'Failed',
        reason: `back in service after repair ${repair}, but not proven to match the manifest`,
        repair,
      };
}
