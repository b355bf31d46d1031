// What the scenarios of a mesh with recovery, the site's programs and planned outages share.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { readGate } from '../../../src/mesh/protocol/gate.js';
import { meshStatus } from '../../../src/mesh/protocol/status.js';
import type { Drill } from './drill.js';
import { FOLDER, SWITCH_ADDRESS } from './rig.js';
import { TEMPORAL_PORT } from './temporal.js';

export const MAX_TRIES = 2;
const SETTLE_MS = 1000;
export const WEDGED = join(FOLDER, 'wedged');
/** Like a request to the model's API, it goes over the management network. */
const LIVENESS = ['bash', '-c', `[ ! -e ${WEDGED} ] && : < /dev/tcp/${SWITCH_ADDRESS}/${TEMPORAL_PORT}`];

export const FEATURES = {
  auto_recover: { max_tries: MAX_TRIES, backoff_seconds: 0.25, settle_seconds: SETTLE_MS / 1000 },
  before_start: ['true'],
  liveness: { run: LIVENESS, after_seconds: 0, every_seconds: 0.5, timeout_seconds: 5, failures: 3 },
  max_planned_outage_seconds: 86_400,
};

export const serves = (drill: Drill, times: number) =>
  drill.restarts().every(({ starts, alive }) => alive && starts === times);
export const events = (drill: Drill, rank: number, name: string) =>
  drill.logs(rank).filter(({ event }) => event === name);

export async function untilBack(drill: Drill) {
  await drill.until('the model serves again', () => serves(drill, 1));
  await drill.until('nothing is amiss', async () => (await meshStatus(drill.client)).problems.length === 0);
  assert(serves(drill, 1));
  drill.timeline.say('drill', 'the model serves again unaided, and was started once on each rank');
}

/** Waits for longer than a recovery would need from here. */
export async function assertStaysDown(drill: Drill, needsMs: number) {
  await sleep(needsMs + SETTLE_MS + 2 * drill.timing.roundMs);
  assert.deepEqual(
    drill.restarts(),
    drill.all.map(() => ({ starts: 0, alive: false })),
  );
  drill.timeline.say('drill', 'the model has not been started');
}

export const untilGateOpens = (drill: Drill) =>
  drill.until('the gate opens', async () => (await readGate(drill.client)).open);

/** For longer than any scenario lasts. */
export const planOutage = (drill: Drill) =>
  drill.operator('expect-outage', '--for', `${(20 * drill.timing.graceMs) / 1000}s`, '--reason', 'a new switch');
