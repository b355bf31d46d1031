// Scenarios for a mesh that has recovery, the site's programs and planned outages switched on.
import assert from 'node:assert/strict';
import { rmSync, writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { stopModel } from '../../../src/mesh/protocol/start-stop.js';
import { meshStatus } from '../../../src/mesh/protocol/status.js';
import { MTU } from '../../../src/sim/mesh/files.js';
import type { Drill } from './drill.js';
import {
  assertStaysDown,
  events,
  FEATURES,
  MAX_TRIES,
  planOutage,
  serves,
  untilBack,
  untilGateOpens,
  WEDGED,
} from './recovery-steps.js';
import { ip, PORT } from './rig.js';
import {
  allStop,
  assertNoticed,
  expire,
  faultDuringOutage,
  killMarker,
  killModel,
  restartWithWrongKey,
  setCable,
  sleepUntil,
} from './steps.js';

const livenessFailures = (drill: Drill, rank: number) =>
  drill.logs(rank).filter(({ msg }) => msg.startsWith('liveness failed')).length;

export const recoveryScenarios: Record<string, (drill: Drill) => Promise<void>> = {
  async 'Recovery: an outage lasts past the grace'(drill) {
    const began = drill.dropAddress(1);
    const peer = ['peer_outage', 'peer_not_ready'];
    await expire(drill, began, [peer, ['management_outage'], peer, peer]);
    drill.restoreAddress(1);
    await untilBack(drill);
  },

  async 'Recovery: a link flaps until the mesh gives up'(drill) {
    const began = Date.now();
    const hasGivenUp = () =>
      drill.all.every((rank) => events(drill, rank, 'mesh_needs_person').some(({ msg }) => /gave up/.test(msg)));
    for (let flaps = 1; !hasGivenUp(); flaps++) {
      assert(flaps <= MAX_TRIES + 1, 'it was tried too often');
      drill.act('the cable between ranks 1 and 2 is pulled', () => setCable('down'));
      await drill.until('the model stops', () => drill.restarts().every(({ alive }) => !alive));
      drill.act('the cable is plugged in', () => setCable('up'));
      await drill.until('it serves or gives up', () => serves(drill, flaps) || hasGivenUp());
    }
    assert(drill.restarts().every(({ starts, alive }) => starts > 0 && !alive));
    const check = await drill.mnme('status', '--check');
    assert.equal(check.ok, false);
    assert.match(check.output, /needs_person[^]*gave up after 2 tries/);
    await drill.untilRecorded(1, /needs_person: gave up/, began);
  },

  async 'Recovery: a fault comes after a planned stop'(drill) {
    await stopModel(drill.client);
    killMarker(drill, 3);
    await drill.until('rank 3 fails', () => events(drill, 3, 'mesh_failure').length > 0);
    await untilGateOpens(drill);
    await assertStaysDown(drill, 0);
  },

  async 'Recovery: a model crashes under a maintenance mark'(drill) {
    await drill.client.command(2, { action: 'mark', operation: 'firmware' });
    killModel(drill, 0);
    await allStop(drill);
    await sleep(2 * drill.timing.checkMs);
    assert.deepEqual(
      (await meshStatus(drill.client)).ranks.filter(({ phase }) => phase === 'starting' || phase === 'armed'),
      [],
    );
    // Without the reset that a whole release sends, which would hide a recovery that the mark had only put off.
    for (const action of ['release', 'forget']) await drill.client.command(2, { action, operation: 'firmware' });
    drill.timeline.say('drill', 'the mark is taken off');
    await untilGateOpens(drill);
    await assertStaysDown(drill, 0);
  },

  async 'Recovery: a peer has a wrong key for a while'(drill) {
    await restartWithWrongKey(drill, 0);
    await drill.until('the peers give up', () =>
      [1, 2, 3].every((rank) => events(drill, rank, 'mesh_needs_person').length > 0),
    );
    const successor = await drill.onCue(0, 'run');
    await drill.agentExit(0, 'SIGTERM');
    await drill.startAgent(0, successor);
    await drill.until('rank 0 answers', async () => (await drill.client.poll([0]))[0].kind === 'answered');
    await assertStaysDown(drill, drill.timing.checkMs);
    const { gateOpen, needsPerson } = await meshStatus(drill.client);
    assert.equal(gateOpen, false);
    assert.match(needsPerson, /untrusted/);
  },

  async 'Liveness: the model is wedged'(drill) {
    drill.act('the model stops answering', () => writeFileSync(WEDGED, ''));
    await drill.until('a rank fails', () => drill.all.some((rank) => events(drill, rank, 'mesh_failure').length > 0));
    rmSync(WEDGED);
    assertNoticed(await allStop(drill), 'model_wedged');
    await untilBack(drill);
  },

  async 'Liveness: the program fails only during a management outage'(drill) {
    drill.dropAddress(1);
    await drill.until(
      'liveness has failed often enough',
      () => livenessFailures(drill, 1) > FEATURES.liveness.failures,
    );
    // Or a poll that is yet to time out would close the gate again, in the next scenario.
    for (const rank of [0, 2, 3]) await drill.untilLatched(rank, 'peer');
    drill.restoreAddress(1);
    await untilGateOpens(drill);
    drill.assertServing();
  },

  async 'A planned outage lasts twice the grace, and then a fabric fault comes inside it'(drill) {
    const { graceMs } = drill.timing;
    await planOutage(drill);
    const began = drill.setSwitch('down');
    await sleepUntil(began + 2 * graceMs);
    drill.assertServing();
    drill.setSwitch('up');
    await untilGateOpens(drill);
    drill.assertServing();
    drill.timeline.say('drill', 'the gate is open, and the same model processes are running');
    await drill.untilRecorded(1, /^peer_degraded.*an outage is planned: a new switch/, began);

    await faultDuringOutage(
      `${PORT} of rank 1 drops to MTU 1500`,
      () => ip(1, `link set ${PORT} mtu 1500`),
      /has MTU 1500/,
      () => ip(1, `link set ${PORT} mtu ${MTU}`),
    )(drill);
    await drill.operator('expect-outage', '--cancel');
  },
};
