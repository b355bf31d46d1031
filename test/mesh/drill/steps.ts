// Steps that several scenarios share.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { readGate } from '../../../src/mesh/protocol/gate.js';
import { readModelRecord } from '../../../src/sim/mesh/files.js';
import type { Drill } from './drill.js';
import { FOLDER, ip, kernelObjects, plug, PORT, readJson } from './rig.js';

/** What a stop may take on a busy machine, beyond the probes' own cadence. */
export const SLACK_MS = 5000;

export const sleepUntil = (time: number) => sleep(Math.max(0, time - Date.now()));

/** The same share of the grace as a switch reboot of 101 s is of 300 s. */
export async function survive(drill: Drill, began: number, latches: [number, string][], mend: () => void) {
  // Side by side, as each takes a timeout, and the grace is short.
  const [gate] = await Promise.all([readGate(drill.client), ...latches.map((latch) => drill.untilLatched(...latch))]);
  assert.equal(gate.open, false);
  drill.timeline.say('drill', 'the gate is closed');
  await sleepUntil(began + (drill.timing.graceMs * 101) / 300);
  drill.assertServing();
  mend();
  await drill.operator('gate');
  drill.assertServing();
  drill.timeline.say('drill', 'the gate is open, and the same model processes are running');
}

export async function expire(drill: Drill, began: number, reasons: string[][]) {
  const { graceMs, roundMs, peerTimeoutMs } = drill.timing;
  const latest = graceMs + 2 * (roundMs + peerTimeoutMs) + SLACK_MS;
  for (const rank of drill.all) {
    const { at, reason } = await drill.untilStopped(rank, latest + SLACK_MS);
    assert(at - began >= graceMs, `rank ${rank} stopped early, after ${at - began} ms`);
    assert(at - began <= latest, `rank ${rank} stopped late, after ${at - began} ms`);
    assert(reasons[rank].includes(reason), `rank ${rank} gave the reason ${reason}`);
  }
}

export async function allStop(drill: Drill, ranks = drill.all) {
  const stops = [];
  for (const rank of ranks) stops.push(await drill.untilStopped(rank));
  return stops;
}

export function faultDuringOutage(what: string, strike: () => unknown, expected: RegExp, mend?: () => unknown) {
  return async (drill: Drill) => {
    drill.dropAddress(1);
    await drill.untilLatched(1, 'management');
    drill.assertServing();
    const struck = drill.act(what, strike);
    // The far end of a cable may notice first, and then rank 1 hears of the same fault from there.
    const { at, message } = await drill.untilStopped(1);
    assert.match(message, expected);
    assert(at - struck <= drill.timing.checkMs + SLACK_MS, `the stop took ${at - struck} ms`);
    await allHearOverFabric(drill, struck);
    drill.restoreAddress(1);
    mend?.();
  };
}

/** With the management network down, every model stops for the fault, and none for the end of its grace. */
export async function allHearOverFabric(drill: Drill, struck: number) {
  const { checkMs, roundMs, peerTimeoutMs } = drill.timing;
  const stops = await allStop(drill);
  assertNoticed(stops, 'fabric_fault');
  const tookMs = Math.max(...stops.map(({ at }) => at)) - struck;
  assert(tookMs <= checkMs + 2 * (roundMs + peerTimeoutMs) + SLACK_MS, `the last stop took ${tookMs} ms`);
}

export function setCable(state: 'up' | 'down') {
  const ends = [plug(1, PORT), plug(2, 'enp1s0f1np1')];
  ip(undefined, ...ends.map((end) => `link set ${end} ${state}`));
}

/** A kill, and what the systemd unit does after one: clean up, and start the agent again. */
export async function restartAgent(drill: Drill, rank: number, config?: string) {
  const [cleanup, successor] = await Promise.all([drill.onCue(rank, 'cleanup'), drill.onCue(rank, 'run', config)]);
  await drill.agentExit(rank, 'SIGKILL');
  cleanup.stdin.end();
  assert.deepEqual(await once(cleanup, 'exit'), [0, null]);
  assert.equal(readModelRecord(FOLDER, rank).alive, false);
  assert.deepEqual(kernelObjects(rank), drill.keptObjects[rank]);
  drill.timeline.say('drill', `it has been cleaned up after, and is started again${config ? ' with another key' : ''}`);
  await drill.startAgent(rank, successor);
}

export async function stopAgents(drill: Drill) {
  await drill.operator('stop');
  await Promise.all(drill.all.map((rank) => drill.agentExit(rank, 'SIGTERM')));
  assert.deepEqual(drill.all.map(kernelObjects), drill.keptObjects);
}

/** The first to notice gives the reason. The others may hear of it from that one. */
export function assertNoticed(stops: { reason: string }[], expected: string) {
  const reasons = new Set(stops.map(({ reason }) => reason));
  reasons.delete('peer_not_ready');
  assert.deepEqual([...reasons], [expected]);
}

export function killMarker(drill: Drill, rank: number) {
  const [{ pid }] = Object.values(readJson(join(drill.ranks[rank].stateDir, 'markers.json')).markers);
  drill.act(`a marker of rank ${rank} is killed`, () => process.kill(pid, 'SIGKILL'));
}

export function killModel(drill: Drill, rank: number) {
  drill.act(`the model of rank ${rank} is killed`, () => process.kill(readModelRecord(FOLDER, rank).pid, 'SIGKILL'));
}

export function restartWithWrongKey(drill: Drill, rank: number) {
  const config = join(FOLDER, 'wrong.json');
  writeFileSync(join(FOLDER, 'wrong.key'), randomBytes(32), { mode: 0o600 });
  writeFileSync(config, JSON.stringify({ ...readJson(drill.ranks[rank].config), key_file: 'wrong.key' }));
  return restartAgent(drill, rank, config);
}
