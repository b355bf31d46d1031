import type { Backend } from '../api/backend.js';
import { expectedEndOf } from '../api/rollouts-end.js';
import { withSteers } from '../core/drain/steer.js';
import type { RolloutCard, UnitView } from '../core/fleet-page.js';
import { operationIdFor } from '../core/ids.js';
import { workflowIdOf } from '../core/names.js';
import { commandsForRollout, withoutCommands, isFailedCanary } from '../core/operation/next-commands.js';
import { isFinal } from '../core/operation/record.js';
import { CostSum } from '../core/record/cost.js';
import type { RolloutStory } from '../core/record/story.js';
import { goingBackFrom } from '../core/rollout/going-back.js';
import { rolloutWorkflowId } from '../core/rollout/input.js';
import { isFailing, isOpen, isPending, unitsThat, type UnitProgress } from '../core/rollout/record.js';
import { shortenIds } from '../core/text.js';
import { siteTime } from '../drivers/clock.js';
import { cardsOf, requestOf, tally } from './cards.js';

const OPEN_SHOWN = 20;
const ENDED_SHOWN = 2;
const LANES = 16;
const UNITS_NAMED = 8;

/** The open rollouts, and the last that ended since a time. */
export async function readRolloutCards(backend: Backend, since: number): Promise<RolloutCard[]> {
  const { store } = backend;
  const open = await store.listStories({ subject: 'rollout', isOpen: true }, { limit: OPEN_SHOWN });
  const ended = await store.listStories({ subject: 'rollout', since, isOpen: false }, { limit: ENDED_SHOWN });
  const stories = [...open, ...ended];
  return Promise.all(stories.flatMap((story) => (story.subject === 'rollout' ? rolloutCard(backend, story) : [])));
}

export function unitViews({ id, input, record }: RolloutStory): UnitView[] {
  return record.units.map((progress, unit) => {
    const { state, without, attempt, repair, reason = '' } = progress;
    const waits = isFinal(record.state) ? 'Never begun' : 'Waiting';
    return {
      label: shortenIds(input.units[unit]?.label ?? ''),
      state: without === 'skipped' ? 'Skipped' : isPending(progress) ? waits : state,
      reason: shortenIds(withoutCommands(reason)),
      operation: isPending(progress) || without ? undefined : (repair ?? operationIdFor(id, { unit, attempt })),
    };
  });
}

export async function rolloutCard(backend: Backend, story: RolloutStory): Promise<RolloutCard> {
  const { store, gpusPerTray } = backend;
  const { id, input, record, summary } = story;
  const named = (test: (unit: UnitProgress) => boolean): RolloutCard['waiting'] => {
    const places = unitsThat(record, test);
    return {
      total: places.length,
      labels: places.slice(0, UNITS_NAMED).map((at) => shortenIds(input.units[at]?.label ?? '')),
    };
  };
  const commands = commandsForRollout(id, record);
  const steers = isFinal(record.state) ? undefined : await store.bookmark('steers');
  const started = record.units.flatMap((unit, at) => (isPending(unit) || unit.without ? [] : [{ ...unit, at }]));
  const interest = (unit: UnitProgress): number =>
    isFailing(unit) ? 3 : unit.state === 'In Progress' ? 2 : Number(isOpen(unit));
  const shown = started
    .toSorted((a, b) => interest(b) - interest(a) || b.at - a.at)
    .slice(0, LANES)
    .sort((a, b) => a.at - b.at);

  const cost = new CostSum({ since: 0, until: siteTime(), gpusPerTray });
  const own = await store.listStays({ origin: `rollout ${id}` });
  const repairs = await store.listStays({ ids: record.units.flatMap(({ repair }) => repair ?? []) });
  for (const operation of [...own, ...repairs]) cost.add(operation);
  const earlierAttempts = record.units.reduce((sum, { attempt = 0 }) => sum + attempt, 0);

  const lanes = shown.map(async ({ at, attempt, repair, wave = 0, state }) => {
    const operation = operationIdFor(id, { unit: at, attempt });
    const stories = await store.listStories({ ids: repair ? [operation, repair] : [operation] });
    const cards = cardsOf(stories, gpusPerTray).sort((a, b) => a.request.at - b.request.at);
    return {
      id: operation,
      label: shortenIds(input.units[at]?.label ?? ''),
      wave,
      state,
      workflowId: cards.find((card) => card.id === operation)?.workflowId ?? workflowIdOf(operation),
      lane: cards.flatMap(({ lane }) => lane),
    };
  });
  return {
    id,
    workflowId: rolloutWorkflowId(id),
    state: record.state,
    summary,
    reason: shortenIds(withSteers(withoutCommands(record.reason), id, steers)),
    request: requestOf(record.audit),
    commands: record.units.some(isFailedCanary)
      ? [goingBackFrom(input, record) ?? [], commands].flat()
      : commands.concat(goingBackFrom(input, record) ?? []),
    finishBy: story.timing.finishBy,
    outlook: await expectedEndOf(backend, story),
    waiting: named((unit) => isPending(unit) && !unit.without && !isFinal(record.state)),
    skipped: named(({ without }) => without === 'skipped'),
    gpuHours: cost.result().total.gpuHours,
    uncounted: Math.max(0, started.length + earlierAttempts - own.length),
    until: isFinal(record.state) ? record.changedAt : siteTime(),
    states: tally(record.units.map(({ state }) => state)),
    lanes: await Promise.all(lanes),
  };
}
