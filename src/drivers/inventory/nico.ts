import { isDeepStrictEqual } from 'node:util';
import pMap from 'p-map';
import { UNKNOWN_HEALTH } from '../../core/site/health.js';
import { isHostname, type NodeKind, type NodeRef, type SiteNode } from '../../core/site/node.js';
import { indexTopology, type Topology } from '../../core/site/topology.js';
import { messageOf, someOf } from '../../core/text.js';
import type { GrpcTarget } from '../grpc.js';
import { log } from '../log.js';
import { NicoClient } from '../nico/client.js';
import { alertsOf, hasNicoId } from '../nico/nodes.js';
import type { Inventory } from './inventory.js';

export interface NicoInventoryOptions extends GrpcTarget {
  /** RMS's name for each kind of hardware, which NICo does not give. */
  types: Record<NodeKind, string>;
  /** How old the site's topology may be, counted from the start of its reading. */
  maxAgeMs: number;
  /** The site keeps each node's host name as its name in NICo. */
  hostnames?: boolean;
}

type Listed = NodeRef & Pick<SiteNode, 'rack'>;

const RACKS_AT_ONCE = 4;

export function createNicoInventory({
  types,
  maxAgeMs,
  hostnames,
  ...target
}: NicoInventoryOptions): Inventory & { close(): void } {
  const nico = new NicoClient(target);
  let current = indexTopology([]);
  let readAt = -Infinity;
  let refreshing: Promise<void> | undefined;

  async function describe(nodes: readonly NodeRef[]): Promise<SiteNode[]> {
    // Such a node could not be read, and a site without it would look safer to work on than it is.
    const strange = nodes.filter((node) => !hasNicoId(node)).map(({ id }) => id);
    if (strange.length > 0) throw new Error(`NICo lists ids of a form that mnme does not know: ${someOf(strange)}`);
    return (await nico.read(nodes)).map(({ id, kind, name = '', rack, domain, bmc, host }) => ({
      id,
      kind,
      hostname: hostnames && name !== id && isHostname(name) ? name : undefined,
      rack,
      domain,
      type: types[kind],
      bmcIp: bmc?.ip,
      bmcMac: bmc?.mac,
      bmcPort: bmc?.port || undefined,
      hostIp: host?.ip,
      hostMac: host?.mac,
      groups: [],
    }));
  }

  /**
   * NICo leaves a node out of an answer without a word. While it still lists one, that is not gone and may be in use. It
   * keeps its place, and its health is unknown.
   */
  function undescribed(listed: readonly Listed[], found: readonly SiteNode[]): SiteNode[] {
    const described = new Set(found.map(({ id }) => id));
    return listed
      .filter(({ id }) => !described.has(id))
      .map((node) => ({ type: types[node.kind], groups: [], ...current.nodes.get(node.id), ...node }));
  }

  async function readSite(): Promise<void> {
    const startedAt = performance.now();
    const listed = await nico.list();
    const found = await describe(listed);
    current = revised(current, [...current.nodes.values()], [...found, ...undescribed(listed, found)]);
    readAt = startedAt;
  }

  function refresh(): Promise<void> {
    return (refreshing ??= readSite().finally(() => (refreshing = undefined)));
  }

  async function readRacks(racks: readonly string[]): Promise<void> {
    const list = async (rack: string): Promise<Listed[]> => (await nico.list(rack)).map((node) => ({ ...node, rack }));
    const listed = (await pMap(new Set(racks), list, { concurrency: RACKS_AT_ONCE })).flat();
    // A node that has left its rack is read too, to learn where it went.
    const asked = [...listed, ...racks.flatMap((rack) => current.racks.get(rack) ?? [])];
    const found = await describe(asked);
    current = revised(current, asked, [...found, ...undescribed(listed, found)]);
  }

  return {
    async topology(freshRacks = []) {
      const age = performance.now() - readAt;
      if (age >= maxAgeMs) await refresh();
      else if (age >= maxAgeMs / 2 && !refreshing) {
        refresh().catch((error: unknown) => log.warn(`cannot refresh the topology: ${messageOf(error)}`));
      }
      if (freshRacks.length > 0) await readRacks(freshRacks);
      return current;
    },

    async health(nodes) {
      const alerts = new Map(nodes.filter(hasNicoId).map(({ id }) => [id, [UNKNOWN_HEALTH]]));
      for (const node of await nico.read(nodes)) alerts.set(node.id, alertsOf(node));
      return alerts;
    },

    close: () => nico.close(),
  };
}

/** The topology after asking about some nodes and finding these. The same object, cheaply, if that is no news. */
function revised(topology: Topology, asked: readonly NodeRef[], found: readonly SiteNode[]): Topology {
  const present = new Set(found.map(({ id }) => id));
  const gone = asked.filter(({ id }) => !present.has(id) && topology.nodes.has(id));
  const changed = found.filter((node) => !isDeepStrictEqual(node, topology.nodes.get(node.id)));
  if (gone.length === 0 && changed.length === 0) return topology;

  const nodes = new Map(topology.nodes);
  for (const { id } of gone) nodes.delete(id);
  for (const node of changed) nodes.set(node.id, node);
  return indexTopology([...nodes.values()].sort((a, b) => (a.id < b.id ? -1 : 1)));
}
