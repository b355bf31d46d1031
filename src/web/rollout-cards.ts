import type { Backend } from '../api/backend.js';
import type { RolloutCard } from '../core/fleet-page.js';
import { operationIdFor } from '../core/ids.js';
import { workflowIdOf } from '../core/names.js';
import { commandsForRollout, withoutCommands } from '../core/operation/next-commands.js';
import { isFinal } from '../core/operation/record.js';
import { CostSum } from '../core/record/cost.js';
import type { RolloutStory } from '../core/record/story.js';
import { goingBackFrom } from '../core/rollout/going-back.js';
import { rolloutWorkflowId } from '../core/rollout/input.js';
import { isFailing, isOpen, isPending, type UnitProgress } from '../core/rollout/record.js';
import { shortenIds } from '../core/text.js';
import { siteTime } from '../drivers/clock.js';
import { loadStories, readCards, requestOf, tally } from './cards.js';

const OPEN_SHOWN = 20;
const ENDED_SHOWN = 2;
const LANES = 16;

/** The open rollouts, and the last that ended since a time. */
export async function readRolloutCards(backend: Backend, since: number): Promise<RolloutCard[]> {
  const { store } = backend;
  const open = await store.list({ subject: 'rollout', isOpen: true }, { limit: OPEN_SHOWN });
  const ended = await store.list({ subject: 'rollout', since, isOpen: false }, { limit: ENDED_SHOWN });
  const stories = await loadStories(store, [...open, ...ended]);
  return Promise.all(stories.flatMap((story) => (story.subject === 'rollout' ? rolloutCard(backend, story) : [])));
}

async function rolloutCard(
  { store, gpusPerTray }: Backend,
  { id, input, record, summary }: RolloutStory,
): Promise<RolloutCard> {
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
    const cards = await readCards(store, [{ id: operation }, ...(repair ? [{ id: repair }] : [])], gpusPerTray);
    return {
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
    reason: shortenIds(withoutCommands(record.reason)),
    request: requestOf(record.audit),
    commands: commandsForRollout(id, record.state, record.stop?.kind === 'paused').concat(
      goingBackFrom(input, record) ?? [],
    ),
    gpuHours: cost.result().total.gpuHours,
    uncounted: Math.max(0, started.length + earlierAttempts - own.length),
    until: isFinal(record.state) ? record.changedAt : siteTime(),
    states: tally(record.units.map(({ state }) => state)),
    lanes: await Promise.all(lanes),
  };
}
