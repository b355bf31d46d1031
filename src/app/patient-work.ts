// The patient work whose trays are still in service, from the record.
import { createCalendars } from '../core/calendar/aim.js';
import { chooseSteers, steerLimit } from '../core/drain/steer.js';
import type { Story, RolloutStory } from '../core/record/story.js';
import { unitsThat, isPending } from '../core/rollout/record.js';
import { traysIn, traysLimit } from '../core/site/budget.js';
import type { GuardAnswer } from '../core/site/guarding.js';
import type { NodeRef } from '../core/site/node.js';
import type { Topology } from '../core/site/topology.js';
import { traysAmong } from '../drivers/guards/names.js';
import type { Drivers } from './drivers.js';
import { requireCaughtUp } from './record/follower.js';
import { impactsOf } from './unit-impacts.js';
import { useOf } from './use.js';

/** An operation, or a unit of a rollout. */
export interface WaitingWork {
  /** Of the operation, or of the rollout. */
  id: string;
  nodes: readonly NodeRef[];
  waitingSince: number;
  ignoresWindows: boolean;
  ignoredAlerts: readonly string[];
}

export interface PatientWork {
  /** It changes whenever the work does. Empty if there is none. */
  stamp: string;
  waitingIn(topology: Topology): WaitingWork[];
}

/** Returns how to read it. An operation is loaded once, and a rollout whenever it has moved. */
export function createPatientWorkReader({ store, follower }: Drivers): () => Promise<PatientWork> {
  let known = new Map<string, { eventCount: number; story?: Story }>();
  return async () => {
    requireCaughtUp(follower);
    const [operations, rollouts] = await Promise.all([
      store.list({ subject: 'operation', state: 'Scheduled' }),
      store.list({ subject: 'rollout', isOpen: true }),
    ]);
    const now: typeof known = new Map();
    for (const { id, subject, eventCount } of [
      ...operations,
      ...rollouts.filter(({ state }) => state !== 'Held'),
    ].reverse()) {
      const earlier = known.get(id);
      if (earlier && (!earlier.story || subject === 'operation' || earlier.eventCount === eventCount))
        now.set(id, earlier);
      else {
        const story = (await store.load(id))?.story;
        if (story) now.set(id, { eventCount, story: story.timing.isPatient ? story : undefined });
      }
    }
    known = now;
    const stories = [...now.values()].flatMap(({ story }) => story ?? []);
    return {
      stamp: stories.map((story) => `${story.id} ${story.subject === 'rollout' && pendingUnits(story).length}`).join(),
      waitingIn: (topology) => stories.flatMap((story) => waitingIn(story, topology)),
    };
  };
}

function pendingUnits({ record }: RolloutStory): number[] {
  return record.stop ? [] : unitsThat(record, isPending);
}

function waitingIn(story: Story, topology: Topology): WaitingWork[] {
  const about = {
    id: story.id,
    waitingSince: story.timing.from,
    ignoresWindows: story.bypasses.includes('ignore_windows'),
  };
  if (story.subject === 'operation') return [{ ...about, nodes: story.record.nodes, ignoredAlerts: [] }];
  const impacts = impactsOf(story.input, topology);
  const ignoredAlerts = story.input.request.ignoredHealthAlertClassifications;
  return pendingUnits(story).map((unit) => ({ ...about, nodes: impacts[unit] ?? [], ignoredAlerts }));
}

/** The work whose trays are to be steered, given those that are already. */
export function nextInLine<Work extends Omit<WaitingWork, 'id' | 'ignoredAlerts'>>(
  { guards, gpusPerTray, budget, calendar }: Drivers,
  topology: Topology,
  waiting: readonly Work[],
  answers: readonly GuardAnswer[],
  steered: ReadonlySet<string>,
  now: number,
): Work[] {
  const calendarOfWork = createCalendars(calendar());
  const candidates = waiting.map((work) => ({
    ...work,
    ...useOf(guards, answers, work.nodes, gpusPerTray, now),
    names: traysAmong(work.nodes).map(({ id }) => id),
    calendar: work.ignoresWindows
      ? undefined
      : calendarOfWork(work.nodes.flatMap(({ id }) => topology.nodes.get(id) ?? [])),
  }));
  return chooseSteers(candidates, steered, steerLimit(traysIn(topology), traysLimit(budget, topology)), now);
}
