import pMap from 'p-map';
import type { Backend } from '../api/backend.js';
import { readProgress } from '../api/rollouts-read.js';
import { listRuns, quote } from '../api/visibility.js';
import { OPEN_ROLLOUTS } from '../app/held-rollouts.js';
import { inputOf } from '../app/runs.js';
import { operationIdFor } from '../app/start-operation.js';
import type { RolloutCard } from '../core/fleet-page.js';
import { workflowIdOf } from '../core/names.js';
import { commandsForRollout, withoutCommands } from '../core/operation/next-commands.js';
import { isFinal } from '../core/operation/record.js';
import { goingBackFrom } from '../core/rollout/going-back.js';
import { rolloutSummary, rolloutWorkflowId, type RolloutInput } from '../core/rollout/input.js';
import { isFailing, isOpen, isPending, type RolloutRecord } from '../core/rollout/record.js';
import { shortenIds } from '../core/text.js';
import { siteTime } from '../drivers/clock.js';
import { requestOf, tally, type Cards } from './cards.js';

const OPEN_SHOWN = 20;
const ENDED_SHOWN = 2;
const LANES = 16;
/** Ended operations that one round reads. The cost of a large rollout fills in over several. */
const READS = 40;

/** The open rollouts, and the last that ended since a time. */
export function createRolloutReader(backend: Backend, cards: Cards): (since: Date) => Promise<RolloutCard[]> {
  let known = new Map<string, { input: RolloutInput; record: RolloutRecord }>();
  return async (since) => {
    const ended = `WorkflowType = 'rollout' AND ExecutionStatus != 'ContinuedAsNew' AND CloseTime >= ${quote(since.toISOString())}`;
    const lists = await Promise.all([
      listRuns(backend, OPEN_ROLLOUTS, { pageSize: OPEN_SHOWN, pageToken: '' }),
      listRuns(backend, ended, { pageSize: ENDED_SHOWN, pageToken: '' }),
    ]);
    const ids = new Set(lists.flatMap(({ runs }) => runs.map(({ workflowId }) => workflowId)));
    const readings = [...ids].map(async (workflowId) => {
      const last = known.get(workflowId);
      if (last && isFinal(last.record.state)) return [workflowId, last] as const;
      const input = last?.input ?? (await inputOf<RolloutInput>(backend.temporal, workflowId));
      return [workflowId, { input, record: await readProgress(backend, input, last?.record) }] as const;
    });
    known = new Map(await Promise.all(readings));
    return Promise.all([...known.values()].map(({ input, record }) => rolloutCard(input, record, cards)));
  };
}

async function rolloutCard(input: RolloutInput, record: RolloutRecord, cards: Cards): Promise<RolloutCard> {
  const { id } = input;
  const started = record.units.flatMap((unit, at) =>
    isPending(unit) || unit.without
      ? []
      : [{ ...unit, at, id: operationIdFor(id, { unit: at, attempt: unit.attempt }) }],
  );
  const interest = (unit: (typeof started)[number]): number =>
    isFailing(unit) ? 3 : unit.state === 'In Progress' ? 2 : Number(isOpen(unit));
  const ranked = started.toSorted((a, b) => interest(b) - interest(a) || b.at - a.at);
  const shown = ranked.slice(0, LANES).sort((a, b) => a.at - b.at);

  // One that is still queued has cost nothing. One that gave its nodes back has.
  const costly = [
    ...ranked.flatMap((unit) => (unit.state === 'Scheduled' ? [] : [unit.id, ...(unit.repair ? [unit.repair] : [])])),
    ...record.units.flatMap(({ attempt = 0 }, unit) =>
      Array.from({ length: attempt }, (_, earlier) => operationIdFor(id, { unit, attempt: earlier })),
    ),
  ];
  const wanted = [...shown.map((unit) => unit.id), ...costly.filter((one) => !cards.known(one)).slice(0, READS)];
  const read = new Map(await pMap(wanted, async (one) => [one, await cards.read(one)] as const, { concurrency: 8 }));
  const counted = costly.flatMap((one) => read.get(one) ?? cards.known(one) ?? []);

  return {
    id,
    workflowId: rolloutWorkflowId(id),
    state: record.state,
    summary: rolloutSummary(input),
    reason: shortenIds(withoutCommands(record.reason)),
    request: requestOf(record.audit),
    commands: commandsForRollout(id, record.state, record.stop?.kind === 'paused').concat(
      goingBackFrom(input, record) ?? [],
    ),
    gpuHours: counted.reduce((sum, { gpuHours }) => sum + gpuHours, 0),
    uncounted: costly.length - counted.length,
    until: isFinal(record.state) ? record.changedAt : siteTime(),
    states: tally(record.units.map(({ state }) => state)),
    lanes: shown.map((unit) => ({
      label: shortenIds(input.units[unit.at]?.label ?? ''),
      wave: unit.wave ?? 0,
      state: unit.state,
      workflowId: read.get(unit.id)?.workflowId ?? workflowIdOf(unit.id),
      lane: [unit.id, unit.repair ?? ''].flatMap((one) => (read.get(one) ?? cards.known(one))?.lane ?? []),
    })),
  };
}
