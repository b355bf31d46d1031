// The work that a map of the fleet names.

import type { ClaimView } from '../core/ledger/views.js';
import { listingOf } from '../core/record/listing.js';
import { nodesOf, type Story } from '../core/record/story.js';
import { takesIn } from '../core/site/fleet.js';
import type { FleetOperation } from '../gen/mnme/v1/maintenance.js';
import type { Backend } from './backend.js';
import { endToWire, expectedEndOf } from './rollouts-end.js';

const LISTED = { operations: 4, takes: 20, rollouts: 20 };
const ANSWER_MS = 3000;

export interface FleetWork {
  operations: FleetOperation[];
  heldRollouts: FleetOperation[];
  rollouts: FleetOperation[];
  /** The ids of the nodes that are in service still, for jobs that end in time. */
  booked: Set<string>;
  /** Also those that wait outside the ledger. */
  queued: number;
  problems: string[];
}

/** Without the record, it has what the ledger knows. */
export async function readWork(backend: Backend, claims: readonly ClaimView[]): Promise<FleetWork> {
  const { store, follower, temporal } = backend;
  const waiting = { subject: 'operation', state: 'Scheduled' } as const;
  const unbegun = claims.flatMap(({ id, standing, touched }) => (standing === 'running' && !touched ? id : []));
  const [queued, newest, rollouts, underWay, booking] = await Promise.all([
    store.count(waiting),
    store.list(waiting, { limit: LISTED.operations }),
    store.list({ subject: 'rollout', state: 'Held' }, { limit: LISTED.rollouts }),
    store.listStories({ subject: 'rollout', isOpen: true }, { limit: LISTED.rollouts }),
    store.listStories({ ids: unbegun, phase: 'booked' }),
  ]).catch(() => [0, [], [], [], []] as const);

  const standing = (wanted: ClaimView['standing']): string[] =>
    claims.filter((claim) => claim.standing === wanted).map(({ id }) => id);
  const queue = [...new Set([...standing('waiting'), ...newest.map(({ id }) => id)])];
  const chosen = new Set([
    ...takesIn(claims)
      .slice(0, LISTED.takes)
      .map(({ id }) => id),
    ...[standing('held'), standing('running'), queue].flatMap((ids) => ids.slice(0, LISTED.operations)),
  ]);

  const headOf = async (id: string, read: (id: string) => Promise<Story | undefined>): Promise<FleetOperation> => {
    const story = await temporal.withDeadline(Date.now() + ANSWER_MS, () => read(id)).catch(() => undefined);
    const { state = 'Unknown', summary = '' } = story ? listingOf(story) : {};
    return {
      id: { value: id },
      state,
      summary,
      reason: story?.record.reason ?? 'its workflow does not answer',
      ...endToWire(story, await expectedEndOf(backend, story)),
    };
  };
  const [operations, stopped] = await Promise.all([
    Promise.all([...chosen].map((id) => headOf(id, follower.readOperation))),
    Promise.all(rollouts.map(({ id }) => headOf(id, follower.readRollout))),
  ]);
  const why = follower.whyBehind();
  return {
    operations,
    // One that does not answer needs a person all the same.
    heldRollouts: stopped.flatMap((one) => (['Held', 'Unknown'].includes(one.state) ? { ...one, state: 'Held' } : [])),
    rollouts: await Promise.all(
      underWay.filter(({ record }) => record.state !== 'Held').map((story) => headOf(story.id, async () => story)),
    ),
    booked: new Set(booking.flatMap(nodesOf).flatMap(({ id, phase }) => (phase === 'booked' ? id : []))),
    queued,
    problems: why ? [`the record is behind: ${why}`] : [],
  };
}
