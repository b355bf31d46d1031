// A ring on a rack that gets no work, and a pair that is only watched. Their models must outlive every outage of the run (P9).
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { pino } from 'pino';
import { LoopbackMesh } from '../../src/cli/mesh/loopback.js';
import { startModel } from '../../src/mesh/protocol/start-stop.js';
import type { SimRack } from '../../src/sim/fleet.js';
import type { Dice } from './dice.js';

const GRACE_SECONDS = 45;

export async function startMesh(dir: string, { trays }: SimRack, temporalAddress: string) {
  const service = { grace_seconds: GRACE_SECONDS, temporal: { address: temporalAddress } };
  const serve = async (name: string, switchedRanks?: number) => {
    const options = { folder: join(dir, name), service, switched: switchedRanks !== undefined };
    const mesh = await LoopbackMesh.create(options, pino(pino.destination(join(dir, `${name}.log`))), switchedRanks);
    await mesh.start();
    await startModel(mesh.client, 60_000);
    return mesh;
  };
  const meshes = [await serve('mesh'), await serve('pair', 2)];
  let turn = Promise.resolve();

  return {
    guard: { kind: 'mesh', config: meshes[0].host(0).spec.config, nodes: trays.map(({ id }) => id) },
    /** Of the switch, or of one rank's address. One at a time, with a rest, so that they never add up to the grace. */
    cutManagement: (dice: Dice) =>
      (turn = turn.then(async () => {
        const losesAddress = dice.pick([false, true]);
        for (const mesh of meshes) {
          if (losesAddress) mesh.host(0).dropAddress();
          else mesh.switch.up = false;
        }
        await sleep(dice.between(3000, 20_000));
        for (const mesh of meshes) {
          mesh.host(0).restoreAddress();
          mesh.switch.up = true;
        }
        await sleep(10_000);
      })),
    violations: () =>
      meshes.flatMap((mesh) =>
        mesh.models().flatMap(({ alive, starts }, rank) => {
          const message = `the model of rank ${rank} of ${mesh.client.mesh.id} was stopped`;
          return alive && starts === 1 ? [] : { rule: 'P9', message };
        }),
      ),
    stop: () => Promise.all(meshes.map((mesh) => mesh.stop())),
  };
}
