import { join } from 'node:path';
import { Network } from '../../src/mesh/agent/network.js';
import { loadRankConfig } from '../../src/mesh/protocol/config.js';
import { writeMeshFiles } from '../../src/sim/mesh/files.js';
import { SimulatedHost, SimulatedSwitch } from '../../src/sim/mesh/host.js';

/** Rank 1 of four, with no agent. Each `network()` is what a newly started agent would have. */
export function simulatedRank(folder, routeStrategy = undefined, switched = false) {
  const addresses = ['127.0.1.1', '127.0.1.2', '127.0.1.3', '127.0.1.4'];
  const spec = writeMeshFiles({ folder, addresses, service: {}, routeStrategy, switched })[1];
  const host = new SimulatedHost(spec, new SimulatedSwitch());
  const config = loadRankConfig(spec.config);
  const journal = join(spec.stateDir, 'network', 'network-r1.json');
  return { host, config, journal, network: () => new Network(config, host) };
}
