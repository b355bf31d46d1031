// Scenarios for a pair: what people have decided, and what they must be told.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { meshStatus } from '../../../src/mesh/protocol/status.js';
import { GID_INDEX } from '../../../src/sim/mesh/files.js';
import type { Drill } from './drill.js';
import { assertStaysDown, events, FEATURES, planOutage, untilBack, untilGateOpens } from './recovery-steps.js';
import { FOLDER, inRank, moveGid } from './rig.js';
import { allStop, assertNoticed, killModel, restartAgent, sleepUntil } from './steps.js';

const [WAITING, BUSY, PROBE] = ['waiting', 'busy', 'probe'].map((name) => join(FOLDER, name));
const PATIENT = {
  ...FEATURES,
  auto_recover: { ...FEATURES.auto_recover, backoff_seconds: 3600 },
  before_start: ['sh', '-c', `while [ -e ${BUSY} ]; do : > ${WAITING}; sleep 0.1; done`],
  liveness: { ...FEATURES.liveness, run: [PROBE] },
};

const noModelRuns = (drill: Drill) => drill.restarts().every(({ alive }) => !alive);

async function cutSwitch(drill: Drill) {
  drill.setSwitch('down');
  for (const rank of drill.all) await drill.untilLatched(rank, 'peer');
}

/** The `liveness` that the guide for switching from sparkring gives to rank 0. */
function livenessOfGuide() {
  const guide = readFileSync(new URL('../../../docs/mesh-sparkring.md', import.meta.url), 'utf8');
  return JSON.parse(/```json\n([^`]*"liveness"[^`]*)```/.exec(guide)[1]).liveness;
}

export const decisionScenarios: Record<string, (drill: Drill) => Promise<void>> = {
  async 'A planned outage holds after an agent was killed'(drill) {
    await planOutage(drill);
    const plannedAt = Date.now();
    await restartAgent(drill, 1);
    await untilBack(drill);
    await drill.serve();
    // By then the ranks have compared their plans.
    await sleepUntil(plannedAt + 32_000);
    const began = drill.setSwitch('down');
    await sleepUntil(began + drill.timing.graceMs + 8000);
    drill.assertServing();
    drill.setSwitch('up');
    await untilGateOpens(drill);
    drill.assertServing();
    await drill.operator('expect-outage', '--cancel');
  },

  async 'An agent is stopped on purpose during an outage, and started again'(drill) {
    const successor = await drill.onCue(1, 'run');
    await cutSwitch(drill);
    await drill.agentExit(1, 'SIGTERM');
    await drill.startAgent(1, successor);
    drill.setSwitch('up');
    const askForPerson = async () =>
      (await meshStatus(drill.client)).ranks.every(({ recovery }) => /told to exit/.test(recovery?.detail));
    await drill.until('both ranks ask for a person', askForPerson);
    await assertStaysDown(drill, 2 * drill.timing.checkMs);
  },

  async 'The reachable ranks are stopped during an outage, and their agents killed'(drill) {
    // So that no model ends for its grace, however long the restarts take.
    await planOutage(drill);
    await cutSwitch(drill);
    const { ok, output } = await drill.mnmeOn(1, 'stop', '--reachable');
    assert(ok, output);
    assert.match(output, /stopped on rank 1, and may still run on rank 0/);
    await drill.until('rank 0 joins the stop', () => noModelRuns(drill));
    await Promise.all(drill.all.map((rank) => restartAgent(drill, rank)));
    drill.setSwitch('up');
    await untilGateOpens(drill);
    await assertStaysDown(drill, 0);
    await drill.operator('status', '--check');
    await drill.operator('expect-outage', '--cancel');
  },

  async 'A GID moves when a neighbour restarts'(drill) {
    drill.act('the GID of a port of rank 0 moves', () => moveGid(drill.ranks[0], GID_INDEX, 5));
    await restartAgent(drill, 1);
    await drill.until('a person is asked for', () => events(drill, 0, 'mesh_needs_person').length > 0);
    const check = await drill.mnme('status', '--check');
    assert.equal(check.ok, false);
    assert.match(check.output, /needs_person[^]*has moved from index 3 to index 5.*ip addr del/);
    drill.act('the GID is put back', () => moveGid(drill.ranks[0], 5, GID_INDEX));
    await untilBack(drill);
  },

  async 'A stop during before_start, a recover during the back-off, and a liveness program that is missing'(drill) {
    writeFileSync(PROBE, '#!/bin/sh\n', { mode: 0o700 });
    await drill.serve(PATIENT);
    await drill.operator('stop');
    writeFileSync(BUSY, '');
    const starting = drill.mnme('start');
    await drill.until('before_start runs', () => existsSync(WAITING));
    await drill.operator('stop');
    drill.act('the model has been stopped, and before_start passes', () => rmSync(BUSY));
    const { ok, output } = await starting;
    assert.equal(ok, false);
    assert.match(output, /a stop was asked for/);
    await assertStaysDown(drill, 0);

    await drill.serve();
    killModel(drill, 0);
    await allStop(drill);
    assert.equal((await drill.mnme('status', '--check')).ok, false);
    await drill.operator('recover');
    await untilBack(drill);

    await drill.serve();
    drill.act('the liveness program is deleted', () => rmSync(PROBE));
    const tries = (rank: number) => drill.logs(rank).filter(({ msg }) => msg.startsWith('liveness cannot')).length;
    await drill.until('it has been tried often', () =>
      drill.all.every((rank) => tries(rank) > PATIENT.liveness.failures),
    );
    assert.match((await drill.mnme('status', '--check')).output, /liveness cannot be run on rank 0/);
    drill.assertServing();
    await drill.agentExit(1, 'SIGTERM');
    await drill.startAgent(1);
    assert.equal(await drill.agentExit(1), 1);
    assert.match(drill.logs(1).at(-1).msg, /liveness: .*probe is not there/);
  },

  async "The guide's liveness, on a mesh in which only rank 0 serves"(drill) {
    const liveness = { ...FEATURES.liveness, run: livenessOfGuide().run };
    const serve = `http.createServer((_, reply) => reply.end()).listen(8000, '127.0.0.1', () => console.log('up'))`;
    const [program, ...args] = [...inRank(0), process.execPath, '-e', serve];
    const api = spawn(program, args);
    await once(api.stdout, 'data');
    await drill.serve((rank) => ({ ...FEATURES, liveness: rank === 0 ? liveness : undefined }));
    await sleep(2 * liveness.failures * liveness.every_seconds * 1000);
    drill.assertServing();
    drill.act("rank 0's API goes away", () => api.kill());
    assertNoticed(await allStop(drill), 'model_wedged');
  },
};
