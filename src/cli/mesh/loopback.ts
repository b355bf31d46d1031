import { randomInt } from 'node:crypto';
import type { Logger } from 'pino';
import { RING_SIZE } from '../../core/mesh/ring.js';
import type { Timing } from '../../core/mesh/timing.js';
import { freePort } from '../../drivers/free-port.js';
import { startAgent, type Agent } from '../../mesh/agent/agent.js';
import { MeshClient } from '../../mesh/protocol/client.js';
import { loadRankConfig } from '../../mesh/protocol/config.js';
import { readModelRecord, writeMeshFiles, type MeshOptions, type ModelRecord } from '../../sim/mesh/files.js';
import { SimulatedHost, SimulatedSwitch } from '../../sim/mesh/host.js';

/** Real agents in this process, each on a loopback address of its own, with simulated devices. */
export class LoopbackMesh {
  readonly switch: SimulatedSwitch = new SimulatedSwitch();
  readonly hosts: SimulatedHost[];
  /** An operator's view, from another port of the management switch. */
  readonly client: MeshClient;
  /** Overrides the probes' cadence for agents that start from now on. */
  timing: Partial<Timing> = {};
  private readonly agents = new Map<number, Agent>();

  /** Writes the files. No agent runs until `start`. */
  static async create(options: Omit<MeshOptions, 'addresses'>, log: Logger, size = RING_SIZE): Promise<LoopbackMesh> {
    if (process.platform !== 'linux') throw new Error('the mesh agent runs on Linux only');
    const subnet = `127.${randomInt(1, 255)}.${randomInt(256)}`;
    const addresses = Array.from({ length: size }, (_, rank) => `${subnet}.${10 + rank}`);
    const service = { health_port: await freePort(undefined, addresses[0]), ...options.service };
    return new LoopbackMesh({ ...options, addresses, service }, log);
  }

  private constructor(
    private readonly options: MeshOptions,
    private readonly log: Logger,
  ) {
    this.hosts = writeMeshFiles(options).map((spec) => new SimulatedHost(spec, this.switch));
    this.client = new MeshClient(loadRankConfig(this.host(0).spec.config).mesh, this.switch.dial);
  }

  host(rank: number): SimulatedHost {
    const host = this.hosts[rank];
    if (!host) throw new Error(`there is no rank ${rank}`);
    return host;
  }

  async start(ranks: readonly number[] = this.client.ranks): Promise<void> {
    const starts = ranks.map(async (rank) => {
      const host = this.host(rank);
      const config = loadRankConfig(host.spec.config);
      Object.assign(config.mesh.timing, this.timing);
      this.agents.set(rank, await startAgent(config, host, this.log.child({ rank })));
    });
    // All must have ended before a failure is passed on, or `stop` would miss those that are still starting.
    await Promise.allSettled(starts);
    await Promise.all(starts);
  }

  /** Resolves to whether each ended well. */
  stop(ranks: readonly number[] = this.client.ranks): Promise<(boolean | undefined)[]> {
    return Promise.all(ranks.map(async (rank) => this.agents.get(rank)?.stop()));
  }

  models(): ModelRecord[] {
    return this.client.ranks.map((rank) => readModelRecord(this.options.folder, rank));
  }
}
