// Reading the nodes and pods of some trays: a few by name, and many from paged lists.
import pMap from 'p-map';
import type { NodeRef } from '../../../core/site/node.js';
import { addTo, matchTrays, namesOf, traysAmong, withoutDomain, type Match, type ReadSite } from '../names.js';
import { PAGE_SIZE, type Cluster } from './cluster.js';
import type { ClusterNode, Pod } from './objects.js';

export const NODES_AT_ONCE = 8;
const BY_NAME_MAX = 100;
/** A list of more than one page is too dear to ask for at every poll. */
const LONG_LIST_AGE_MS_MAX = 60_000;

export interface Lookup {
  nodes(refs: readonly NodeRef[]): Promise<Match<ClusterNode>[]>;
  /** By node name. */
  pods(nodes: readonly ClusterNode[]): Promise<Map<string, Pod[]>>;
}

export function createLookup(cluster: Cluster, readSite?: ReadSite): Lookup {
  let longList: { names: string[]; readAt: number } | undefined;

  async function listNames(): Promise<string[]> {
    const readAt = performance.now();
    if (longList && readAt - longList.readAt < LONG_LIST_AGE_MS_MAX) return longList.names;
    const names = await cluster.nodeNames();
    longList = names.length > PAGE_SIZE ? { names, readAt } : undefined;
    return names;
  }

  async function readByName(trays: readonly NodeRef[]): Promise<ClusterNode[]> {
    const found = new Map<string, ClusterNode | undefined>();
    const read = async (names: readonly string[]): Promise<void> => {
      const unread = new Set(names.filter((name) => !found.has(name) && /^[a-z\d][a-z\d.-]*$/.test(name)));
      await pMap(unread, async (name) => found.set(name, await cluster.node(name)), { concurrency: NODES_AT_ONCE });
    };
    await read(trays.map((tray) => namesOf(tray)[0]));

    const sought = trays.filter((tray) => !found.get(namesOf(tray)[0])).flatMap(namesOf);
    if (sought.length > 0) {
      const names = await listNames();
      const hosts = new Set(sought.map(withoutDomain));
      const alike = names.filter((name) => hosts.has(withoutDomain(name)));
      await read([...sought, ...alike]);
    }
    return [...found.values()].filter((node) => node !== undefined);
  }

  return {
    async nodes(refs) {
      const trays = traysAmong(refs);
      return matchTrays(trays, await (trays.length > BY_NAME_MAX ? cluster.nodes() : readByName(trays)), readSite);
    },

    async pods(nodes) {
      const byNode = new Map<string, Pod[]>();
      const pods =
        nodes.length > BY_NAME_MAX
          ? await cluster.pods()
          : (await pMap(nodes, ({ name }) => cluster.pods(name), { concurrency: NODES_AT_ONCE })).flat();
      for (const pod of pods) addTo(byNode, pod.nodeName, pod);
      return byNode;
    },
  };
}
