// Scenarios for a ring. Each begins with the model running on all four ranks, and leaves the site's hardware mended.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { stopModel } from '../../../src/mesh/protocol/start-stop.js';
import { MTU } from '../../../src/sim/mesh/files.js';
import type { Drill } from './drill.js';
import { FOLDER, ip, kernelObjects, PORT, readJson } from './rig.js';
import {
  allStop,
  assertNoticed,
  expire,
  faultDuringOutage,
  killMarker,
  killModel,
  restartAgent,
  restartWithWrongKey,
  setCable,
  sleepUntil,
  stopAgents,
  survive,
} from './steps.js';

export const scenarios: Record<string, (drill: Drill) => Promise<void>> = {
  async 'An address is dropped and restored'(drill) {
    const began = drill.dropAddress(1);
    const latches = drill.all.map((rank) => [rank, rank === 1 ? 'management' : 'peer']);
    await survive(drill, began, latches, () => drill.restoreAddress(1));
    await drill.untilRecorded(1, /^management_degraded/, began);
  },

  async 'The switch goes down and comes up'(drill) {
    const began = drill.setSwitch('down');
    const latches = drill.all.map((rank) => [rank, 'peer']);
    await survive(drill, began, latches, () => drill.setSwitch('up'));
  },

  async 'Temporal is down for twice the grace'(drill) {
    await drill.temporal.stop();
    const began = drill.act('Temporal has stopped', () => undefined);
    // An outage inside the outage, so that the agents have something that they cannot report.
    drill.dropAddress(2);
    await drill.untilLatched(2, 'management');
    drill.restoreAddress(2);
    await sleepUntil(began + 2 * drill.timing.graceMs);
    await drill.operator('gate');
    drill.assertServing();
    await drill.temporal.start();
    drill.timeline.say('drill', 'Temporal is back');
    await drill.untilRecorded(2, /^management_degraded/, began);
    drill.assertServing();
  },

  async 'An address stays away past the bound'(drill) {
    const began = drill.dropAddress(1);
    const peer = ['peer_outage', 'peer_not_ready'];
    await expire(drill, began, [peer, ['management_outage'], peer, peer]);
    await drill.untilRecorded(1, /ordering the stop/, began);
    drill.restoreAddress(1);
    await drill.untilRecorded(1, /^failed.*management_outage/, began);
  },

  async 'The switch stays down past the bound'(drill) {
    const began = drill.setSwitch('down');
    await expire(drill, began, Array(4).fill(['peer_outage', 'peer_not_ready']));
    drill.setSwitch('up');
  },

  'An MTU fault during an outage': faultDuringOutage(
    `${PORT} of rank 1 drops to MTU 1500`,
    () => ip(1, `link set ${PORT} mtu 1500`),
    /has MTU 1500/,
    () => ip(1, `link set ${PORT} mtu ${MTU}`),
  ),

  'A route goes missing during an outage': faultDuringOutage(
    'a route of rank 1 is deleted',
    () => ip(1, 'route del 10.70.2.2/32'),
    /route 10\.70\.2\.2 is missing/,
  ),

  'A fabric cable is pulled during an outage': faultDuringOutage(
    'the cable between ranks 1 and 2 is pulled',
    () => setCable('down'),
    /no carrier|link that is down/,
    () => setCable('up'),
  ),

  async 'A marker is killed'(drill) {
    killMarker(drill, 3);
    const stops = await allStop(drill);
    assert.equal(stops[3].reason, 'marker_exit');
    assertNoticed(stops, 'marker_exit');
  },

  async 'A stop fails, and then a model crashes'(drill) {
    drill.dropAddress(1);
    await assert.rejects(stopModel(drill.client), /nothing was stopped.*--reachable/);
    drill.restoreAddress(1);
    await drill.operator('gate');
    drill.assertServing();
    killModel(drill, 2);
    assertNoticed(await allStop(drill), 'model_exit');
    const [start, check] = await Promise.all([drill.mnme('start', '--timeout', '0'), drill.mnme('status', '--check')]);
    assert.deepEqual([start.ok, check.ok], [false, false]);
    assert.deepEqual(drill.restarts(), Array(4).fill({ starts: 0, alive: false }));
    await drill.operator('recover');
    await drill.operator('start');
    await drill.operator('status', '--check');
  },

  async 'A peer is restarted'(drill) {
    await restartAgent(drill, 2);
    assertNoticed(await allStop(drill, [0, 1, 3]), 'peer_restarted');
  },

  async 'A peer comes back with a wrong key'(drill) {
    await restartWithWrongKey(drill, 0);
    assertNoticed(await allStop(drill, [1, 2, 3]), 'peer_untrusted');
    const gate = await drill.mnme('gate', '--timeout', '0');
    assert.equal(gate.ok, false);
    assert.match(gate.output, /rank 0 is untrusted/);
    await drill.agentExit(0, 'SIGTERM');
  },

  async 'The agents are stopped, and an address is absent at start-up'(drill) {
    assert.equal(kernelObjects(1).length, 6);
    await stopAgents(drill);
    drill.dropAddress(1);
    await drill.startAgent(1);
    assert.equal(await drill.agentExit(1), 1);
    assert.match(drill.logs(1).at(-1).msg, /management address 10\.20\.0\.12 is absent/);
    assert.deepEqual(kernelObjects(1), []);
    drill.restoreAddress(1);
  },

  async 'The ring is changed to gateway routes'(drill) {
    await stopAgents(drill);
    const file = join(FOLDER, 'topology.json');
    writeFileSync(file, JSON.stringify({ ...readJson(file), endpoint_route_strategy: 'adjacent_gateway' }));
    await drill.serve();
    assert.match(kernelObjects(0).join('\n'), /^10\.70\.1\.2 via 10\.70\.0\.2 dev enp1s0f0np0 src 10\.70\.0\.1/m);
    await stopAgents(drill);
  },
};
