// The work of one rank in one round, at 8 and at 64 ranks. The agent is a process of its own, and its peers are here.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pino } from 'pino';
import { LoopbackMesh } from '../src/cli/mesh/loopback.js';
import { initialState } from '../src/core/mesh/rank-state.js';
import { currentHealth } from '../src/mesh/agent/health.js';
import { serveProtocol } from '../src/mesh/agent/server.js';
import { MeshClient } from '../src/mesh/protocol/client.js';
import { loadRankConfig } from '../src/mesh/protocol/config.js';
import { randomId } from '../src/mesh/protocol/signing.js';
import { median } from './figure.js';

const [FEW, MANY] = [8, 64];

/** A peer that is always well. It polls rank 0 once for each time that it is polled, so every round is a whole one. */
function startPeer(host) {
  const config = loadRankConfig(host.spec.config);
  const client = new MeshClient(config.mesh, (options) => host.dial({ ...options, localAddress: config.address }));
  const state = { ...initialState(randomId(), { rank: config.rank }), phase: 'armed', ready: true };
  const health = currentHealth({ state, parts: { config, marks: { operations: () => [] } } });
  return serveProtocol(config, host, { health: () => (void client.poll([0]), health) });
}

async function measure(size) {
  const folder = mkdtempSync(join(tmpdir(), 'mnme-bench-'));
  const { hosts } = await LoopbackMesh.create({ folder, switched: true, service: {} }, pino({ level: 'silent' }), size);
  const peers = await Promise.all(hosts.slice(1).map(startPeer));
  const agent = fork(new URL('mesh-rank.ts', import.meta.url), [JSON.stringify(hosts[0].spec)]);
  const exited = once(agent, 'exit');
  try {
    const [work] = await Promise.race([once(agent, 'message'), exited.then(() => [])]);
    if (!work) throw new Error('the agent did not finish its rounds');
    return work;
  } finally {
    await exited;
    await Promise.all(peers.map((peer) => peer.close()));
    rmSync(folder, { recursive: true });
  }
}

export async function mesh(runs) {
  const [few, many] = [[], []];
  for (let run = 0; run < runs; run++) {
    few.push(await measure(FEW));
    many.push(await measure(MANY));
  }
  const figure = (what, unit, key) => ({
    name: `mesh: ${what} in a rank's round, at ${MANY} ranks; at ${FEW}`,
    unit,
    value: median(many.map((work) => work[key])),
    baseline: median(few.map((work) => work[key])),
    // Nine times the peers, whose numbers and addresses take a digit more.
    atMost: 9.1,
  });
  return [
    figure('requests made and answered', 'calls', 'calls'),
    figure('bytes sent and received', 'kB', 'kilobytes'),
    figure('commands and sysfs reads', 'reads', 'reads'),
    figure('processor time', 'ms', 'processorMs'),
  ];
}
