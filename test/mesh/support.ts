import { readFileSync, writeFileSync } from 'node:fs';
import { pino } from 'pino';
import { onTestFinished, test } from 'vitest';
import { LoopbackMesh } from '../../src/cli/mesh/loopback.js';
import { healthOf } from '../../src/mesh/protocol/gate.js';
import { startModel } from '../../src/mesh/protocol/start-stop.js';
import { scratchDir } from '../support/scratch.js';

/** The agent needs /proc and flock. */
export const linuxTest = test.runIf(process.platform === 'linux');
export const quiet = pino({ level: 'silent' });
export const PATIENCE_MS = 45_000;

/** A ring, or so many ranks behind a switch, with no agent running yet. The probes are quick, whatever the grace. */
export async function idleMesh(service = {}, switchedRanks = undefined) {
  const options = { folder: scratchDir(), service, switched: switchedRanks !== undefined };
  const mesh = await LoopbackMesh.create(options, quiet, switchedRanks);
  // No poll may take a busy machine for an outage. A simulated one fails them at once.
  mesh.timing = { roundMs: 75, checkMs: 150, peerTimeoutMs: PATIENCE_MS };
  Object.assign(mesh.client.mesh.timing, mesh.timing);
  onTestFinished(async () => void (await mesh.stop()));
  return Object.assign(mesh, { folder: options.folder });
}

export async function servingMesh(service = {}, switchedRanks = undefined) {
  const mesh = await idleMesh(service, switchedRanks);
  await serve(mesh);
  return mesh;
}

export async function serve(mesh, ranks = undefined) {
  await mesh.start(ranks);
  await startModel(mesh.client, PATIENCE_MS);
  // The model's process exists a moment before it has written its first line.
  while (alive(mesh).includes(false)) await new Promise((resolve) => setTimeout(resolve, 20));
}

export const alive = (mesh) => mesh.models().map((model) => model.alive);
export const fourTimes = (value) => Array(4).fill(value);

/** One field of every rank's health. */
export async function each(mesh, field) {
  return (await mesh.client.poll()).map((poll) => healthOf(poll)?.[field]);
}

export function editJson(file, edit) {
  const document = JSON.parse(readFileSync(file, 'utf8'));
  edit(document);
  writeFileSync(file, JSON.stringify(document));
}
