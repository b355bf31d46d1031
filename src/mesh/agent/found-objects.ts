import { join } from 'node:path';
import { z } from 'zod';
import {
  foundNeighbours,
  foundObjectFault,
  foundRoutes,
  foundRoutingRules,
  foundRules,
  type FoundObject,
} from '../../core/mesh/found-objects.js';
import { count } from '../../core/text.js';
import type { RankConfig } from '../protocol/config.js';
import { digest } from '../protocol/signing.js';
import { runForJson, type Host } from './host.js';
import { readRoutes } from './links.js';
import { DurableJsonFile } from './state-files.js';

const SCHEMA = 'mnme-mesh-found/v1';

const foundSchema = z.strictObject({
  schema: z.literal(SCHEMA),
  ports_sha256: z.string(),
  objects: z.array(z.strictObject({ key: z.string(), settings: z.string() })),
});

/**
 * The objects that another tool keeps on the rank's ports. They are remembered on disk, or the restart after a fault
 * would take a fabric that lacks one for the way that it should be.
 */
export class FoundObjects {
  private readonly file: DurableJsonFile<z.infer<typeof foundSchema>>;
  private readonly portsDigest: string;
  private watched: FoundObject[] = [];

  constructor(
    private readonly config: RankConfig,
    private readonly host: Host,
  ) {
    this.file = new DurableJsonFile(join(config.marksDir, `found-r${config.rank}.json`), foundSchema);
    this.portsDigest = digest(config.links.ports.map(({ netdev, address }) => [netdev, address]));
  }

  async survey(): Promise<string> {
    return `${count((await this.readWithNoneLost()).length, 'object')} to watch, and none to install`;
  }

  async up(): Promise<void> {
    this.watched = await this.readWithNoneLost();
    const objects = this.watched.map(({ key, settings }) => ({ key, settings }));
    await this.file.write({ schema: SCHEMA, ports_sha256: this.portsDigest, objects });
  }

  async check(): Promise<void> {
    const fault = foundObjectFault(this.watched, await this.read());
    if (fault) throw new Error(fault);
  }

  down(): Promise<string[]> {
    return Promise.resolve([]);
  }

  forget(): Promise<void> {
    return this.file.remove();
  }

  private async readWithNoneLost(): Promise<FoundObject[]> {
    const present = await this.read();
    const stored = this.file.read();
    const fault = stored?.ports_sha256 === this.portsDigest && foundObjectFault(stored.objects, present);
    if (fault) throw new Error(`${fault}; put it back, or delete ${this.file.path} if that is meant`);
    return present;
  }

  private async read(): Promise<FoundObject[]> {
    const { host } = this;
    const { ports } = this.config.links;
    const routes = await readRoutes(host);
    const objects = [
      ...foundRoutes(routes, ports),
      ...foundRoutingRules(await runForJson(host, ['ip', '-j', '-4', 'rule', 'show']), routes, ports),
      ...foundNeighbours(await runForJson(host, ['ip', '-j', '-4', 'neigh', 'show', 'nud', 'permanent']), ports),
    ];
    for (const { netdev } of ports) {
      const filters = await runForJson(host, ['tc', '-j', '-s', 'filter', 'show', 'dev', netdev, 'ingress']);
      objects.push(...foundRules(filters, netdev));
    }
    return objects;
  }
}
