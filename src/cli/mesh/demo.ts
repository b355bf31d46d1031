import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import colors from 'picocolors';
import { pino } from 'pino';
import { formatSeconds } from '../../core/mesh/timing.js';
import { readGate, waitForGate } from '../../mesh/protocol/gate.js';
import { recoverMesh } from '../../mesh/protocol/recover.js';
import { startModel } from '../../mesh/protocol/start-stop.js';
import { meshStatus } from '../../mesh/protocol/status.js';
import { LoopbackMesh } from './loopback.js';
import { statusText } from './status-text.js';

const PATIENCE_MS = 30_000;

/** Tells three stories on a simulated ring, and throws if one does not end as it should. */
export async function runDemo(graceSeconds: number, interrupted: Promise<unknown>): Promise<void> {
  const folder = mkdtempSync(join(tmpdir(), 'mnme-mesh-'));
  let mesh: LoopbackMesh | undefined;
  try {
    mesh = await LoopbackMesh.create({ folder, service: { grace_seconds: graceSeconds } }, pino({ level: 'silent' }));
    await mesh.start();
    const cutShort = interrupted.then(() => Promise.reject(new Error('interrupted')));
    await Promise.race([tellStories(mesh, graceSeconds * 1000), cutShort]);
  } finally {
    await mesh?.stop();
    rmSync(folder, { recursive: true, force: true });
  }
}

async function tellStories(mesh: LoopbackMesh, graceMs: number): Promise<void> {
  const { client } = mesh;
  const heading = (text: string): void => console.log(`\n${colors.bold(text)}`);
  const show = async (): Promise<void> => console.log(statusText(await meshStatus(client)).replace(/^/gm, '    '));
  const alive = (): number => mesh.models().filter((model) => model.alive).length;
  const until = async (what: string, happened: () => boolean | Promise<boolean>): Promise<string> => {
    const began = performance.now();
    while (!(await happened())) {
      if (performance.now() - began > graceMs + PATIENCE_MS) throw new Error(`the demo waited in vain for ${what}`);
      await sleep(50);
    }
    return formatSeconds(performance.now() - began);
  };
  const showFailure = async (): Promise<void> => {
    await until('every rank to fail', async () => (await meshStatus(client)).ranks.every((r) => r.phase === 'failed'));
    await show();
  };

  heading(
    `Four agents on loopback, with simulated NICs. The grace is ${formatSeconds(graceMs)} here, and 300 s by default.`,
  );
  await startModel(client, PATIENCE_MS);
  await show();

  heading('1. An outage that is survived: rank 1 loses its management address for a third of the grace.');
  mesh.host(1).dropAddress();
  await Promise.all([sleep(graceMs / 3), until('the gate to close', async () => !(await readGate(client)).open)]);
  await show();
  mesh.host(1).restoreAddress();
  const { open } = await waitForGate(client, PATIENCE_MS);
  if (!open || alive() < 4) throw new Error('the mesh did not survive a short outage');
  console.log('  The address is back. The gate is open again, and the same four model processes are running.');

  heading('2. An outage that expires: the address goes, and stays away.');
  mesh.host(1).dropAddress();
  console.log(`  The first model process was stopped after ${await until('a stop', () => alive() < 4)}.`);
  await until('the model to stop everywhere', () => alive() === 0);
  mesh.host(1).restoreAddress();
  await showFailure();
  await recoverMesh(client, PATIENCE_MS);
  await startModel(client, PATIENCE_MS);
  console.log('  With the address back, "mnme mesh recover" and "mnme mesh start" have the model running again.');

  heading('3. A fabric fault gets no grace: the MTU of a port of rank 2 drops to 1500.');
  mesh.host(2).link('enp1s0f0np0').mtu = 1500;
  console.log(`  The model was gone from all four ranks after ${await until('a stop', () => alive() === 0)}.`);
  await showFailure();
}
