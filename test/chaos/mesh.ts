// A mesh on a rack that gets no work. Its model must outlive every outage of the run (P9).
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { pino } from 'pino';
import { LoopbackMesh } from '../../src/cli/mesh/loopback.js';
import { startModel } from '../../src/mesh/protocol/start-stop.js';
import type { SimRack } from '../../src/sim/fleet.js';
import type { Dice } from './dice.js';

const GRACE_SECONDS = 45;

export async function startMesh(dir: string, { trays }: SimRack, temporalAddress: string) {
  const folder = join(dir, 'mesh');
  mkdirSync(folder);
  const service = { grace_seconds: GRACE_SECONDS, temporal: { address: temporalAddress } };
  const mesh = await LoopbackMesh.create({ folder, service }, pino(pino.destination(join(dir, 'mesh.log'))));
  await mesh.start();
  await startModel(mesh.client, 60_000);
  let turn = Promise.resolve();

  return {
    guard: { kind: 'mesh', config: mesh.host(0).spec.config, nodes: trays.map(({ id }) => id) },
    /** Of the switch, or of one rank's address. One at a time, with a rest, so that they never add up to the grace. */
    cutManagement: (dice: Dice) =>
      (turn = turn.then(async () => {
        const host = dice.pick([undefined, ...mesh.hosts.slice(0, 1)]);
        if (host) host.dropAddress();
        else mesh.switch.up = false;
        await sleep(dice.between(3000, 20_000));
        host?.restoreAddress();
        mesh.switch.up = true;
        await sleep(10_000);
      })),
    violations: () =>
      mesh
        .models()
        .flatMap(({ alive, starts }, rank) =>
          alive && starts === 1 ? [] : { rule: 'P9', message: `the model of rank ${rank} was stopped` },
        ),
    stop: () => mesh.stop(),
  };
}
