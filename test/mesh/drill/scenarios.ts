// Each scenario begins with the model running on all four ranks, and leaves the site's hardware mended.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { readGate } from '../../../src/mesh/protocol/operations.js';
import { MTU, RANKS, readModelRecord } from '../../../src/sim/mesh/files.js';
import type { Drill } from './drill.js';
import { FOLDER, ip, kernelObjects, plug } from './rig.js';

/** What a stop may take on a busy machine, beyond the probes' own cadence. */
const SLACK_MS = 5000;
const PORT = 'enp1s0f0np0';

const readJson = (file: string) => JSON.parse(readFileSync(file, 'utf8'));
const sleepUntil = (time: number) => sleep(Math.max(0, time - Date.now()));

/** The same share of the grace as a switch reboot of 101 s is of 300 s. */
async function survive(drill: Drill, began: number, latches: [number, string][], mend: () => void) {
  for (const [rank, latch] of latches) await drill.untilLatched(rank, latch);
  assert.equal((await readGate(drill.client)).open, false);
  drill.timeline.say('drill', 'the gate is closed');
  await sleepUntil(began + (drill.timing.graceMs * 101) / 300);
  drill.assertServing();
  mend();
  await drill.operator('gate');
  drill.assertServing();
  drill.timeline.say('drill', 'the gate is open, and the same four model processes are running');
}

async function expire(drill: Drill, began: number, reasons: string[][]) {
  const { graceMs, roundMs, peerTimeoutMs } = drill.timing;
  const latest = graceMs + 2 * (roundMs + peerTimeoutMs) + SLACK_MS;
  for (const rank of RANKS) {
    const { at, reason } = await drill.untilStopped(rank, latest + SLACK_MS);
    assert(at - began >= graceMs, `rank ${rank} stopped early, after ${at - began} ms`);
    assert(at - began <= latest, `rank ${rank} stopped late, after ${at - began} ms`);
    assert(reasons[rank].includes(reason), `rank ${rank} gave the reason ${reason}`);
  }
}

async function allStop(drill: Drill, ranks = RANKS) {
  const stops = [];
  for (const rank of ranks) stops.push(await drill.untilStopped(rank));
  return stops;
}

function faultDuringOutage(what: string, strike: () => unknown, expected: RegExp, mend?: () => unknown) {
  return async (drill: Drill) => {
    drill.dropAddress(1);
    await drill.untilLatched(1, 'management');
    drill.assertServing();
    const struck = drill.act(what, strike);
    const { at, reason, message } = await drill.untilStopped(1);
    assert.equal(reason, 'fabric_fault');
    assert.match(message, expected);
    assert(at - struck <= drill.timing.checkMs + SLACK_MS, `the stop took ${at - struck} ms`);
    drill.restoreAddress(1);
    await allStop(drill);
    mend?.();
  };
}

function setCable(state: 'up' | 'down') {
  const ends = [plug(1, { clockwise: true, pciFunction: 0 }), plug(2, { clockwise: false, pciFunction: 0 })];
  ip(undefined, ...ends.map((end) => `link set ${end} ${state}`));
}

/** A kill, and what the systemd unit does after one: clean up, and start the agent again. */
async function restartAgent(drill: Drill, rank: number, config?: string) {
  const [cleanup, successor] = await Promise.all([drill.onCue(rank, 'cleanup'), drill.onCue(rank, 'run', config)]);
  await drill.agentExit(rank, 'SIGKILL');
  cleanup.stdin.end();
  assert.deepEqual(await once(cleanup, 'exit'), [0, null]);
  assert.equal(readModelRecord(FOLDER, rank).alive, false);
  assert.deepEqual(kernelObjects(rank), []);
  drill.timeline.say('drill', `it has been cleaned up after, and is started again${config ? ' with another key' : ''}`);
  await drill.startAgent(rank, successor);
}

async function stopAgents(drill: Drill) {
  await drill.operator('stop');
  await Promise.all(RANKS.map((rank) => drill.agentExit(rank, 'SIGTERM')));
  assert.deepEqual(RANKS.flatMap(kernelObjects), []);
}

/** The first to notice gives the reason. The others may hear of it from that one. */
function assertNoticed(stops: { reason: string }[], expected: string) {
  const reasons = new Set(stops.map(({ reason }) => reason));
  reasons.delete('peer_not_ready');
  assert.deepEqual([...reasons], [expected]);
}

export const scenarios: Record<string, (drill: Drill) => Promise<void>> = {
  async 'An address is dropped and restored'(drill) {
    const began = drill.dropAddress(1);
    const latches = RANKS.map((rank) => [rank, rank === 1 ? 'management' : 'peer']);
    await survive(drill, began, latches, () => drill.restoreAddress(1));
    await drill.untilRecorded(1, /^management_degraded/, began);
  },

  async 'The switch goes down and comes up'(drill) {
    const began = drill.setSwitch('down');
    const latches = RANKS.map((rank) => [rank, 'peer']);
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
    await expire(drill, began, Array(4).fill(['peer_outage']));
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
    const [{ pid }] = Object.values(readJson(join(drill.ranks[3].stateDir, 'markers.json')).markers);
    drill.act('a marker of rank 3 is killed', () => process.kill(pid, 'SIGKILL'));
    const stops = await allStop(drill);
    assert.equal(stops[3].reason, 'marker_exit');
    assertNoticed(stops, 'marker_exit');
  },

  async 'A peer is restarted'(drill) {
    await restartAgent(drill, 2);
    assertNoticed(await allStop(drill, [0, 1, 3]), 'peer_restarted');
  },

  async 'A peer comes back with a wrong key'(drill) {
    const config = join(FOLDER, 'wrong.json');
    writeFileSync(join(FOLDER, 'wrong.key'), randomBytes(32), { mode: 0o600 });
    writeFileSync(config, JSON.stringify({ ...readJson(drill.ranks[0].config), key_file: 'wrong.key' }));
    await restartAgent(drill, 0, config);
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
